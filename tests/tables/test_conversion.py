import logging

import numpy as np
import pandas as pd
import pytest

from bayestc.tables import from_table


def test_zeros_are_observed_and_absent_rows_are_missing(file_reader):
    array = file_reader("i,j,k,v\n0,0,0,1\n1,1,0,2\n1,0,0,0\n", ["i", "j", "k"], "v")
    assert array.shape == (2, 2, 1)
    assert array.dtype == np.float64
    assert array.count() == 3
    assert [array.loc[cell].item() for cell in [(1, 0, 0), (0, 0, 0), (1, 1, 0)]] == [0, 1, 2]


def test_value_columns_become_last_dimension(tourism_frame):
    dims = ["quarter", "region", "variable"]
    frame = tourism_frame.rename(columns={"purpose": "variable"})
    array = from_table(frame, dims, ["trips", "nights"])
    assert array.dims == (*dims, "variable_")
    assert array["variable_"].values.tolist() == ["trips", "nights"]
    np.testing.assert_array_equal(array[..., 1], from_table(frame, dims, "nights"))


def test_large_shape_stays_sparse_and_index_overflow_is_rejected():
    frame = pd.DataFrame({dim: np.arange(5000) for dim in "abcdef"}).assign(v=1.0)
    tensor = from_table(frame, list("abc"), "v")
    assert tensor.shape == (5000,) * 3
    assert len(tensor.cells) == 5000
    with pytest.raises(ValueError, match=r"125,000,000,000 cells, and would take 1,000.00 GB"):
        tensor.to_dense()
    with pytest.raises(ValueError, match="too many cells to index"):
        from_table(frame, list("abcdef"), "v")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": "first"}, "'mean', 'sum'"),
        ({"decimal": ";"}, "decimal=';'"),
        ({"as_text": "trips"}, "no dimension"),
        ({"dims": []}, "at least one"),
        ({"dims": ["region", "Region"]}, "named twice"),
    ],
)
def test_invalid_options_are_rejected(tourism_frame, options, message):
    with pytest.raises(ValueError, match=message):
        from_table(tourism_frame, **{"dims": ["region"], "value": "trips"} | options)


def test_inferred_structure_is_logged(tourism_frame, caplog):
    with caplog.at_level(logging.INFO, logger="bayestc"):
        from_table(tourism_frame, ["quarter", "region", "purpose"], "trips")
    assert caplog.messages == [
        "Parsed the labels of 'quarter' with the date format '%Y Q%q'",
        "Inserting 1 missing time step(s) into 'quarter'",
        "Column 'state' is a function of 'region', and becomes a coordinate on it",
    ]
