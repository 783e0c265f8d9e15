import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.imputation_type import ImputationType, to_stored_names
from bayestc.data.input_checks import validate_observations

DAYS = pd.date_range("2020", periods=5)
DATA = xr.DataArray(
    [[np.nan, 1, np.nan, 2, np.nan], [3, 4, 5, 6, 7], [np.nan] * 5], {"site": list("abc"), "day": DAYS}
)


@pytest.fixture(params=["dense", "sparse"])
def observations(request):
    dense_observations = validate_observations(DATA)
    return dense_observations if request.param == "dense" else dense_observations.to_sparse()


@pytest.mark.parametrize("day_order", [[0, 1, 2, 3, 4], [3, 0, 4, 2, 1]])
def test_classify_cells_follows_time_order_of_labels(day_order):
    data = DATA.isel(day=day_order)
    observations = validate_observations(data, exclude=(data.site == "b") & (data.day == DAYS[1]))
    names = to_stored_names(observations.classify_cells())
    assert names[:, np.argsort(day_order)].tolist() == [
        ["extrapolated", "observed", "interpolated", "observed", "extrapolated"],
        ["observed", "excluded", "observed", "observed", "observed"],
        ["no data"] * 5,
    ]


def test_slice_counts_refer_to_full_tensor(observations):
    assert observations.observed_counts[0].tolist() == [2, 5, 0]
    assert observations.count_missing_per_slice(0).tolist() == [3, 0, 5]


def test_counts_by_imputation_type_sum_to_missing_count(observations):
    assert observations.count_missing_of_type(ImputationType.NO_DATA) == 5
    assert sum(map(observations.count_missing_of_type, ImputationType)) == 8


def test_scatter_observed_inverts_gather_observed(observations):
    gathered = observations.gather_observed(observations.values)
    np.testing.assert_array_equal(observations.scatter_observed(gathered), observations.values)


def test_format_first_cell_gives_labels_and_value(observations):
    assert observations.format_first_cell(observations.values > 2) == f"cell [site=b, day={DAYS[0]}] is 3"


def test_find_empty_series_reports_dense_data_only():
    observations = validate_observations(DATA)
    assert observations.find_empty_series(1).tolist() == [[2]]
    assert observations.to_sparse().find_empty_series(1).shape == (0, 1)


def test_crop_block_crops_values_exclusions_and_exposure():
    observations = validate_observations(DATA, exclude=DATA == 5, exposure=np.arange(1, 6))
    cropped = observations.crop_block((slice(1, 2), slice(1, 3)))
    np.testing.assert_array_equal(cropped.values, [[4, np.nan]])
    assert cropped.excluded_mask.tolist() == [[False, True]]
    assert cropped.exposure.tolist() == [[2, 3]]


def test_to_sparse_returns_sparse_observations_unchanged():
    observations = validate_observations(DATA).to_sparse()
    assert observations.to_sparse() is observations
