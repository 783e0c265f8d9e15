import numpy as np
import pandas as pd

from bayestc.models.kronecker.positions import detect_periods, fit_regular_grid


def test_detect_periods_finds_day_and_week():
    rng = np.random.default_rng(0)
    hours = np.arange(1000.0)
    noise = rng.normal(0, 0.3, (1000, 4))
    observed_mask = rng.random((1000, 4)) < 0.7
    signal = np.sin(2 * np.pi * hours / 24) + 0.5 * np.sin(2 * np.pi * hours / 168)

    short_period, long_period = detect_periods(signal[:, None] + noise, observed_mask, hours)
    assert short_period == 24
    assert long_period % 168 == 0


def test_detect_periods_finds_none_in_constant_series():
    observed_mask = np.random.default_rng(0).random((1000, 4)) < 0.7
    assert detect_periods(np.ones((1000, 4)), observed_mask, np.arange(1000.0)) == []


def test_regular_grid_has_one_index_per_month():
    months = pd.date_range("1900", periods=1200, freq="MS")
    grid = fit_regular_grid(np.asarray((months - months[0]).days, float))
    np.testing.assert_array_equal(grid.indices, np.arange(1200))
