import numpy as np

from tests.results.example_fits import get_example_result, make_readings
from tests.results.plots.helpers import get_heatmap_values


def test_slice_plots_observed_completed_and_sd():
    result = get_example_result("kronecker")
    panels = result.bayestc.plot.slice({"gas": "<b>CO"}).axes[:3]
    expected_arrays = [make_readings(), result.bayestc.filled(), result["completion"]["sd"]]
    for panel, expected in zip(panels, expected_arrays, strict=True):
        np.testing.assert_allclose(get_heatmap_values(panel), expected.sel(gas="<b>CO").T)


def test_slice_standardizes_each_slice_of_mixed_scale_mode():
    completed_panel = get_example_result("kronecker").bayestc.plot.slice({"site": "007"}).axes[1]
    np.testing.assert_allclose(get_heatmap_values(completed_panel).std(axis=1), [1, 1, 1])
