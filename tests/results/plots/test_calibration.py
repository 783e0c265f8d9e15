import numpy as np
import pytest

from tests.results.example_fits import get_example_result


def test_calibration_curve_matches_validation_coverage():
    result = get_example_result("kronecker")
    levels, coverage = result.bayestc.plot.calibration().axes[0].lines[1].get_data()
    expected = result["validation"]["coverage"].sel(level=0.8).item()
    assert np.interp(0.8, levels, coverage) == pytest.approx(expected)


def test_calibration_requires_validation_set():
    with pytest.raises(ValueError, match="`validation` above 0"):
        get_example_result("ibp").bayestc.plot.calibration()
