import jax
import numpy as np
import pytest

from bayestc.linalg.cell_index import COOIndex, DenseIndex
from bayestc.models.ibp import IBPTucker
from bayestc.models.ibp.dense_unfolding import DenseUnfolding
from bayestc.models.ibp.posterior import IBPPosterior
from bayestc.runtime.random import make_key
from tests.models.ibp.helpers import make_dense_data, make_sparse_data

TRUNCATION = 3
CORE_VARIANCE = 0.25


def make_posterior(rng, shape, has_core_means=True):
    """Return a posterior with one arbitrary draw, unfolded along mode 0."""
    unfolding = DenseUnfolding(shape, 0, has_core_means)
    variables = {
        "features": (rng.random((shape[0], TRUNCATION)) < 0.7).astype(int),
        "core_means": rng.normal(size=(unfolding.mean_count, TRUNCATION)),
        "core_variances": np.full(unfolding.variance_count, CORE_VARIANCE),
        "noise_variance": 0.1,
        **{f"noise_multipliers_{mode}": np.ones(size) for mode, size in enumerate(shape)},
        "key": jax.random.key_data(make_key(0)),
    }
    draws = {name: np.asarray(values)[None, None] for name, values in variables.items()}
    return IBPPosterior.from_draws(IBPTucker(), draws, unfolded_mode=0, order=len(shape))


def reconstruct_signal(posterior, data, index):
    return np.asarray(posterior.build_signal_sampler(data, index)(0, 0))


def reconstruct_cells(posterior, data, flat_indices):
    index = COOIndex.from_flat_indices(flat_indices, data.shape)
    return reconstruct_signal(posterior, data, index)[: len(flat_indices)]


def test_sparse_fit_gives_a_cell_the_same_value_in_every_query():
    rng = np.random.default_rng(0)
    shape = (6, 30, 20)
    cell_count = np.prod(shape)
    posterior = make_posterior(rng, shape)
    observed_indices = np.sort(rng.choice(cell_count, 200, replace=False))
    values = rng.normal(size=200)
    data = make_sparse_data(shape, observed_indices, values)
    expected = reconstruct_signal(posterior, data, DenseIndex(shape))
    assert expected.shape == shape

    missing_indices = rng.permutation(np.setdiff1d(np.arange(cell_count), observed_indices))[:400]
    extended_data = make_sparse_data(
        shape, np.append(observed_indices, missing_indices), np.append(values, np.full(400, np.nan))
    )
    signal = reconstruct_signal(posterior, extended_data, extended_data.index)
    np.testing.assert_allclose(signal, expected[extended_data.index.columns], atol=1e-5)

    query_indices = rng.choice(cell_count, 300)
    signal = reconstruct_cells(posterior, data, query_indices)
    np.testing.assert_allclose(signal, expected.ravel()[query_indices], atol=1e-5)


def test_dense_fit_accepts_a_sparse_query():
    rng = np.random.default_rng(0)
    shape = (6, 5, 4)
    posterior = make_posterior(rng, shape)
    data = make_dense_data(rng.normal(size=shape))
    query_indices = rng.choice(np.prod(shape), 30)
    expected = reconstruct_signal(posterior, data, data.index).ravel()[query_indices]
    np.testing.assert_allclose(reconstruct_cells(posterior, data, query_indices), expected, atol=1e-5)


@pytest.mark.parametrize("has_core_means", [True, False])
def test_unobserved_columns_follow_the_prior(has_core_means):
    """The flat indices of paired columns differ by 2^32, so they would collide as 32-bit integers."""
    shape = (2, 2**17, 2**16)
    pair_count = 1024
    posterior = make_posterior(np.random.default_rng(0), shape, has_core_means)
    posterior.dataset["features"][:] = 1
    data = make_sparse_data(shape, np.zeros(1, int), np.ones(1))
    rows = np.zeros(2 * pair_count, int)
    mode_1_indices = np.repeat([1, 1 + 2**16], pair_count)
    mode_2_indices = np.tile(np.arange(pair_count), 2)
    flat_indices = np.ravel_multi_index((rows, mode_1_indices, mode_2_indices), shape)
    signal = reconstruct_cells(posterior, data, flat_indices)

    prior_mean = 0
    if has_core_means:
        means = posterior.dataset["core_means"].values[0, 0].sum(1)
        prior_mean = means[0] + means[1 + mode_1_indices] + means[1 + shape[1] + mode_2_indices]
    z_scores = (signal - prior_mean) / np.sqrt(CORE_VARIANCE * TRUNCATION)
    assert abs(z_scores.mean()) < 4 / np.sqrt(2 * pair_count)
    assert abs(z_scores.var() - 1) < 4 / np.sqrt(pair_count)
    assert abs(np.corrcoef(z_scores.reshape(2, pair_count))[0, 1]) < 4 / np.sqrt(pair_count)
