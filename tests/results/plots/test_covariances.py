import numpy as np
import pytest

import bayestc
from tests.results.example_fits import get_example_result, make_readings
from tests.results.plots.helpers import get_heatmap_values


def test_covariances_are_plotted_as_correlations():
    result = get_example_result("kronecker")
    covariance = result["factors"]["covariance_0"].values
    expected = covariance[0, 5] / np.sqrt(covariance[0, 0] * covariance[5, 5])
    correlation = get_heatmap_values(result.bayestc.plot.covariances().axes[0])
    assert correlation[0, 5] == pytest.approx(expected, rel=1e-5)


def test_covariances_of_independent_blocks_are_averaged_or_selected_by_label():
    readings = make_readings()
    data = readings.fillna(readings.mean(["site", "month"]))
    model = bayestc.Kronecker(separate=True)
    plots = bayestc.complete(data, model, validation=0, warmup=2, draws=2).bayestc.plot
    assert "3 slices of gas" in plots.covariances().get_suptitle()
    assert plots.covariances("O3").get_suptitle() == "gas=O3"


def test_covariances_rejects_part_without_independent_blocks():
    with pytest.raises(ValueError, match="Omit `part`"):
        get_example_result("kronecker").bayestc.plot.covariances("O3")


def test_covariances_requires_model_with_covariances():
    with pytest.raises(ValueError, match="model='kronecker'"):
        get_example_result("ibp").bayestc.plot.covariances()
