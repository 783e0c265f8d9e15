import numpy as np
import pytest

from tests.results.example_fits import get_example_result, replace_feature_counts
from tests.results.plots.helpers import get_heatmap_values


def test_n_features_histogram_has_posterior_mean():
    result = get_example_result("ibp")
    bars = result.bayestc.plot.n_features().axes[0].patches
    histogram_mean = sum(bar.get_center()[0] * bar.get_height() for bar in bars)
    assert histogram_mean == pytest.approx(result["posterior"]["n_features"].values.mean())


def test_features_plots_draw_with_modal_count_regardless_of_log_joint():
    counts = np.full((2, 10), 3)
    counts[0, 0] = 2
    counts[1, -2:] = 6
    result = replace_feature_counts(counts)
    result["sample_stats"]["lp"].values[:] = counts
    assert get_heatmap_values(result.bayestc.plot.features().axes[0]).shape == (6, 3)


def test_features_requires_model_with_features():
    with pytest.raises(ValueError, match="model='ibp'"):
        get_example_result("kronecker").bayestc.plot.features()
