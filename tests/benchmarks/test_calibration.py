import numpy as np
import pytest

from benchmarks import calibration
from benchmarks.calibration import (
    ROWS,
    Scores,
    compute_draw_coverage,
    compute_slope,
    compute_sum_error,
    format_scores,
    score_replicate,
    score_slope,
)
from benchmarks.calibration_cases import SHAPE, ZERO_FRACTION, simulate_case


def test_every_row_simulates_a_reproducible_panel_of_one_shape():
    for family, pattern in ROWS.values():
        case = simulate_case(family, pattern, replicate=0)
        assert case.values.shape == SHAPE
        assert np.isfinite(case.values).all()
        assert 0.05 < case.test_mask.mean() < 0.3
        assert case.data.equals(simulate_case(family, pattern, replicate=0).data)
        assert not case.values.equals(simulate_case(family, pattern, replicate=1).values)


def test_zero_heavy_family_has_stated_fraction_of_zeros():
    values = simulate_case("zero-heavy", "cells", replicate=0).values
    assert (values == 0).mean() == pytest.approx(ZERO_FRACTION, abs=0.05)


@pytest.mark.parametrize(("pattern", "expected"), [("cells", 0.1), ("one variable", 0.3)])
def test_sum_error_weighs_variables_equally_and_ignores_observed_cells(pattern, expected):
    case = simulate_case("mixed units", pattern, replicate=0)
    magnitudes = abs(case.data).mean(["site", "date"]).values
    estimates = np.where(case.test_mask, case.values + [0, 0.3, 0] * magnitudes, 1e9)
    assert compute_sum_error(estimates, case) == pytest.approx(expected)
    assert compute_sum_error(np.stack([estimates, case.values]), case) == pytest.approx(expected / 2)


@pytest.mark.parametrize(
    ("draw_sd", "minimum", "expected"), [(1, -np.inf, 0.9), (0.5, -np.inf, 0.589), (1, 0.5, 0.9)]
)
def test_draw_coverage_matches_normal_theory_with_and_without_ties(draw_sd, minimum, expected):
    rng = np.random.default_rng(0)
    draws = np.maximum(draw_sd * rng.standard_normal((400, 4000)), minimum)
    true_values = np.maximum(rng.standard_normal(4000), minimum)
    assert compute_draw_coverage(draws, true_values) == pytest.approx(expected, abs=0.02)


def test_slope_matches_polyfit():
    values = simulate_case("trends", "cells", replicate=0).values.values
    expected, _ = np.polyfit(values[..., 0].ravel(), values[..., 1].ravel(), 1)
    assert compute_slope(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("imputation_slope", "expected_error", "expected_coverage"), [(0.6, 0, 0.9), (0, -0.3 * 0.6, 0)]
)
def test_slope_scores_distinguish_true_conditional_from_marginal(
    imputation_slope, expected_error, expected_coverage
):
    rng = np.random.default_rng(0)
    scores = []
    for replicate in range(150):
        case = simulate_case("pure noise", "one variable", replicate)
        values = case.values.values
        noise = np.sqrt(1 - imputation_slope**2) * rng.standard_normal((20, *SHAPE))
        imputations = np.where(case.test_mask, imputation_slope * values[..., :1] + noise, values)
        scores.append(score_slope(imputations, values))
    error, coverage = np.mean(scores, axis=0)
    assert error == pytest.approx(expected_error, abs=0.01)
    assert coverage == pytest.approx(expected_coverage, abs=0.06)


def test_format_scores_gives_mean_and_standard_error_in_percent():
    columns = format_scores([Scores(0.01, -0.02, 0.8, 1, 1, 0, 0), Scores(0.03, -0.02, 0.9, 1, 1, 0, 1)])
    assert columns[:3] == ["+2.0 ± 1.0", "-2.0 ± 0.0", "85 ± 5.0"]


def test_shards_partition_selected_rows(monkeypatch, capsys):
    monkeypatch.setattr(calibration, "score_replicate", lambda *_: Scores(0, 0, 1, 1, 1, 0, 1))

    def list_rows(*arguments):
        calibration.main(["--only", "skewed", *arguments])
        return capsys.readouterr().out.splitlines()[2:]

    rows = list_rows()
    assert len(set(rows)) == 6
    assert sorted(list_rows("--shard", "1/2") + list_rows("--shard", "2/2")) == sorted(rows)


@pytest.mark.parametrize(
    "argument", ["--shard=0/2", "--shard=3/2", "--shard=2", "--replicates=1", "--only=?"]
)
def test_invalid_argument_exits_with_its_name(argument, capsys):
    with pytest.raises(SystemExit):
        calibration.main([argument])
    assert argument.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(("family", "pattern"), [("smooth", "cells"), ("mixed units", "cells")])
def test_default_fit_is_unbiased_and_calibrated(family, pattern):
    """Two replicates have too few variable totals and slopes to assess their coverage."""
    scores = Scores(*np.mean([score_replicate(family, pattern, replicate) for replicate in range(2)], axis=0))
    assert abs(scores.filled_sum_error) < 0.03
    assert abs(scores.imputed_sum_error) < 0.03
    assert abs(scores.slope_error) < 0.02
    assert 0.85 < scores.cell_coverage < 0.95
    assert scores.series_total_coverage > 0.78
