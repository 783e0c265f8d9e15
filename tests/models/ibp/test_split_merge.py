"""The moves that change several entries of the features, compared with dense densities and enumeration."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special

from bayestc.models.ibp.recombination import recombine_features
from bayestc.models.ibp.split_merge import (
    apply_update,
    compute_merge_update,
    compute_split_update,
    split_and_merge_features,
)
from bayestc.models.ibp.state import CoreConditioningState, IBPState
from bayestc.models.noise import Noise
from tests.models.ibp.helpers import (
    compute_core_posterior,
    compute_reference_log_likelihood,
    compute_reference_posterior,
    make_random_regression,
)

ALPHA = 1.5
SIZE = 3  # the row count and the truncation of the enumerated matrices
CHAIN_COUNT = 10_000
MATRICES = np.array(list(itertools.product([0.0, 1.0], repeat=SIZE**2))).reshape(-1, SIZE, SIZE)


@pytest.mark.parametrize("is_split", [True, False])
def test_posterior_update_matches_dense_computation(x64, is_split):
    regression = make_random_regression(9, 7, 5, mean_precision=20)
    regression.precision[:, 3] = 0
    feature = 3
    coefficients = jnp.array([1.0, -1, 0, 0, 1])
    rows = np.arange(9.0) % 2
    split_features = regression.features.copy()
    split_features[rows > 0] = [0, 1, 1, 1, 0]
    split_features[:, feature] = rows
    merged_features = split_features + np.outer(rows, coefficients)
    merged_features[:, feature] = 0

    features, new_features = (
        (merged_features, split_features) if is_split else (split_features, merged_features)
    )
    regression = regression._replace(features=jnp.asarray(features))
    posterior = compute_core_posterior(regression)
    if is_split:
        update = jax.jit(compute_split_update)(regression, posterior, feature, coefficients, rows)
    else:
        update = jax.jit(compute_merge_update)(regression, posterior, feature, coefficients)
    posterior = jax.jit(apply_update)(regression, posterior, update, ~new_features.any(0))

    log_likelihoods = [
        compute_reference_log_likelihood(regression, matrix) for matrix in (features, new_features)
    ]
    np.testing.assert_allclose(update.log_likelihood_ratio, np.diff(log_likelihoods)[0], rtol=1e-9)
    precision, mean = compute_reference_posterior(regression._replace(features=new_features))
    np.testing.assert_allclose(posterior.covariance, np.linalg.inv(precision), atol=1e-10)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-9)


def sample_enumerated_posterior(regression):
    """Return the probability of each of `MATRICES`, and independent draws of features and log sticks."""
    # Given stick K + 1, which is on a grid, each stick is integrated over the grid points above it.
    grid = np.linspace(-30, 0, 30_001)
    counts = np.arange(SIZE + 1)[:, None]
    densities = np.exp(counts * grid) * (1 - np.exp(grid)) ** (SIZE - counts)
    cumulative = integrate.cumulative_trapezoid(densities, grid, initial=0)
    upper_integrals = cumulative[:, -1:] - cumulative
    matrix_counts = MATRICES.sum(1).astype(int)
    bound_cumulatives = {
        key: np.cumsum(np.exp(ALPHA * grid) * upper_integrals[list(key)].prod(0))
        for key in set(map(tuple, matrix_counts))
    }
    priors = [bound_cumulatives[tuple(key)][-1] for key in matrix_counts]
    log_likelihoods = [compute_reference_log_likelihood(regression, matrix) for matrix in MATRICES]
    probabilities = special.softmax(np.log(priors) + log_likelihoods)

    rng = np.random.default_rng(0)
    indices = rng.choice(len(MATRICES), CHAIN_COUNT, p=probabilities)
    log_sticks = np.empty((CHAIN_COUNT, SIZE))
    for chain, key in enumerate(map(tuple, matrix_counts[indices])):
        bound_index = np.searchsorted(bound_cumulatives[key], rng.random() * bound_cumulatives[key][-1])
        for feature, count in enumerate(key):
            quantile = rng.uniform(cumulative[count, bound_index], cumulative[count, -1])
            log_sticks[chain, feature] = grid[np.searchsorted(cumulative[count], quantile) - 1]
    return probabilities, MATRICES[indices], log_sticks


def run_split_merge(key, regression, log_sticks):
    posterior = compute_core_posterior(regression)
    features, _, log_sticks = split_and_merge_features(key, regression, posterior, log_sticks, ALPHA)
    return features, log_sticks


def run_recombination(key, regression, log_sticks):
    core_key, move_key = jax.random.split(key)
    _, core = regression.solve_posterior(jax.random.normal(core_key, regression.prior_mean.shape))
    conditioning = CoreConditioningState(
        regression.features,
        jnp.zeros((0, SIZE)),
        jnp.array([regression.prior_variance]),
        Noise(jnp.ones(()), ()),
    )
    state = IBPState(conditioning, log_sticks, jnp.asarray(ALPHA))
    state = recombine_features(move_key, state, core, regression.unfolding)
    return state.conditioning.features, state.log_sticks


def encode_columns(matrices):
    """Return one integer per matrix that is invariant to the order of its columns."""
    column_codes = 2 ** np.arange(SIZE) @ np.asarray(matrices, int)
    return np.sort(column_codes) @ (2**SIZE) ** np.arange(SIZE)


@pytest.mark.parametrize("run_move", [run_split_merge, run_recombination])
def test_move_preserves_enumerated_posterior(x64, run_move):
    regression = make_random_regression(SIZE, 3, SIZE, mean_precision=2)
    regression = regression._replace(prior_mean=0 * regression.prior_mean)
    probabilities, initial_features, initial_log_sticks = sample_enumerated_posterior(regression)

    def advance_chain(carry, key):
        features, log_sticks = carry
        return run_move(key, regression._replace(features=features), log_sticks), None

    def run_chain(inputs):
        carry, _ = jax.lax.scan(advance_chain, *inputs)
        return carry

    keys = jax.random.split(jax.random.key(0), (CHAIN_COUNT, 4))
    features, log_sticks = jax.device_get(
        jax.lax.map(run_chain, ((initial_features, initial_log_sticks), keys))
    )
    assert np.mean(features.any(1).sum(1) != initial_features.any(1).sum(1)) > 0.2

    expected_counts = CHAIN_COUNT * np.bincount(encode_columns(MATRICES), probabilities)
    actual_counts = np.bincount(encode_columns(features), minlength=len(expected_counts))
    z_scores = (actual_counts - expected_counts) / np.sqrt(np.maximum(expected_counts, 5))
    assert np.max(np.abs(z_scores)) < 4
    stick_drifts = np.sort(log_sticks) - np.sort(initial_log_sticks)
    assert np.max(np.abs(stick_drifts.mean(0)) / stick_drifts.std(0)) < 4 / np.sqrt(CHAIN_COUNT)
