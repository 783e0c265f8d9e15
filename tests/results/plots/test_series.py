import numpy as np
import pytest

from tests.results.example_fits import SITE_LABELS, get_example_result, make_readings


def test_series_plots_selected_cells_and_their_interval():
    accessor = get_example_result("kronecker").bayestc
    readings = make_readings()
    where = {"site": "007", "gas": "NO"}
    (panel,) = accessor.plot.series(where, level=0.8).axes

    lines = {line.get_label(): line.get_ydata() for line in panel.lines}
    np.testing.assert_array_equal(lines["observed"], readings.sel(where))
    np.testing.assert_allclose(lines["filled"], accessor.filled().where(readings.isnull()).sel(where))
    expected_bounds = accessor.interval(0.8).sel(where).to_dataarray()
    plotted_bounds = panel.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(plotted_bounds), np.unique(expected_bounds), rtol=1e-6)
    assert panel.get_title("left") == "site=007, gas=NO"


def test_series_along_unordered_dimension_has_bars_and_no_mean_line():
    panel = get_example_result("kronecker").bayestc.plot.series(along="site", count=1).axes[0]
    assert [line.get_label() for line in panel.lines] == ["observed", "filled"]
    assert len(panel.collections[0].get_segments()) == len(SITE_LABELS)


def test_series_rejects_along_that_where_fixes():
    with pytest.raises(ValueError, match="Remove 'site' from `where`"):
        get_example_result("kronecker").bayestc.plot.series({"site": "007"}, along="site")


def test_series_rejects_count_below_one():
    with pytest.raises(ValueError, match="`count` must be at least 1; got 0"):
        get_example_result("kronecker").bayestc.plot.series(count=0)
