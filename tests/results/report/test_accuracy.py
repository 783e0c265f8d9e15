import numpy as np
import pytest

from benchmarks.calibration_cases import SHAPE, simulate_case
from tests.helpers import complete_quietly
from tests.results.example_fits import get_example_result
from tests.results.report.helpers import get_section


def test_accuracy_table_has_one_row_per_slice_of_mixed_scale_mode():
    result = get_example_result("kronecker")
    validation = result["validation"].to_dataset()
    gas_indices = validation["position"][:, 2]
    expected_errors = abs(validation["mean"] - validation["value"]).groupby(gas_indices).mean()
    table = get_section(result, "accuracy").table
    assert table["gas"].tolist() == ["NO", "<b>CO", "O3"]
    errors = table["Mean absolute error"].str.replace(",", "").astype(float)
    np.testing.assert_allclose(errors, expected_errors, rtol=0.01)


@pytest.mark.parametrize(("units", "difference"), [([1, 100, 1], "scale"), ([1, 1, 1], "level")])
def test_relative_error_matches_r_squared_whatever_the_mean(units, difference):
    """The variable z has the largest mean, and is nearly all noise."""
    noise = np.random.default_rng(0).standard_normal(SHAPE) * [0, 0, 1]
    data = (simulate_case("smooth", "cells", replicate=0).data * [1, 1, 0.3] + noise + [4, 24, 140]) * units
    result = complete_quietly(data, "kronecker")
    validation = result["validation"].to_dataset()
    variable_indices = validation["position"][:, 2]
    squared_errors = ((validation["mean"] - validation["value"]) ** 2).groupby(variable_indices).mean()
    expected = np.sqrt(squared_errors / validation["value"].groupby(variable_indices).var())

    section = get_section(result, "accuracy")
    relative_errors = section.table["Relative error"].str.rstrip("%").astype(float) / 100
    np.testing.assert_allclose(relative_errors, expected, rtol=0.1)
    assert f"differ in {difference}" in section.details[-1]
    assert result.bayestc.summary().doubtful["label"].tolist() == ["z"]
