import numpy as np
import pytest
import tensorly

from bayestc.linalg.tensor import (
    compute_mode_gram,
    compute_outer_product,
    fold,
    mode_dot,
    multi_mode_dot,
    reshape_for_broadcast,
    unfold,
)

rng = np.random.default_rng(0)
TENSOR = rng.standard_normal((3, 4, 5)).astype(np.float32)
MATRICES = [rng.standard_normal(shape).astype(np.float32) for shape in [(6, 3), (2, 4), (1, 5)]]


@pytest.mark.parametrize("mode", range(3))
def test_unfold_fold_and_mode_gram_match_tensorly(mode):
    unfolding = tensorly.unfold(TENSOR, mode)
    np.testing.assert_array_equal(unfold(TENSOR, mode), unfolding)
    np.testing.assert_array_equal(fold(unfolding, mode, TENSOR.shape), TENSOR)
    np.testing.assert_allclose(compute_mode_gram(TENSOR, mode), unfolding @ unfolding.T, atol=1e-5)


@pytest.mark.parametrize("mode", range(3))
def test_mode_dot_matches_tensorly(mode):
    expected = tensorly.tenalg.mode_dot(TENSOR, MATRICES[mode], mode)
    np.testing.assert_allclose(mode_dot(TENSOR, MATRICES[mode], mode), expected, atol=1e-5)


@pytest.mark.parametrize("skip", [None, 1])
def test_multi_mode_dot_matches_tensorly(skip):
    expected = tensorly.tenalg.multi_mode_dot(TENSOR, MATRICES, skip=skip)
    np.testing.assert_allclose(multi_mode_dot(TENSOR, MATRICES, skip), expected, atol=1e-4)


def test_outer_product_matches_einsum():
    vectors = [np.arange(1.0, size + 1) for size in (2, 3, 4)]
    np.testing.assert_array_equal(compute_outer_product(vectors), np.einsum("i,j,k", *vectors))


def test_reshape_for_broadcast_aligns_vector_with_mode():
    assert reshape_for_broadcast(np.ones(3), mode=1, order=3).shape == (1, 3, 1)
