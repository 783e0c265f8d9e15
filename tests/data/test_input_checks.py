import numpy as np
import pytest
import xarray as xr

from bayestc.data.input_checks import validate_observations


@pytest.fixture
def data():
    return xr.DataArray(np.ones((2, 3)), {"a": ["x", "y"], "b": [1, 2, 3]})


@pytest.fixture
def mask():
    return xr.DataArray([[0, 1], [1, 1], [1, 1]], {"b": [3, 2, 1], "a": ["x", "y"]})


def test_labeled_mask_is_aligned_by_label(data, mask):
    assert np.argwhere(validate_observations(data, mask).missing_mask).tolist() == [[0, 2]]


def test_mask_does_not_modify_input_data(data, mask):
    validate_observations(data, mask)
    assert (data == 1).all()


def test_mask_with_other_labels_is_rejected(data, mask):
    with pytest.raises(ValueError, match=r"`mask`.*labels"):
        validate_observations(data, mask.assign_coords(a=["x", "z"]))


def test_missing_cell_without_exposure_gets_median_exposure():
    observations = validate_observations([[1, 2], [3, np.nan]], exposure=[[1, 2], [9, np.nan]])
    assert observations.exposure.tolist() == [[1, 2], [9, 2]]
