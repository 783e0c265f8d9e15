import numpy as np
import pytest

from bayestc.linalg.cell_index import COOIndex, DenseIndex
from bayestc.models.posterior import compute_draw_moments
from bayestc.models.tucker import Tucker
from bayestc.models.tucker.posterior import TuckerPosterior
from bayestc.runtime import chunking
from tests.inference.runner import make_training_data

SHAPE = (7, 5, 4)
RANKS = (3, 2, 2)
PADDED_RANK = 4
CHAIN_COUNT = 2
DRAW_COUNT = 5


@pytest.fixture(scope="module")
def posterior():
    rng = np.random.default_rng(0)

    def sample_draws(*shape):
        return rng.standard_normal((CHAIN_COUNT, DRAW_COUNT, *shape), np.float32)

    draws = {f"factor_{mode}": sample_draws(size, PADDED_RANK) for mode, size in enumerate(SHAPE)}
    draws["core"] = sample_draws(PADDED_RANK, PADDED_RANK, PADDED_RANK)
    draws["level"] = sample_draws()
    return TuckerPosterior.from_draws(Tucker(), draws, np.array(RANKS))


@pytest.fixture(scope="module")
def data():
    return make_training_data(np.zeros(SHAPE))


def test_from_draws_removes_padding(posterior):
    assert posterior.dataset["core"].shape == (CHAIN_COUNT, DRAW_COUNT, *RANKS)
    assert posterior.dataset["factor_1"].dims == ("chain", "draw", "mode_1", "component_1")
    assert posterior.describe_structure().ranks == RANKS


@pytest.mark.parametrize("rows_per_chunk", [3, SHAPE[0]])
def test_chunked_moments_match_draw_by_draw_moments(posterior, data, monkeypatch, rows_per_chunk):
    monkeypatch.setattr(chunking, "CHUNK_SIZE", rows_per_chunk * SHAPE[1] * SHAPE[2])
    index = DenseIndex(SHAPE)
    expected = compute_draw_moments(posterior.build_signal_sampler(data, index), CHAIN_COUNT, DRAW_COUNT)
    np.testing.assert_allclose(posterior.compute_moments(data, index), expected, atol=1e-5)


def test_sparse_moments_match_dense_moments(posterior, data):
    flat_indices = np.array([0, 17, 64, 139])
    sparse_moments = np.array(
        posterior.compute_moments(data, COOIndex.from_flat_indices(flat_indices, SHAPE))
    )
    dense_moments = np.reshape(posterior.compute_moments(data, DenseIndex(SHAPE)), (2, -1))
    np.testing.assert_allclose(
        sparse_moments[:, : len(flat_indices)], dense_moments[:, flat_indices], atol=1e-5
    )
