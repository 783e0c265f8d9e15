from dataclasses import replace

import numpy as np
from scipy import stats

from bayestc.predictive.residual_quantiles import ResidualQuantileMap
from tests.predictive.distributions import make_distribution, make_identity_transformer


def make_gaussian_distribution(lower=-np.inf):
    """Return Normal(1, 0.5), censored at `lower`."""
    return make_distribution("gaussian", make_identity_transformer(lower), 1, signal_sd=0.3, noise_sd=0.4)


def test_uncalibrated_gaussian_matches_normal_distribution():
    distribution = make_gaussian_distribution()
    expected = stats.norm(1, 0.5)
    values = np.linspace(-1, 3, 9)
    np.testing.assert_allclose(distribution.compute_log_density(values), expected.logpdf(values))
    np.testing.assert_allclose(distribution.compute_cdf(values), [expected.cdf(values)] * 2)
    np.testing.assert_allclose(distribution.compute_quantile(0.9), expected.ppf(0.9))
    np.testing.assert_allclose(distribution.compute_moments(), [[1], [0.3], [0.5]], rtol=1e-4)


def test_bound_has_probability_mass_of_censored_tail():
    distribution = make_gaussian_distribution(lower=0.5)
    np.testing.assert_allclose(distribution.compute_cdf(np.array([0.5])), [[0], [stats.norm.cdf(-1)]])
    assert distribution.compute_quantile(0.01) == 0.5


def test_outlier_scores_ignore_calibrated_scale():
    distribution = replace(make_gaussian_distribution(), predictive_scale=np.array([100.0]))
    np.testing.assert_allclose(distribution.compute_outlier_scores(np.array([1, 1.1, 6])), [0, 0.2, 10])


def test_mean_under_log_transform_includes_the_noise():
    transformer = replace(
        make_identity_transformer(0), transform_name="log", linear_threshold=np.full(1, 1e9)
    )
    distribution = make_distribution("gaussian", transformer, 1, signal_sd=0.6, noise_sd=0.8)
    expected = stats.lognorm(1, scale=np.e)
    mean, _, predictive_sd = distribution.compute_moments()
    np.testing.assert_allclose(mean, expected.mean(), rtol=1e-3)
    np.testing.assert_allclose(predictive_sd, expected.std(), rtol=1e-2)


def test_bound_shift_keeps_the_mean_of_the_model():
    location = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    transformer = replace(make_identity_transformer(lower=0), upper=np.ones(1))
    distribution = make_distribution("gaussian", transformer, location, signal_sd=0.18, noise_sd=0.24)
    assert distribution.compute_moments().mean[0] > 0.17
    shifted = replace(distribution, residual_map=ResidualQuantileMap(max_bound_shift=2.5))
    np.testing.assert_allclose(shifted.compute_moments().mean, location, atol=0.01)
