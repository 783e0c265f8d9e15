import numpy as np
import pytest

from tests.results.example_fits import SCRIPT_LABEL, SITE_LABELS, get_example_result
from tests.results.report.helpers import replace_validation_variables


@pytest.fixture
def validation():
    return get_example_result("kronecker")["validation"]


def find_flagged_slices(validation, **overrides):
    """Flag the slices of a result in which every cell is covered and has a 1% error, except as overridden."""
    values = validation["value"].values
    variables = {"pit": np.full(len(values), 0.5), "mean": 1.01 * values} | overrides
    return replace_validation_variables(**variables).bayestc.summary().doubtful


def select_largest_site(validation):
    """Return the label of the site with the most validation cells, and the mask of those cells."""
    site_indices = validation["position"].values[:, 1]
    site_index = np.bincount(site_indices).argmax()
    return SITE_LABELS[site_index], site_indices == site_index


def test_only_empty_slice_is_flagged_when_predictions_are_accurate(validation):
    flagged_slices = find_flagged_slices(validation)
    assert flagged_slices[["label", "reason"]].values.tolist() == [[SCRIPT_LABEL, "No cell observed."]]


def test_slice_with_low_coverage_is_flagged(validation):
    label, site_mask = select_largest_site(validation)
    flagged_slices = find_flagged_slices(validation, pit=np.where(site_mask, 0.999, 0.5))
    assert "held 0%" in flagged_slices.set_index("label")["reason"][label]


def test_slice_with_large_errors_is_flagged(validation):
    label, site_mask = select_largest_site(validation)
    mean = validation["value"].values * np.where(site_mask, 1.21, 1.01)
    flagged_slices = find_flagged_slices(validation, mean=mean)
    assert "times those" in flagged_slices.set_index("label")["reason"][label]


def test_slice_whose_errors_are_small_beside_its_mean_but_not_its_spread_is_flagged(validation):
    values = validation["value"].values
    gas_mask = validation["position"].values[:, 2] == 0
    mean = np.where(gas_mask, values[gas_mask].mean(), 1.01 * values)
    reason = find_flagged_slices(validation, mean=mean).set_index("label")["reason"]["NO"]
    assert reason.endswith("of the spread of its values.")
