import numpy as np
import pytest
import xarray as xr

from tests.cli.helpers import TABLE_ARGUMENTS, run_cli


def test_several_value_columns_add_a_dimension(complete_calls):
    run_cli(f"check {TABLE_ARGUMENTS},signal")
    (call,) = complete_calls
    assert call["data"].shape == (24, 6, 3, 2)


def test_npy_input_uses_dims_and_missing(complete_calls):
    np.save("in.npy", np.where(np.eye(8, 9), -999, 1))
    run_cli("check in.npy --dims a,b --missing -999")
    (call,) = complete_calls
    assert call["data"].dims == ("a", "b")
    np.testing.assert_array_equal(call["data"].isnull(), np.eye(8, 9))


def test_netcdf_variables_are_stacked_and_transposed(complete_calls):
    xr.Dataset({name: (("a", "b"), np.ones((8, 9))) for name in "uv"}).to_netcdf("in.nc")
    run_cli("check in.nc --value u,v --dims b,a")
    (call,) = complete_calls
    assert call["data"].dims == ("b", "a", "variable")


def test_netcdf_exposure_may_have_fewer_dimensions_than_data(complete_calls):
    xr.Dataset({"y": (("a", "b"), np.ones((8, 9))), "population": ("a", np.ones(8))}).to_netcdf("in.nc")
    run_cli("check in.nc --value y --dims b,a --exposure population")
    (call,) = complete_calls
    assert call["exposure"].dims == ("a",)


def test_time_column_need_not_be_in_dims(complete_calls):
    run_cli("check in.csv --dims site,kind --time quarter --value y --no-detect-sentinels")
    (call,) = complete_calls
    assert call["data"].dims == ("site", "kind", "quarter")
    assert call["time"] == "quarter"
    assert call["detect_sentinels"] is False


@pytest.mark.filterwarnings("always::bayestc.CompletionWarning")
def test_each_stacked_variable_keeps_its_own_valid_range(complete_calls, capsys):
    values = 1 + np.eye(8, 9)
    xr.Dataset({"u": (("a", "b"), values, {"valid_max": 1}), "v": (("a", "b"), values)}).to_netcdf("in.nc")
    run_cli("check in.nc --value u,v")
    (call,) = complete_calls
    assert call["data"].isnull().sum(["a", "b"]).values.tolist() == [8, 0]
    assert "In 'u': 8 value(s) lie outside" in capsys.readouterr().err


def test_exclude_empty_excludes_slices_of_sentinels(complete_calls):
    np.save("in.npy", np.where(np.arange(9) == 2, -999, 1 + np.eye(8, 9)))
    run_cli("check in.npy --exclude-empty")
    (call,) = complete_calls
    assert np.flatnonzero(call["exclude"].all(axis=0)).tolist() == [2]
