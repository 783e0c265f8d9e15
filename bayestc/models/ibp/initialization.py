"""The initial state of a chain. It is computed with NumPy, so that nothing is compiled.

Single flips find good features slowly. The rows are therefore embedded in a continuous space, in which nearby
rows have similar values, and each feature is initialized as one side of a random hyperplane in that space.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.state import CoreConditioningState, IBPState
from bayestc.models.ibp.unfolding import Matrix, Unfolding
from bayestc.models.noise import Noise

_EMBEDDING_RANK = 12
_POWER_ITERATION_COUNT = 3
_EMBEDDING_STEP_COUNT = 25
_JITTER = 1e-6
# The two noise variances are relative to the mean square of the values.
_INITIAL_NOISE_VARIANCE = 0.5
_MIN_NOISE_VARIANCE = 1e-4
_MIN_MEAN_SQUARE = 1e-12
_INITIAL_ACTIVE_FRACTION = 0.875  # of the truncation


def init_state(
    rng: np.random.Generator, observations: WeightedObservations, unfolding: Unfolding, truncation: int
) -> IBPState:
    """Return a state of NumPy arrays. The NumPyro kernel calls this in a callback, where JAX must not run."""
    values = np.asarray(observations.values, float)
    weights = np.asarray(observations.weights, float)
    observed_mask = weights > 0
    mean_square = max(np.mean(values[observed_mask] ** 2), _MIN_MEAN_SQUARE)
    mean_weight = weights[observed_mask].mean()

    submatrix = unfolding.sample_submatrix(rng, observations)
    submatrix_embedding, relative_noise_variance = embed_rows(
        rng, submatrix.values / np.sqrt(mean_square), submatrix.weights / mean_weight
    )
    embedding = np.zeros((unfolding.row_count, submatrix_embedding.shape[1]))
    embedding[submatrix.rows] = submatrix_embedding

    features = np.zeros((unfolding.row_count, truncation))
    active_count = int(np.ceil(_INITIAL_ACTIVE_FRACTION * truncation))
    features[:, :active_count] = sample_hyperplane_features(rng, embedding, active_count)
    features[:, 0] = 1  # the intercept of every column
    features = features[:, np.argsort(-features.sum(0), kind="stable")]

    features_per_row = features.sum(1).mean()
    variances = np.full(unfolding.variance_count, mean_square / features_per_row / unfolding.variance_count)
    noise_variance = relative_noise_variance * mean_square * mean_weight if observations.learn_noise else 1
    conditioning = CoreConditioningState(
        features=_to_float32(features),
        means=_to_float32(np.zeros((unfolding.mean_count, truncation))),
        variances=_to_float32(variances),
        noise=Noise(
            _to_float32(noise_variance), tuple(np.ones(size, np.float32) for size in unfolding.shape)
        ),
    )
    log_sticks = estimate_log_sticks(features.sum(0), unfolding.row_count)
    return IBPState(conditioning, _to_float32(log_sticks), alpha=_to_float32(features_per_row))


def estimate_log_sticks(feature_counts: Float[np.ndarray, "..."], row_count: int) -> Float[np.ndarray, "..."]:
    """Return the log frequency of each feature, smoothed so that it is finite."""
    return np.log((feature_counts + 0.5) / (row_count + 1))


def embed_rows(
    rng: np.random.Generator, values: Matrix, weights: Matrix
) -> tuple[Float[np.ndarray, "rows rank"], float]:
    """Return the row factor and the noise variance of a variational PCA of `values`, of mean square 1."""
    rank = min(_EMBEDDING_RANK, *values.shape)
    identity = np.eye(rank)
    weighted_values = weights * values
    weighted_sum_of_squares = (weighted_values * values).sum()
    observed_count = max((weights > 0).sum(), 1)

    row_factor = rng.standard_normal((values.shape[0], rank))
    for _ in range(_POWER_ITERATION_COUNT):
        row_factor = np.linalg.qr(weighted_values @ (weighted_values.T @ row_factor)).Q
    row_factor *= np.sqrt(len(row_factor) / rank)
    row_moments = row_factor[:, :, None] * row_factor[:, None]

    noise_variance = _INITIAL_NOISE_VARIANCE
    for _ in range(_EMBEDDING_STEP_COUNT):
        column_factor, column_moments = _update_factor(
            weights.T / noise_variance, weighted_values.T / noise_variance, row_factor, row_moments, identity
        )
        prior_precision = np.linalg.inv(row_moments.mean(0) + _JITTER * identity)
        row_factor, row_moments = _update_factor(
            weights / noise_variance,
            weighted_values / noise_variance,
            column_factor,
            column_moments,
            prior_precision,
        )
        fitted_sum_of_squares = np.vdot(_sum_moments(weights, column_moments), row_moments)
        cross_product = np.vdot(weighted_values @ column_factor, row_factor)
        rss = weighted_sum_of_squares - 2 * cross_product + fitted_sum_of_squares
        noise_variance = max(rss / observed_count, _MIN_NOISE_VARIANCE)
        # Whitening the column factor moves its scale to the row factor, which speeds up convergence greatly.
        cholesky = np.linalg.cholesky(column_moments.mean(0))
        row_factor = row_factor @ cholesky
        row_moments = cholesky.T @ row_moments @ cholesky
    return row_factor, noise_variance


def sample_hyperplane_features(
    rng: np.random.Generator, embedding: Float[np.ndarray, "rows rank"], feature_count: int
) -> Bool[np.ndarray, "rows features"]:
    """Return indicators of the less populated side of random hyperplanes.

    The expected Hamming distance between two rows increases with their distance in `embedding`.
    """
    projections = embedding @ rng.standard_normal((embedding.shape[1], feature_count))
    features = projections > rng.uniform(projections.min(0), projections.max(0))
    return features ^ (features.mean(0) > 0.5)


def _update_factor(
    precision: Matrix,
    weighted_values: Matrix,
    other_factor: Float[np.ndarray, "m rank"],
    other_moments: Float[np.ndarray, "m rank rank"],
    prior_precision: Float[np.ndarray, "rank rank"],
) -> tuple[Float[np.ndarray, "n rank"], Float[np.ndarray, "n rank rank"]]:
    """Return the first and second moments of one factor, given those of the other."""
    covariance = np.linalg.inv(_sum_moments(precision, other_moments) + prior_precision)
    mean = np.einsum("nkl,nl->nk", covariance, weighted_values @ other_factor)
    return mean, covariance + mean[:, :, None] * mean[:, None]


def _sum_moments(
    weights: Matrix, moments: Float[np.ndarray, "m rank rank"]
) -> Float[np.ndarray, "n rank rank"]:
    """Return the sum of `moments` weighted by each row of `weights`."""
    return (weights @ moments.reshape(len(moments), -1)).reshape(-1, *moments.shape[1:])


def _to_float32(values: ArrayLike) -> Any:
    return np.asarray(values, np.float32)
