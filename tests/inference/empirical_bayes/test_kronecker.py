"""The draws of the Kronecker algorithm, compared with dense linear algebra."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import linalg

from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from bayestc.models.kronecker import Kronecker
from bayestc.runtime.random import make_key
from tests.helpers import compute_rms
from tests.inference.runner import iterate_adaptation, make_training_data, run_warmup
from tests.models.kronecker.dense import (
    compute_dense_posterior,
    compute_kernel_product,
    compute_prior_root,
    make_heteroscedastic_case,
    make_tiny_tensor,
    randomize_interaction,
)

DRAW_COUNT = 600


def sample_draws(algorithm, state, data, draw_count):
    draws = [algorithm.sample_step(make_key(index), state, data)[1] for index in range(draw_count)]
    assert not any(draw.stats["solver_failed"] for draw in draws)
    return draws


def compute_block_posterior(block_state):
    root = compute_prior_root(block_state)
    return compute_dense_posterior(root @ root.T, block_state.observations, block_state.hyperparameters.noise)


def assert_gaussian_moments(signals, mean, covariance):
    """Assert that the whitened draws have zero mean and identity covariance."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    whitened = (np.reshape(signals, (len(signals), -1)) - mean) @ eigenvectors / np.sqrt(eigenvalues)
    standard_error = len(whitened) ** -0.5
    np.testing.assert_allclose(whitened.mean(axis=0), 0, atol=4 * standard_error)
    sample_covariance = whitened.T @ whitened / len(whitened)
    np.testing.assert_allclose(sample_covariance, np.eye(len(mean)), atol=5.5 * standard_error)
    assert np.mean(whitened**2) == pytest.approx(1, abs=4 * np.sqrt(2 / whitened.size))


def assert_posterior_reconstructs_draws(algorithm, state, data, draws):
    key_data = np.stack([draw.stored_variables["key"] for draw in draws])[None]
    posterior = algorithm.build_posterior(state, {"key": key_data}, data)
    sample_signal = posterior.build_signal_sampler(data, data.index)
    for draw_index in (0, 7):
        np.testing.assert_allclose(sample_signal(0, draw_index), draws[draw_index].signal, atol=1e-5)


@pytest.mark.parametrize("has_empty_fibres", [False, True])
def test_draws_match_dense_posterior_and_are_reconstructed(has_empty_fibres):
    data, block_state = make_heteroscedastic_case(has_empty_fibres)
    block_state = randomize_interaction(block_state).solve_to_final_tolerance()
    algorithm = KroneckerEmpiricalBayes(Kronecker())
    draws = sample_draws(algorithm, (block_state,), data, DRAW_COUNT)
    assert_gaussian_moments([draw.signal for draw in draws], *compute_block_posterior(block_state))
    assert_posterior_reconstructs_draws(algorithm, (block_state,), data, draws)


def test_separate_slices_are_independent_processes():
    data = replace(make_training_data(make_tiny_tensor() * np.array([0.3, 1, 2])), mixed_scale_mode=2)
    algorithm = KroneckerEmpiricalBayes(Kronecker(separate=True))
    state = run_warmup(algorithm, jax.random.key(0), data, max_steps=8)[-1]
    draws = sample_draws(algorithm, state, data, DRAW_COUNT // 2)

    means, covariances = zip(*map(compute_block_posterior, state), strict=True)
    signals = [np.moveaxis(draw.signal, 2, 0) for draw in draws]
    assert_gaussian_moments(signals, np.concatenate(means), linalg.block_diag(*covariances))

    block_variances = [block_state.hyperparameters.noise.compute_cell_variances() for block_state in state]
    np.testing.assert_allclose(
        algorithm.get_noise(state, data).compute_cell_variances(),
        np.concatenate(block_variances, 2),
        rtol=1e-5,
    )
    assert_posterior_reconstructs_draws(algorithm, state, data, draws)


def test_separate_slices_use_observations_of_current_step():
    """Non-Gaussian likelihoods change the weights during warm-up."""
    data = replace(make_training_data(make_tiny_tensor()), mixed_scale_mode=2)
    algorithm = KroneckerEmpiricalBayes(Kronecker(separate=True))
    adaptation = algorithm.adapt_step(algorithm.init_adaptation(jax.random.key(0), data, 8), data, None)

    reweighted = data.observations._replace(weights=3 * np.asarray(data.observations.weights))
    *_, state = iterate_adaptation(algorithm, adaptation, data.with_observations(reweighted))
    assert [np.max(block_state.observations.weights) for block_state in state] == [3, 3, 3]


def test_default_draw_count_estimates_sd_within_ten_percent():
    data, block_state = make_heteroscedastic_case(has_empty_fibres=False)
    mean, covariance = compute_dense_posterior(
        compute_kernel_product(block_state), data.observations, block_state.hyperparameters.noise
    )
    algorithm = KroneckerEmpiricalBayes(Kronecker())
    config = algorithm.get_default_sampler_config(data)
    draw_count = config.chain_count * config.draw_count
    repeat_count = 6

    draws = sample_draws(
        algorithm, (block_state.solve_to_final_tolerance(),), data, repeat_count * draw_count
    )
    signals = np.reshape([draw.signal for draw in draws], (repeat_count, draw_count, -1))
    sds = np.sqrt(np.mean((signals - mean) ** 2, axis=1))
    assert compute_rms(sds / np.sqrt(np.diag(covariance)) - 1) < 0.1
