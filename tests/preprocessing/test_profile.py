import numpy as np
import pytest
import xarray as xr

from bayestc.data.input_checks import validate_observations
from bayestc.preprocessing.profile import profile_data


def sample_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("scales", [[1, 1e3], [1e-6, 1, 1], [1, 50, 1, 1e4]])
def test_profile_detects_mixed_scale_mode_without_outliers(scales):
    profile = profile_data(validate_observations(sample_noise(12, 10, len(scales)) * scales))
    assert profile.mixed_scale_mode == 2
    assert not profile.outlier_mask.any()


def test_smooth_peak_is_not_a_mixed_scale_mode():
    values = sample_noise(12, 10, 40) * np.exp(-(np.linspace(-3, 3, 40) ** 2))
    assert profile_data(validate_observations(values)).mixed_scale_mode is None


def test_only_non_negative_slices_get_lower_bound():
    values = sample_noise(12, 10, 2)
    values[..., 1] = 1e3 * np.abs(values[..., 1])
    profile = profile_data(validate_observations(xr.DataArray(values)))
    assert profile.lower.ravel().tolist() == [-np.inf, 0]
