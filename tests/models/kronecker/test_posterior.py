import numpy as np

from bayestc.data.training import WeightedObservations
from bayestc.models.kronecker import Kronecker
from bayestc.models.kronecker.covariance import MAX_DENSE_SIZE
from bayestc.models.kronecker.posterior import KroneckerPosterior
from tests.models.kronecker.dense import TINY_SHAPE, make_fixed_state


def make_state(shape):
    return make_fixed_state(WeightedObservations.from_values(np.ones(shape)), noise_variance=0.05)


def describe_states(states, independent_mode=None):
    key_data = np.zeros((1, 1, 2), np.uint32)
    return KroneckerPosterior.from_states(
        Kronecker(), states, independent_mode, key_data
    ).describe_structure()


def test_structure_has_dense_covariance_of_every_mode():
    state = make_state(TINY_SHAPE)
    structure = describe_states([state])
    assert structure.independent_mode is None
    (covariances,) = structure.covariances
    for covariance, expected in zip(covariances, state.hyperparameters.covariances, strict=True):
        assert not covariance.is_stationary
        matrix = covariance.compute_matrix(slice(None, None, 2))
        np.testing.assert_allclose(matrix, expected.mixture_matrix[::2, ::2], atol=1e-5)


def test_structure_has_stationary_covariance_of_long_mode():
    state = make_state((3, 2 * MAX_DENSE_SIZE))
    covariance = describe_states([state]).covariances[0][1]
    assert covariance.is_stationary

    dictionary = state.hyperparameters.covariances[1].dictionary
    lags = np.abs(np.arange(20) - np.arange(20)[:, None])
    kernels = [
        np.eye(20),
        np.ones((20, 20)),
        *(kernel(lags) for kernel in dictionary.stationary_kernels.values()),
    ]
    np.testing.assert_allclose(
        covariance.compute_matrix(slice(790, 810)), np.mean(kernels, axis=0), atol=0.02
    )


def test_structure_has_one_block_per_independent_slice():
    structure = describe_states([make_state((1, 4, 3))] * 5, independent_mode=0)
    assert structure.independent_mode == 0
    assert [len(block) for block in structure.covariances] == [3] * 5
