import numpy as np
import pandas as pd
import pytest

from tests.tables.helpers import assert_netcdf_round_trip, get_label_text, read_labels


@pytest.mark.parametrize(
    ("labels", "dtype_kind"),
    [
        (pd.period_range("2020Q3", periods=3, freq="Q"), "M"),
        (pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Paris"), "M"),
        (pd.to_timedelta([1, 2, 3], unit="h"), "m"),
        (pd.array([1, 2, 10], dtype="Int64"), "i"),
        (pd.Categorical(["low", "high"], ["low", "unused", "high"], ordered=True), "U"),
        (pd.cut([1, 7, 12], [0, 5, 10, 15]), "U"),
        (np.array([1, "a"], dtype=object), "U"),
        ([False, True], "U"),
    ],
    ids=lambda parameter: str(getattr(parameter, "dtype", parameter)),
)
def test_pandas_dtypes_become_netcdf_compatible_coordinates(tmp_path, labels, dtype_kind):
    array = read_labels(labels[::-1])
    assert array["x"].dtype.kind == dtype_kind
    assert get_label_text(array) == [str(label) for label in labels]
    assert_netcdf_round_trip(array, tmp_path)
