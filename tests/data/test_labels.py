import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.input_checks import validate_observations
from bayestc.data.labels import format_cells, format_labels
from bayestc.tables import from_table


def test_format_cells_uses_original_text_and_numbers_duplicates():
    array = xr.DataArray(np.ones((2, 2)), {"site": ["a", "b"], "depth": [1, 2]})
    array = array.assign_coords(depth_label=("depth", ["01", "02"]))
    expected = ["site=a, depth=02", "site=b, depth=01", "site=a, depth=02 #1"]
    assert format_cells(array, np.array([1, 2, 1])).tolist() == expected


def test_format_labels_returns_strings_for_dimensions_and_coordinates():
    array = xr.DataArray(np.ones((2, 2)), {"day": pd.date_range("2020", periods=2), "depth": [1, 2]})
    array = array.assign_coords(depth_label=("depth", ["01", "02"]), layer=("depth", [7, 8]))
    assert format_labels(array, "day").tolist() == ["2020-01-01", "2020-01-02"]
    assert format_labels(array, "depth").tolist() == ["01", "02"]
    assert format_labels(array, "layer").tolist() == ["7", "8"]


DATES = pd.to_datetime(["1998-04-01", "1998-07-01"])


@pytest.mark.parametrize(
    ("modify_array", "expected"),
    [
        (lambda array: 2 * array[::-1], ["1998 Q2", "1998 Q1"]),
        (lambda array: array.reindex(quarter=DATES[:1]), ["1998 Q2"]),
        (lambda array: array.reindex(quarter=DATES), ["1998-04-01", "1998-07-01"]),
        (lambda array: array.drop_encoding().reindex(quarter=DATES), ["1998-04-01", "1998-07-01"]),
        (lambda array: array.reindex(quarter=DATES, method="ffill"), ["1998-04-01", "1998-07-01"]),
        (lambda array: array.assign_coords(quarter=DATES), ["1998-04-01", "1998-07-01"]),
        (lambda array: array.assign_coords(quarter=[7, 8]), ["7", "8"]),
    ],
)
def test_original_text_is_used_only_while_it_denotes_the_labels(modify_array, expected):
    frame = pd.DataFrame({"quarter": ["1998 Q1", "1998 Q2"], "x": [1, 2], "y": [3, 4]})
    array = modify_array(from_table(frame, "quarter", ["x", "y"]))
    assert format_labels(validate_observations(array).array, "quarter").tolist() == expected
