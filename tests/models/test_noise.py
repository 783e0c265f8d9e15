from operator import itemgetter

import jax
import numpy as np
import pytest
from scipy import stats

from bayestc.data.training import WeightedObservations
from bayestc.models.noise import (
    SLICE_CONCENTRATION,
    InverseGamma,
    Noise,
    compute_gaussian_log_likelihood,
    sample_noise,
)

SHAPE = (3, 4, 2)
NOISE_MODES = (0, 2)
DRAW_COUNT = 10_000
PRIOR = InverseGamma(3.0, 2.0)
MULTIPLIER_PRIOR = stats.invgamma(SLICE_CONCENTRATION, scale=SLICE_CONCENTRATION)
VARIANCE_PRIOR = stats.invgamma(PRIOR.concentration, scale=PRIOR.rate)
WEIGHTS = np.random.default_rng(0).choice([0.0, 0.3, 4.0], SHAPE)
OBSERVATIONS = WeightedObservations(np.zeros(SHAPE), WEIGHTS, np.isin(range(3), NOISE_MODES), np.True_)

sample_noise_batch = jax.jit(jax.vmap(sample_noise, (0, 0, 0, None, None)))


@pytest.fixture(scope="module")
def joint_draws():
    rng = np.random.default_rng(1)
    multipliers = (
        MULTIPLIER_PRIOR.rvs((DRAW_COUNT, 3), rng),
        np.ones((DRAW_COUNT, 4)),
        MULTIPLIER_PRIOR.rvs((DRAW_COUNT, 2), rng),
    )
    noise = Noise(VARIANCE_PRIOR.rvs(DRAW_COUNT, rng), multipliers)
    variances = np.einsum("n,ni,nj,nk->nijk", noise.variance, *noise.multipliers)
    residuals = rng.normal(0, np.sqrt(variances / np.where(WEIGHTS > 0, WEIGHTS, 1e-6)))
    return jax.random.split(jax.random.key(0), DRAW_COUNT), noise, residuals


def test_sample_noise_preserves_joint_distribution(joint_draws):
    _, previous_noise, residuals = joint_draws
    noise = jax.tree.map(np.asarray, sample_noise_batch(*joint_draws, OBSERVATIONS, PRIOR))
    assert np.all(noise.variance != previous_noise.variance.astype(np.float32))
    assert stats.kstest(noise.variance, VARIANCE_PRIOR.cdf).pvalue > 1e-3
    for mode in NOISE_MODES:
        assert stats.kstest(noise.multipliers[mode].ravel(), MULTIPLIER_PRIOR.cdf).pvalue > 1e-3
    np.testing.assert_array_equal(noise.multipliers[1], 1)
    variances = np.einsum("n,ni,nj,nk->nijk", noise.variance, *noise.multipliers)
    standardized = (residuals * np.sqrt(WEIGHTS / variances))[:, WEIGHTS > 0]
    assert stats.kstest(standardized.ravel(), stats.norm.cdf).pvalue > 1e-3


def test_sample_noise_returns_ones_if_weights_are_precisions(joint_draws):
    noise = sample_noise_batch(*joint_draws, OBSERVATIONS._replace(learn_noise=np.False_), PRIOR)
    for leaf in jax.tree.leaves(noise):
        np.testing.assert_array_equal(leaf, 1)


def test_log_prior_and_log_likelihood_match_scipy(joint_draws):
    noise, residuals = jax.tree.map(itemgetter(0), joint_draws[1:])
    expected_log_prior = VARIANCE_PRIOR.logpdf(noise.variance) + sum(
        MULTIPLIER_PRIOR.logpdf(noise.multipliers[mode]).sum() for mode in NOISE_MODES
    )
    log_prior = jax.jit(Noise.compute_log_prior)(noise, OBSERVATIONS, PRIOR)
    np.testing.assert_allclose(log_prior, expected_log_prior, rtol=1e-5)

    observed_mask = WEIGHTS > 0
    noise_sd = np.sqrt(noise.compute_cell_variances()[observed_mask] / WEIGHTS[observed_mask])
    log_likelihood = jax.jit(compute_gaussian_log_likelihood)(
        residuals, noise.compute_precision(OBSERVATIONS)
    )
    np.testing.assert_allclose(
        log_likelihood, stats.norm(0, noise_sd).logpdf(residuals[observed_mask]).sum(), rtol=1e-5
    )
