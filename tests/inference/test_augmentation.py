"""Geweke's test of data augmentation, and the error of the Laplace approximation."""

from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy import linalg, stats

from bayestc.data.training import WeightedObservations
from bayestc.inference.augmentation import AugmentedState, DataAugmentation, LaplaceApproximation
from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from bayestc.inference.registry import create_algorithm
from bayestc.likelihoods.count import LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD
from bayestc.likelihoods.registry import get_likelihood
from bayestc.models.kronecker import Kronecker
from bayestc.models.kronecker.state import HyperparameterState
from tests.helpers import compute_rms
from tests.inference.runner import iterate_adaptation, make_training_data
from tests.models.kronecker.dense import (
    SERIES_SHAPE,
    TINY_SHAPE,
    compute_dense_posterior,
    compute_kernel_product,
    compute_prior_root,
    make_fixed_state,
)
from tests.models.tucker.prior import NOISE_MODES, OBSERVED_MASK, TERM, sample_prior_states

MAX_Z_SCORE = 3.5


class KroneckerChainState(NamedTuple):
    block: HyperparameterState
    signal: np.ndarray


class KroneckerChain(KroneckerEmpiricalBayes):
    """The Kronecker process at fixed covariances, as a Markov chain whose state is its last draw."""

    tags = replace(KroneckerEmpiricalBayes.tags, is_mcmc=True)

    def compute_signal(self, state, data):
        return state.signal

    def get_noise(self, state, data):
        return state.block.hyperparameters.noise

    def sample_step(self, key, state, data):
        block = replace(state.block, observations=data.observations).solve_to_final_tolerance()
        draw = self.sample_draw(key, (block,), data)
        return state._replace(signal=draw.signal), draw


def compute_geweke_z_score(algorithm, initial_states, observed_mask, noise_modes=(), step_count=3):
    """Return the largest z score of changes whose mean is 0 if a step preserves the joint distribution.

    Each initial state is a prior draw, and starts a short chain in which steps alternate with new data.
    """
    likelihood = algorithm.likelihood
    rng = np.random.default_rng(0)
    changes = np.zeros((len(initial_states), 5))
    link_offset = rng.normal(0, 0.5, observed_mask.shape) if likelihood.is_discrete else np.zeros(1)
    template = make_training_data(np.where(observed_mask, 0.0, np.nan), noise_modes)
    template = replace(template, link_offset=link_offset)

    def get_unknowns(state):
        noise = jax.tree.map(np.asarray, algorithm.inner.get_noise(state.inner, template))
        dispersion = (
            state.dispersion if likelihood.has_dispersion else noise.compute_cell_variances().astype(float)
        )
        return np.asarray(algorithm.compute_signal(state, template), float) + link_offset, dispersion

    def compute_statistics(values, signal, dispersion):
        log_density = likelihood.compute_log_density(values, signal, dispersion)[observed_mask]
        compressed_signal = np.arcsinh(signal)
        log_dispersion = np.log(dispersion).mean()
        return np.array(
            [
                np.arcsinh(log_density).mean(),
                compressed_signal.mean(),
                np.abs(compressed_signal).mean(),
                log_dispersion,
                abs(log_dispersion + 1),
            ]
        )

    for chain, initial_state in enumerate(initial_states):
        state = AugmentedState(
            initial_state, None, rng.lognormal(LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD)
        )
        previous = get_unknowns(state)
        for step in range(step_count):
            values = likelihood.sample(rng, *previous)
            observations = template.observations._replace(values=np.float32(observed_mask * values))
            key = jax.random.key(step_count * chain + step)
            state, _ = algorithm.sample_step(key, state, template.with_observations(observations))
            current = get_unknowns(state)
            changes[chain] += compute_statistics(values, *current) - compute_statistics(values, *previous)
            previous = current
    assert np.isfinite(changes).all()
    varying_changes = changes[:, changes.std(0) > 0]
    return np.abs(varying_changes.mean(0) / stats.sem(varying_changes)).max()


def run_tucker_geweke(likelihood, chain_count):
    states = sample_prior_states(np.random.default_rng(1), chain_count)
    if likelihood.is_discrete:
        states = states._replace(noise=jax.tree.map(np.ones_like, states.noise))
    initial_states = [jax.device_put(jax.tree.map(itemgetter(chain), states)) for chain in range(chain_count)]
    algorithm = DataAugmentation(create_algorithm(TERM), likelihood)
    noise_modes = () if likelihood.is_discrete else NOISE_MODES
    return compute_geweke_z_score(algorithm, initial_states, OBSERVED_MASK, noise_modes)


def run_kronecker_geweke(likelihood, chain_count):
    rng = np.random.default_rng(1)
    observed_mask = rng.random(TINY_SHAPE) < 0.7
    observations = WeightedObservations.from_values(np.where(observed_mask, 0.0, np.nan))
    block = make_fixed_state(observations, 1 if likelihood.is_discrete else 0.3)
    signals = rng.multivariate_normal(
        np.zeros(observed_mask.size), compute_kernel_product(block), chain_count
    )
    initial_states = [KroneckerChainState(block, signal.reshape(TINY_SHAPE)) for signal in signals]
    algorithm = DataAugmentation(KroneckerChain(Kronecker()), likelihood)
    return compute_geweke_z_score(algorithm, initial_states, observed_mask)


@pytest.mark.parametrize("run_geweke", [run_tucker_geweke, run_kronecker_geweke])
@pytest.mark.parametrize("likelihood_name", ["student_t", "count", "binary"])
def test_data_augmentation_preserves_joint_distribution(run_geweke, likelihood_name):
    assert run_geweke(get_likelihood(likelihood_name), chain_count=200) < MAX_Z_SCORE


@pytest.mark.parametrize("run_geweke", [run_tucker_geweke, run_kronecker_geweke])
def test_geweke_test_detects_irls_step_in_place_of_sample(run_geweke):
    class DeterministicCount(type(get_likelihood("count"))):
        def sample_pseudo_observations(self, rng, *args):
            return self.compute_irls_step(*args)

    assert run_geweke(DeterministicCount(), chain_count=200) > MAX_Z_SCORE


def estimate_exact_moments(likelihood, prior_root, values, observed_mask, link_offset, dispersion):
    """Return the mean and sd of the signal, by exact augmentation with dense conditional draws."""
    rng = np.random.default_rng(0)
    design = prior_root[observed_mask]
    cores = [np.zeros(prior_root.shape[1])]
    for _ in range(3000):
        pseudo_values, weights = likelihood.sample_pseudo_observations(
            rng, values[observed_mask], design @ cores[-1] + link_offset, dispersion
        )
        weighted_design = design.T * weights / (1 if likelihood.is_discrete else dispersion)
        cholesky = np.linalg.cholesky(np.eye(len(weighted_design)) + weighted_design @ design)
        whitened = linalg.solve_triangular(
            cholesky, weighted_design @ (pseudo_values - link_offset), lower=True
        )
        cores.append(linalg.solve_triangular(cholesky.T, whitened + rng.standard_normal(len(whitened))))
    signals = cores[100:] @ prior_root.T
    return signals.mean(0), signals.std(0)


@pytest.mark.parametrize(
    ("likelihood_name", "link_offset", "dispersion", "max_mean_error"),
    [
        ("student_t", 0, 0.1, 0.2),
        ("student_t", 0, 2, 0.2),
        ("count", 2.5, 0.2, 0.2),
        ("count", -1.5, 0.2, 0.3),
        ("binary", 0, 1, 0.2),
        ("binary", -2.5, 1, 0.3),
    ],
)
def test_laplace_approximation_is_close_to_exact_posterior(
    likelihood_name, link_offset, dispersion, max_mean_error
):
    rng = np.random.default_rng(0)
    likelihood = get_likelihood(likelihood_name)
    observed_mask = rng.random(SERIES_SHAPE) < 0.7
    block = make_fixed_state(
        WeightedObservations.from_values(np.where(observed_mask, 0.0, np.nan)), dispersion
    )
    # Ten components along the series keep the dense chain fast.
    first_covariance, series_covariance = block.hyperparameters.covariances
    root = series_covariance.basis.vectors[:, :10] * np.sqrt(series_covariance.spectrum[:10])
    series_covariance = replace(series_covariance, full_covariance=root @ root.T)
    block = block.with_hyperparameters(covariances=(first_covariance, series_covariance))
    cell_count = observed_mask.size
    prior_root = (
        compute_prior_root(block).reshape(cell_count, *SERIES_SHAPE)[..., :10].reshape(cell_count, -1)
    )
    values = likelihood.sample(rng, link_offset + prior_root @ rng.standard_normal(100), dispersion)
    data = make_training_data(np.where(observed_mask, values.reshape(SERIES_SHAPE), np.nan))
    data = replace(data, link_offset=np.array([link_offset]))

    algorithm = LaplaceApproximation(create_algorithm(Kronecker()), likelihood)
    state = AugmentedState((block,), block.observations, dispersion)
    for _ in range(2):  # as after the warm-up, and again after the validation cells are restored
        adaptation = algorithm.resume_adaptation(jax.random.key(0), state, data, 22)
        *_, state = iterate_adaptation(algorithm, adaptation, data)

    _, covariance = compute_dense_posterior(
        prior_root @ prior_root.T, state.pseudo_observations, block.hyperparameters.noise
    )
    exact_mean, exact_sd = estimate_exact_moments(
        likelihood, prior_root, values, observed_mask.ravel(), link_offset, dispersion
    )
    mean_error = compute_rms((np.ravel(state.inner[0].signal) - exact_mean) / exact_sd)
    sd_ratio = np.mean(np.sqrt(np.diag(covariance)) / exact_sd)
    print(f"{likelihood_name}, {link_offset=}, {dispersion=}: {mean_error=:.2f} sd, {sd_ratio=:.3f}")
    assert mean_error < max_mean_error
    assert sd_ratio == pytest.approx(1, abs=0.05)
