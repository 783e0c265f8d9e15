import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayestc.predictive.residual_quantiles import ResidualQuantileMap


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e6, 1e6), max_size=60))
def test_fitted_map_is_increasing_and_invertible(residuals):
    residual_map = ResidualQuantileMap.fit(np.array(residuals))
    normal_scores = np.linspace(-6, 6, 49)
    quantiles = residual_map.from_normal_score(normal_scores)
    assert (np.diff(quantiles) > 0).all()
    np.testing.assert_allclose(residual_map.to_normal_score(quantiles), normal_scores, atol=1e-6)


def test_fit_without_residuals_gives_standard_normal():
    grid = np.linspace(-5, 5, 11)
    residual_map = ResidualQuantileMap.fit(np.zeros(0))
    np.testing.assert_allclose(residual_map.compute_log_density(grid), stats.norm.logpdf(grid))


def test_fit_recovers_heavy_tails_as_normalized_density():
    residual_map = ResidualQuantileMap.fit(np.random.default_rng(0).standard_t(3, 50_000))
    probabilities = np.array([0.01, 0.05, 0.25, 0.75, 0.95, 0.99])
    quantiles = residual_map.from_normal_score(stats.norm.ppf(probabilities))
    np.testing.assert_allclose(quantiles, stats.t.ppf(probabilities, 3), rtol=0.06)
    grid = np.linspace(-60, 60, 100_001)
    assert np.trapezoid(np.exp(residual_map.compute_log_density(grid)), grid) == pytest.approx(1, abs=1e-3)


def test_skewed_residuals_about_their_mean_give_an_unbiased_map():
    residual_map = ResidualQuantileMap.fit(np.random.default_rng(0).exponential(size=5000) - 1)
    assert residual_map.compute_mean() == pytest.approx(0, abs=1e-9)
    assert residual_map.from_normal_score(0) == pytest.approx(np.log(2) - 1, abs=0.05)


def test_bias_is_kept_only_if_it_is_significant():
    residuals = np.random.default_rng(0).normal(0.3, 1, 2000)
    assert ResidualQuantileMap.fit(residuals).compute_mean() == pytest.approx(0.3, abs=0.06)
    assert ResidualQuantileMap.fit(residuals, group_count=20).compute_mean() == pytest.approx(0, abs=1e-9)


def test_outlier_moves_neither_the_mean_nor_the_central_quantiles():
    residual_map = ResidualQuantileMap.fit(np.append(np.random.default_rng(0).standard_normal(200), 500))
    assert residual_map.compute_mean() == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(residual_map.from_normal_score(np.array([-1, 0, 1])), [-1, 0, 1], atol=0.35)
