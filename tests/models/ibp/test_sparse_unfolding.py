"""The sparse unfolding, compared with the dense one on the same cells."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayestc.models.ibp import sparse_unfolding
from bayestc.models.ibp.core import CoreRegression
from bayestc.models.ibp.flips import sample_features
from bayestc.models.ibp.hierarchy import compute_mean_conditional, compute_variance_conditionals
from bayestc.models.ibp.state import CoreConditioningState
from bayestc.models.ibp.unfolding_factory import create_unfolding
from bayestc.models.noise import InverseGamma, Noise
from bayestc.runtime.random import make_key
from tests.models.ibp.helpers import compute_core_posterior, make_dense_data, make_sparse_data

SHAPE = (4, 9, 5)
MODE = 1
ROW_COUNT = SHAPE[MODE]
TRUNCATION = 3


class RegressionPair(NamedTuple):
    conditioning: CoreConditioningState
    dense: CoreRegression
    sparse: CoreRegression
    explicit_columns: np.ndarray


def build_unfolding(data, mode):
    return create_unfolding(data.index, data.observations.weights, mode, has_core_means=True)


@pytest.fixture
def regression_pair(x64):
    """One regression in both formats, with very unequal row lengths and with empty slices."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=SHAPE)
    observed_fractions = np.array([0.3, 1, 0.1, 0.4, 0, 0.1, 0.9, 0.2, 0.1])
    values[rng.random(SHAPE) > observed_fractions[:, None]] = np.nan
    values[0, :, 0] = values[2, :, 1] = values[:, :, 3] = np.nan
    flat_indices = np.flatnonzero(~np.isnan(values) | (rng.random(SHAPE) < 0.5))

    noise = Noise(0.1, tuple(rng.uniform(0.5, 2, size) for size in SHAPE))
    conditioning = CoreConditioningState(
        features=(rng.random((ROW_COUNT, TRUNCATION)) < 0.5).astype(float),
        means=rng.normal(size=(10, TRUNCATION)),
        variances=rng.uniform(0.5, 2, 4),
        noise=noise,
    )

    def build_regression(data):
        unfolding = build_unfolding(data, MODE)
        return jax.jit(CoreConditioningState.build_regression)(conditioning, data.observations, unfolding)

    dense = build_regression(make_dense_data(values))
    sparse = build_regression(make_sparse_data(SHAPE, flat_indices, values.ravel()[flat_indices]))
    return RegressionPair(conditioning, dense, sparse, np.flatnonzero(np.any(dense.precision, 0)))


def assert_posteriors_close(sparse_posterior, dense_posterior, explicit_columns, atol):
    for actual, expected in zip(sparse_posterior, dense_posterior, strict=True):
        np.testing.assert_allclose(actual, np.asarray(expected)[explicit_columns], atol=atol)


def test_core_posterior_matches_dense(regression_pair):
    _, dense, sparse, explicit_columns = regression_pair
    assert sparse.unfolding.column_count == len(explicit_columns) < 15
    assert_posteriors_close(
        compute_core_posterior(sparse), compute_core_posterior(dense), explicit_columns, atol=1e-10
    )


def test_perturbation_covariance_equals_posterior_precision(regression_pair):
    regression = regression_pair.sparse
    # The perturbation is linear in its normals, so its Jacobian is a square root of its covariance.
    normals = np.zeros(regression.precision.size + regression.prior_mean.size)
    jacobian = np.asarray(jax.jit(jax.jacrev(regression.compute_perturbation))(normals))
    precision = np.linalg.inv(compute_core_posterior(regression).covariance)
    expected = np.einsum("de,dkl->dkel", np.eye(len(precision)), precision)
    np.testing.assert_allclose(np.einsum("dkn,eln->dkel", jacobian, jacobian), expected, atol=1e-8)


def test_sampled_features_match_dense(regression_pair, monkeypatch):
    _, dense, sparse, explicit_columns = regression_pair
    monkeypatch.setattr(sparse_unfolding, "_MIN_SPLITTABLE_BUCKET_SIZE", 0)
    row_buckets = sparse.unfolding.build_row_buckets(sparse.precision)
    row_order = np.concatenate([bucket.rows for bucket in row_buckets])
    assert len(row_buckets) > 1
    assert sorted(row_order) == list(range(ROW_COUNT))

    def update_features(regression, row_buckets):
        prior_log_odds = np.linspace(1, -1, TRUNCATION)
        posterior = compute_core_posterior(regression)
        return jax.jit(sample_features)(make_key(0), regression, posterior, row_buckets, prior_log_odds)

    dense_weights = np.asarray(dense.precision).reshape(9, 4, 5).swapaxes(0, 1)
    (dense_bucket,) = dense.unfolding.build_row_buckets(dense_weights)
    reordered_bucket = jax.tree.map(lambda array: array[row_order], dense_bucket)
    expected, dense_posterior = update_features(dense, [reordered_bucket])
    features, posterior = update_features(sparse, row_buckets)
    assert np.sum(np.asarray(expected) != np.asarray(dense.features)) > 5
    np.testing.assert_array_equal(features, expected)
    assert_posteriors_close(posterior, dense_posterior, explicit_columns, atol=1e-9)


def test_hierarchy_conditionals_use_only_explicit_columns(regression_pair):
    conditioning, dense, sparse, explicit_columns = regression_pair
    _, means, variances, _ = conditioning
    active_count = 2
    core = np.random.default_rng(1).normal(size=(len(explicit_columns), TRUNCATION))
    mean_indices = np.array(dense.unfolding.mean_indices)[:, explicit_columns]
    deviations = core - means[mean_indices].sum(0)

    @jax.jit
    def compute_conditionals(means, unfolding):
        active_mask = jnp.arange(TRUNCATION) < active_count
        return (
            [compute_mean_conditional(effect, core, means, variances, unfolding) for effect in range(3)],
            compute_variance_conditionals(core, means, active_mask, unfolding, InverseGamma(3, 2)),
        )

    mean_conditionals, (concentrations, rates) = jax.device_get(compute_conditionals(means, sparse.unfolding))
    for effect, (location, variance) in enumerate(mean_conditionals):
        incidence = mean_indices[effect] == np.flatnonzero(dense.unfolding.effect_ids == effect)[:, None]
        precision = incidence.sum(1, keepdims=True) / variances[0] + 1 / variances[1 + effect]
        np.testing.assert_allclose(variance, 1 / precision)
        residual_sums = incidence @ (deviations + means[mean_indices[effect]])
        np.testing.assert_allclose(location, residual_sums / variances[0] / precision)

    samples = [deviations[:, :active_count]]
    samples += [means[np.unique(indices), :active_count] for indices in mean_indices]
    assert len(samples[-1]) == 4  # one of the five slices is empty
    np.testing.assert_allclose(concentrations, [3 + sample.size / 2 for sample in samples])
    np.testing.assert_allclose(rates, [2 + np.sum(sample**2) / 2 for sample in samples])


def test_one_long_row_adds_no_padding_to_other_rows():
    size = 20_000
    first_row_and_diagonal = np.union1d(np.arange(size), np.arange(size) * (size + 1))
    data = make_sparse_data((size, size), first_row_and_diagonal, np.ones(len(first_row_and_diagonal)))
    row_buckets = build_unfolding(data, 0).build_row_buckets(data.observations.weights)
    assert sum(bucket.storage_indices.size for bucket in row_buckets) == len(first_row_and_diagonal)
