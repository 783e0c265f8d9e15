import numpy as np

from tests.helpers import complete_quietly
from tests.results.example_fits import get_example_result, make_readings
from tests.results.plots.helpers import get_heatmap_values


def test_gaps_plots_missing_fraction():
    panel = get_example_result("kronecker").bayestc.plot.gaps().axes[0]
    np.testing.assert_allclose(get_heatmap_values(panel), make_readings().isnull().mean("gas").T)


def test_gaps_title_is_singular_for_one_missing_cell():
    data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    data[2, 3, 1] = np.nan
    result = complete_quietly(data, model="kronecker", validation=0)
    assert result.bayestc.plot.gaps().axes[0].get_title() == "1 gap in 120 cells"
