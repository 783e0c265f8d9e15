"""The predictive distributions of counts and binary values against quadrature."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from tests.predictive.distributions import make_binary_distribution, make_count_distribution

NODES = np.linspace(-7, 7, 401)
WEIGHTS = stats.norm.pdf(NODES) / stats.norm.pdf(NODES).sum()


def compute_exact_count_cdf(counts, log_rate, signal_sd, dispersion):
    probabilities = expit(-log_rate - signal_sd * NODES - np.log(dispersion))
    return stats.nbinom.cdf(counts[:, None], 1 / dispersion, probabilities) @ WEIGHTS


@pytest.mark.parametrize(
    ("signal_sd", "tolerance"), [(0.1, 0.01), (0.3, 0.025), (0.5, 0.04), (1, 0.08), (2, 0.15)]
)
def test_count_cdf_approximates_mixture_over_signal(signal_sd, tolerance):
    errors = []
    for rate, dispersion in product((0.2, 3, 100), (0.01, 0.2, 1)):
        counts = np.unique(np.round(rate * np.geomspace(0.01, 50, 40)))
        _, cdf = make_count_distribution(np.log(rate), signal_sd, dispersion).compute_cdf(counts)
        errors.append(
            np.abs(cdf - compute_exact_count_cdf(counts, np.log(rate), signal_sd, dispersion)).max()
        )
    print(f"sd {signal_sd}: {max(errors):.4f}")
    assert max(errors) < tolerance


def test_count_density_quantiles_moments_crps_and_samples_are_consistent():
    counts = np.arange(200.0)
    distribution = make_count_distribution(1.5, signal_sd=0.2, dispersion=0.3)
    left_limit, cdf = distribution.compute_cdf(counts)
    probabilities = np.exp(distribution.compute_log_density(counts))
    np.testing.assert_allclose(probabilities, cdf - left_limit, atol=1e-12)

    for probability in (0.05, 0.9):
        assert distribution.compute_quantile(probability) == np.searchsorted(cdf, probability)

    mean, _, predictive_sd = distribution.compute_moments()
    np.testing.assert_allclose(mean, probabilities @ counts, rtol=0.05)
    np.testing.assert_allclose(predictive_sd**2, probabilities @ (counts - mean) ** 2, rtol=0.05)

    expected_crps = np.sum((cdf - (counts >= 7)) ** 2)
    assert distribution.compute_crps(np.full(500, 7.0)).mean() == pytest.approx(expected_crps, rel=0.03)

    rng = np.random.default_rng(0)
    samples = distribution.sample_observations(rng.normal(distribution.location, 0.2, 40_000), rng)
    frequencies = np.bincount(samples.astype(int), minlength=200) / len(samples)
    np.testing.assert_allclose(frequencies, probabilities, atol=0.006)


@pytest.mark.parametrize(("signal_sd", "tolerance"), [(1, 1e-4), (2, 3e-3), (4, 0.03)])
def test_binary_probability_is_mean_over_signal(signal_sd, tolerance):
    logits = np.linspace(-6, 6, 49)
    distribution = make_binary_distribution(logits, signal_sd)
    expected = expit(logits[:, None] + signal_sd * NODES) @ WEIGHTS
    zeros = np.zeros_like(logits)

    np.testing.assert_allclose(distribution.compute_moments().mean, expected, atol=tolerance)
    np.testing.assert_allclose(np.exp(distribution.compute_log_density(zeros + 1)), expected, atol=tolerance)
    np.testing.assert_allclose(distribution.compute_cdf(zeros), [zeros, 1 - expected], atol=tolerance)
    np.testing.assert_array_equal(distribution.compute_quantile(0.5)[logits != 0], logits[logits != 0] > 0)


def test_outlier_score_is_zero_at_median_and_signed_in_tails():
    distribution = make_count_distribution(np.log(50), signal_sd=0.01, dispersion=0.01)
    median = distribution.compute_quantile(0.5).item()
    low_score, median_score, high_score = distribution.compute_outlier_scores(np.array([5, median, 150]))
    assert low_score < -4
    assert median_score == 0
    assert high_score > 4
