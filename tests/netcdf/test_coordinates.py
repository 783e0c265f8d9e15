import datetime
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.netcdf.coordinates import decode_coordinates, encode_coordinates

DAYS = pd.date_range("2021-10-30", periods=3)
LABELS = {
    "text": pd.Index(["007", "NA", "東京"]),
    "blank text": pd.Index(["", "a", " "], object),
    "time zone": DAYS.tz_localize("Europe/Paris"),
    "dateutil time zone": DAYS.tz_localize("dateutil/Europe/Paris"),
    "UTC offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    "quarters": pd.period_range("1998Q1", periods=3, freq="Q-MAR"),
    "durations": DAYS - DAYS[0],
    "dates": pd.Index(DAYS.date),
    "times of day": pd.Index([datetime.time(hour) for hour in (0, 8, 16)]),
    "categories": pd.CategoricalIndex(["low", "high", "mid"], ["low", "mid", "high", "unused"], ordered=True),
    "period categories": pd.CategoricalIndex(pd.period_range("1998Q1", periods=3, freq="Q")),
    "bins": pd.CategoricalIndex(pd.cut([5, 25, 70], [0, 18, 65, np.inf])),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "date intervals": pd.interval_range(DAYS[0], periods=3),
    "nullable": pd.Index([1, 2, None], "Int64"),
    "mixed": pd.Index([1, "1", 2.5], object),
    "tuples": pd.Index([(1, "a"), (1, "b"), (2, "a")], tupleize_cols=False),
}


def save_and_reload(array, directory):
    encoded_array, metadata = encode_coordinates(array)
    path = directory / "labels.nc"
    encoded_array.to_dataset(name="mean").to_netcdf(path, engine="h5netcdf")
    return decode_coordinates(xr.load_dataset(path)["mean"], json.loads(json.dumps(metadata)))


@pytest.mark.parametrize("label_type", LABELS)
def test_labels_round_trip(label_type, tmp_path):
    array = xr.DataArray(np.ones((3, 2)), {"a": LABELS[label_type]}, ("a", "b"))
    reloaded = save_and_reload(array, tmp_path)
    # A dateutil time zone is restored as the equivalent zoneinfo one.
    assert reloaded.get_index("a").equals(array.get_index("a")) or label_type == "dateutil time zone"
    assert list(map(str, reloaded.get_index("a"))) == list(map(str, array.get_index("a")))
    assert (reloaded - array).shape == (3, 2)


def test_multi_index_round_trips(tmp_path):
    coords = {"chain": LABELS["time zone"], "wind speed": [1, 2], "c": ["x", "y"]}
    array = xr.DataArray(np.ones((3, 2, 2)), coords).stack(mean=["chain", "wind speed"])
    reloaded = save_and_reload(array, tmp_path)
    assert reloaded.get_index("mean").equals(array.get_index("mean"))
    assert reloaded.get_index("mean").names == ["chain", "wind speed"]


@pytest.mark.parametrize(
    "dims", [("chain", "draw"), ("mean", "mean_"), ("a/b", "a_b"), (0, "0"), ("a b", " ")]
)
def test_reserved_and_invalid_dimension_names_round_trip(dims, tmp_path):
    array = xr.DataArray(np.ones((3, 2)), {dims[0]: [1, 2, 3], dims[1]: ["x", "y"]}, dims)
    xr.testing.assert_equal(save_and_reload(array, tmp_path), array)


def test_non_dimension_coordinates_round_trip(tmp_path):
    coords = {
        "country code": ("a", ["x", "x", "y"]),
        "quarter": pd.Period("1998Q1"),
        "well": (("a", "b"), np.array([[1, "x"]] * 3, object)),
        "height": (("a", "b"), np.ones((3, 2))),
    }
    array = xr.DataArray(np.ones((3, 2)), coords, ("a", "b"))
    xr.testing.assert_equal(save_and_reload(array, tmp_path), array)


def test_attributes_do_not_change_decoded_values(tmp_path):
    attrs = {"scale_factor": 0.1, "missing_value": 1.0, "units": "days", "note": None, "flags": {"a": True}}
    array = xr.DataArray(np.ones((3, 2)), {"a": ("a", [1, 2, 3], {"units": "days since 2000"})}, ("a", "b"))
    reloaded = save_and_reload(array.assign_attrs(attrs), tmp_path)
    xr.testing.assert_equal(reloaded, array)
    assert reloaded.attrs["units"] == "days"
