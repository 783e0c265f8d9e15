import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.features import align_feature_rows
from bayestc.tables import from_table

FRAME = pd.DataFrame({"age": [30, 10, 20, 40], "dose": [3, 1, 2, 4]}, list("cabd"))


def align_ages(features, labels):
    array = xr.DataArray(np.ones((3, 2)), {} if labels is None else {"patient": labels}, ("patient", "test"))
    return np.reshape(align_feature_rows(features, array, "patient"), (3, -1))[:, 0].tolist()


@pytest.mark.parametrize(
    "features",
    [FRAME, FRAME["age"], xr.DataArray(FRAME), xr.DataArray(FRAME, dims=("patient", "feature")).T],
    ids=["frame", "series", "data_array", "transposed_data_array"],
)
def test_labeled_rows_are_aligned_by_label(features):
    assert align_ages(features, list("abc")) == [10, 20, 30]


@pytest.mark.parametrize(
    ("features", "labels", "expected"),
    [
        (FRAME[:3].to_numpy(), list("abc"), [30, 10, 20]),
        (FRAME[:3], None, [30, 10, 20]),
        (FRAME[:3].reset_index(drop=True), list("abc"), [30, 10, 20]),
        (FRAME[:3].reset_index(drop=True), [1, 2, 3], [30, 10, 20]),
        (FRAME[:3].reset_index(drop=True), [1, 2, 0], [10, 20, 30]),
        (FRAME.set_axis(pd.RangeIndex(5, 9)), [6, 7, 5], [10, 20, 30]),
        (FRAME.set_axis([3, 1, 2, 4]), list("123"), [10, 20, 30]),
    ],
)
def test_rows_are_positional_only_without_labels(features, labels, expected):
    assert align_ages(features, labels) == expected


def test_rows_match_the_original_text_of_a_table():
    array = from_table(pd.DataFrame({"quarter": ["1998 Q1", "1998 Q2"], "y": [1, 2]}), "quarter", "y")
    features = pd.Series([2, 1], ["1998 Q2", "1998 Q1"])
    assert np.ravel(align_feature_rows(features, array, "quarter")).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("features", "message"),
    [(FRAME.drop("b"), "no row with the label 'b'"), (FRAME.set_axis(list("abcb")), "several rows .* 'b'")],
)
def test_mismatched_label_is_named(features, message):
    with pytest.raises(ValueError, match=message):
        align_ages(features, list("abc"))
