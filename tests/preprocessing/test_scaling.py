import numpy as np
import pytest

from bayestc.linalg.cell_index import DenseIndex
from bayestc.preprocessing.scaling import estimate_scale_heterogeneity, fit_scaling


@pytest.mark.parametrize(("value", "expected_scale"), [(-5.0, 5.0), (0.0, 1.0)])
def test_fit_scaling_gives_constant_data_a_positive_scale(value, expected_scale):
    center, scale = fit_scaling(np.full((3, 4), value), ((0,),), DenseIndex((3, 4)))
    np.testing.assert_array_equal(center, value)
    np.testing.assert_array_equal(scale, expected_scale)


def test_estimate_scale_heterogeneity_recovers_sd_of_log_scales():
    rng = np.random.default_rng(0)
    log_scales = rng.normal(0, 0.5, (50, 1))
    values = np.exp(log_scales) * rng.standard_normal((50, 200))
    heterogeneity = estimate_scale_heterogeneity(values, (0,), DenseIndex(values.shape))
    assert heterogeneity == pytest.approx(log_scales.std(), abs=0.03)
