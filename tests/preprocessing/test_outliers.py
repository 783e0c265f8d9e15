import numpy as np

from bayestc.data.input_checks import validate_observations
from bayestc.preprocessing.outliers import detect_gross_outliers, detect_new_slice_outliers
from bayestc.preprocessing.profile import detect_mixed_scale_mode


def sample_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def find_outlier_cells(values):
    observations = validate_observations(values)
    return np.argwhere(detect_gross_outliers(observations, detect_mixed_scale_mode(observations))).tolist()


def test_outlier_is_detected_relative_to_scale_of_its_slice():
    values = sample_noise(12, 10, 2) * [1, 1e6]
    values[3, 4, 0] = 1e4
    assert find_outlier_cells(values) == [[3, 4, 0]]


def test_lognormal_tail_has_no_outliers():
    assert find_outlier_cells(np.exp(sample_noise(20, 20, 20))) == []


def test_new_slice_outlier_must_exceed_fitted_data_and_own_slice():
    values = sample_noise(3, 30)
    values[0, :2] = [1e3, np.nan]
    values[1] *= 1e3
    outlier_mask = detect_new_slice_outliers(values, axis=0, reference_magnitude=3.0)
    assert np.argwhere(outlier_mask).tolist() == [[0, 0]]
