"""Every output of a predictive distribution describes the same distribution."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from bayestc.predictive.residual_quantiles import ResidualQuantileMap
from tests.predictive.distributions import (
    make_binary_distribution,
    make_count_distribution,
    make_distribution,
    make_identity_transformer,
)

SAMPLE_COUNT = 40_000
PROBABILITIES = (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT
SKEWED_MAP = ResidualQuantileMap.fit(np.random.default_rng(0).gamma(4, 0.5, 2000) - 2)
property_settings = settings(max_examples=8, derandomize=True, deadline=None, database=None)


def assert_outputs_agree(distribution):
    """Compare the moments, the quantiles and the distribution function of one cell with its samples."""
    rng = np.random.default_rng(0)
    signal_draws = distribution.location + distribution.signal_sd * ndtri(PROBABILITIES)
    samples = distribution.sample_observations(signal_draws, rng)
    mean, _, predictive_sd = distribution.compute_moments()
    squared_deviations = (samples - mean) ** 2
    standard_errors = np.array([samples.std(), squared_deviations.std()]) / np.sqrt(SAMPLE_COUNT)
    assert samples.mean() == pytest.approx(mean.item(), rel=0.01, abs=4 * standard_errors[0] + 0.003)
    assert squared_deviations.mean() == pytest.approx(
        predictive_sd.item() ** 2, rel=0.05, abs=4 * standard_errors[1] + 1e-3
    )
    for probability in (0.05, 0.5, 0.95):
        quantile = distribution.compute_quantile(probability)
        left_limit, cdf = distribution.compute_cdf(quantile)
        assert left_limit - 1e-6 <= probability <= cdf + 1e-6
        assert np.mean(samples < quantile) == pytest.approx(left_limit.item(), abs=0.012)
        assert np.mean(samples <= quantile) == pytest.approx(cdf.item(), abs=0.012)


@pytest.mark.parametrize("transform_name", ["none", "sqrt", "log"])
@pytest.mark.parametrize("likelihood_name", ["gaussian", "student_t"])
@pytest.mark.parametrize("is_calibrated", [False, True])
@property_settings
@given(
    location=st.floats(0, 2),
    signal_sd=st.floats(0.05, 0.6),
    noise_sd=st.floats(0.1, 0.7),
    upper=st.sampled_from([3.0, np.inf]),
)
def test_continuous_outputs_agree(
    transform_name, likelihood_name, is_calibrated, location, signal_sd, noise_sd, upper
):
    transformer = replace(
        make_identity_transformer(lower=0.0),
        transform_name=transform_name,
        offset=np.full(1, 0.5),
        linear_threshold=np.full(1, 8.0),
        upper=np.full(1, upper),
    )
    distribution = make_distribution(likelihood_name, transformer, location, signal_sd, noise_sd)
    if is_calibrated:
        residual_map = SKEWED_MAP._replace(max_bound_shift=1.5, max_tail_ratio=4.0)
        predictive_scale = 1.3 * distribution.predictive_scale
        distribution = replace(distribution, predictive_scale=predictive_scale, residual_map=residual_map)
    assert_outputs_agree(distribution)


@settings(property_settings, max_examples=30)
@given(log_rate=st.floats(-2, 6), signal_sd=st.floats(0.05, 1.5), dispersion=st.floats(0.001, 2))
def test_count_outputs_agree(log_rate, signal_sd, dispersion):
    assert_outputs_agree(make_count_distribution(log_rate, signal_sd, dispersion))


@property_settings
@given(logit=st.floats(-4, 4), signal_sd=st.floats(0.05, 2))
def test_binary_outputs_agree(logit, signal_sd):
    assert_outputs_agree(make_binary_distribution(logit, signal_sd))


def test_count_samples_keep_the_correlation_of_the_signal():
    distribution = make_count_distribution(np.full(2, np.log(50)), signal_sd=0.2, dispersion=0.02)
    rng = np.random.default_rng(0)
    signal_draws = distribution.location + rng.normal(0, 0.2, (SAMPLE_COUNT, 1))
    expected = rng.negative_binomial(50, 50 / (50 + np.exp(signal_draws)))
    samples = distribution.sample_observations(signal_draws, rng)
    assert np.corrcoef(samples.T)[0, 1] == pytest.approx(np.corrcoef(expected.T)[0, 1], abs=0.03)
