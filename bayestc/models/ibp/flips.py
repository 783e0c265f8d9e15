"""Collapsed Gibbs updates of the binary features, with the core and the missing cells marginalized.

The conditional of a row's feature vector is its prior times the predictive density of the row's cells given
all other rows. The posterior of each column includes the row, which the Sherman-Morrison identity removes.
The identity is applied only to the vectors that are needed: the covariance matrices are updated only if the
feature vector changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayestc.models.ibp.core import CorePosterior, CoreRegression
from bayestc.models.ibp.unfolding import RowBucket


class RowPrediction(NamedTuple):
    """The predictive distribution of one row's signal, given its feature vector and the other rows."""

    feature_vector: Float[Array, " features"]
    residuals: Float[Array, " width"]  # the values minus the predicted signal
    variance: Float[Array, " width"]
    cross_covariance: Float[Array, "width features"]  # of the core with the signal


class LeaveOneRowOutPosterior(NamedTuple):
    """The posterior of the core in the columns where one row is observed, excluding that row.

    Its covariance is ``full_covariance[columns] + gain * outer(direction, direction)``.
    """

    full_covariance: Float[Array, "columns features features"]
    columns: Int[Array, " width"]
    cell_precision: Float[Array, " width"]
    gain: Float[Array, "width 1"]
    direction: Float[Array, "width features"]
    mean: Float[Array, "width features"]
    marginal_variances: Float[Array, "width features"]

    def flip_feature(self, prediction: RowPrediction, feature: Int[Array, ""]) -> RowPrediction:
        """Return the prediction after entry `feature` of the feature vector is flipped."""
        feature_vector, residuals, variance, cross_covariance = prediction
        sign = 1 - 2 * feature_vector[feature]
        covariance_row = (
            self.full_covariance[self.columns, feature]
            + self.gain * self.direction[:, feature, None] * self.direction
        )
        return RowPrediction(
            feature_vector.at[feature].add(sign),
            residuals - sign * self.mean[:, feature],
            variance + 2 * sign * cross_covariance[:, feature] + self.marginal_variances[:, feature],
            cross_covariance + sign * covariance_row,
        )

    def compute_log_likelihood_ratios(self, prediction: RowPrediction) -> Float[Array, " features"]:
        """Return the change in the log likelihood that flipping each feature alone would cause."""
        precision = self.cell_precision[:, None]
        residuals = prediction.residuals[:, None]
        signs = (1 - 2 * prediction.feature_vector)[None]
        # Predictive variances of the cells, in units of their noise variance.
        variance = 1 + precision * jnp.maximum(prediction.variance[:, None], 0)
        variance_change = precision * (2 * signs * prediction.cross_covariance + self.marginal_variances)
        flipped_variance = jnp.maximum(variance + variance_change, 1)
        square_change = (residuals - signs * self.mean) ** 2 / flipped_variance - residuals**2 / variance
        log_variance_ratio = jnp.log((flipped_variance / variance).astype(jnp.float32))
        return -jnp.sum(log_variance_ratio + precision * square_change, 0) / 2


class _Row(NamedTuple):
    feature_vector: Float[Array, " features"]
    columns: Int[Array, " width"]
    values: Float[Array, " width"]
    precision: Float[Array, " width"]
    thresholds: Float[Array, " features"]  # standard logistic variates


def sample_features(
    key: PRNGKeyArray,
    regression: CoreRegression,
    posterior: CorePosterior,
    row_buckets: Sequence[RowBucket],
    prior_log_odds: Float[Array, " features"],
) -> tuple[Float[Array, "rows features"], CorePosterior]:
    """Sample each row's feature vector in turn. Return the features, and the core's posterior given them."""

    def update_row(carry: tuple, row: _Row) -> tuple:
        posterior, marginal_variances = carry
        reduced_posterior, prediction = _remove_row(posterior, marginal_variances, row)
        prediction = _sample_feature_vector(reduced_posterior, prediction, prior_log_odds, row.thresholds)
        carry = _insert_row(posterior, marginal_variances, row, reduced_posterior, prediction)
        return carry, prediction.feature_vector

    features = jnp.asarray(regression.features)
    thresholds = jax.random.logistic(key, features.shape, jnp.float32)
    marginal_variances = jnp.diagonal(posterior.covariance, axis1=1, axis2=2)
    feature_vectors: Array
    for bucket in row_buckets:
        values = jnp.take(regression.values, bucket.storage_indices, fill_value=0)
        precision = jnp.take(regression.precision, bucket.storage_indices, fill_value=0)
        rows = _Row(features[bucket.rows], bucket.columns, values, precision, thresholds[bucket.rows])
        (posterior, marginal_variances), feature_vectors = jax.lax.scan(
            update_row, (posterior, marginal_variances), rows
        )
        features = features.at[bucket.rows].set(feature_vectors)
    return features, posterior


def _remove_row(
    posterior: CorePosterior, marginal_variances: Float[Array, "columns features"], row: _Row
) -> tuple[LeaveOneRowOutPosterior, RowPrediction]:
    """Remove `row` from `posterior`, whose covariance matrices have the diagonals `marginal_variances`."""
    feature_vector, columns, values, precision, _ = row

    def add_covariance_row(_: int, carry: tuple) -> tuple:
        remaining_features, total = carry
        feature = jax.lax.argmax(remaining_features, 0, jnp.int32)
        return remaining_features.at[feature].set(0), total + posterior.covariance[columns, feature]

    # The feature vector is binary and sparse, so summing rows is faster than a matrix-vector product.
    mean = posterior.mean[columns]
    active_count = feature_vector.sum().astype(jnp.int32)
    _, direction = jax.lax.fori_loop(
        0, active_count, add_covariance_row, (feature_vector, jnp.zeros_like(mean))
    )
    variance = direction @ feature_vector
    inflation = 1 / jnp.maximum(1 - precision * variance, jnp.finfo(mean.dtype).eps)
    gain = (precision * inflation)[:, None]
    residuals = values - mean @ feature_vector
    reduced_posterior = LeaveOneRowOutPosterior(
        full_covariance=posterior.covariance,
        columns=columns,
        cell_precision=precision,
        gain=gain,
        direction=direction,
        mean=mean - gain * residuals[:, None] * direction,
        marginal_variances=marginal_variances[columns] + gain * direction**2,
    )
    prediction = RowPrediction(
        feature_vector, residuals * inflation, variance * inflation, direction * inflation[:, None]
    )
    return reduced_posterior, prediction


def _sample_feature_vector(
    reduced_posterior: LeaveOneRowOutPosterior,
    prediction: RowPrediction,
    prior_log_odds: Float[Array, " features"],
    thresholds: Float[Array, " features"],
) -> RowPrediction:
    """Apply one Gibbs update to each feature in turn. Flips are rare, so each iteration skips to the next."""
    truncation = len(prior_log_odds)

    def find_next_flip(prediction: RowPrediction, start: Int[Array, ""] | int) -> Int[Array, ""]:
        """Return the first feature from `start` on that flips, or `truncation` if there is none."""
        log_likelihood_ratios = reduced_posterior.compute_log_likelihood_ratios(prediction)
        flip_log_odds = log_likelihood_ratios + (1 - 2 * prediction.feature_vector) * prior_log_odds
        flip_mask = (flip_log_odds > thresholds) & (jnp.arange(truncation) >= start)
        return jnp.min(jnp.where(flip_mask, jnp.arange(truncation), truncation))

    def has_next_flip(carry: tuple) -> Array:
        _, feature = carry
        return feature < truncation

    def apply_next_flip(carry: tuple) -> tuple:
        prediction, feature = carry
        prediction = reduced_posterior.flip_feature(prediction, feature)
        return prediction, find_next_flip(prediction, feature + 1)

    first_flip = find_next_flip(prediction, 0)
    prediction, _ = jax.lax.while_loop(has_next_flip, apply_next_flip, (prediction, first_flip))
    return prediction


def _insert_row(
    posterior: CorePosterior,
    marginal_variances: Float[Array, "columns features"],
    row: _Row,
    reduced_posterior: LeaveOneRowOutPosterior,
    prediction: RowPrediction,
) -> tuple[CorePosterior, Float[Array, "columns features"]]:
    """Return `posterior` and `marginal_variances` once `row` has the feature vector of `prediction`."""
    gain = (row.precision / (1 + row.precision * prediction.variance))[:, None]
    update_vectors = jnp.sqrt(reduced_posterior.gain) * reduced_posterior.direction
    downdate_vectors = jnp.sqrt(gain) * prediction.cross_covariance

    def update_column(cell: Int[Array, ""], covariance: Array) -> Array:
        update = jnp.outer(update_vectors[cell], update_vectors[cell])
        downdate = jnp.outer(downdate_vectors[cell], downdate_vectors[cell])
        change = update - downdate
        column = row.columns[cell]
        return jax.lax.dynamic_update_index_in_dim(covariance, covariance[column] + change, column, 0)

    has_changed = jnp.any(prediction.feature_vector != row.feature_vector)
    update_count = has_changed * jnp.sum(row.precision > 0)
    covariance = jax.lax.fori_loop(0, update_count, update_column, posterior.covariance)
    # Padding may repeat a column, so it gets an out-of-bounds index, whose update is dropped.
    columns = jnp.where(row.precision > 0, row.columns, len(marginal_variances))
    row_mean = reduced_posterior.mean + gain * prediction.residuals[:, None] * prediction.cross_covariance
    posterior = CorePosterior(posterior.mean.at[columns].set(row_mean, mode="drop"), covariance)
    row_variances = reduced_posterior.marginal_variances - downdate_vectors**2
    return posterior, marginal_variances.at[columns].set(row_variances, mode="drop")
