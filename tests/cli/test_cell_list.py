from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.cli.arguments import build_parser
from bayestc.cli.cell_list import read_cell_list
from tests.cli.helpers import run_cli


def parse_cell_list(contents, *flags):
    """Write `contents` to cells.csv, and return the indices of its cells in a 13 x 2 array."""
    Path("cells.csv").write_text(contents)
    coords = {"day": pd.date_range("2024-02-01", periods=13), "depth": np.float32([0.1, 10])}
    options = build_parser().parse_args(
        ["complete", "in.nc", "-o", "out.csv", "--cells", "cells.csv", *flags]
    )
    return read_cell_list(options, xr.DataArray(np.zeros((13, 2)), coords)).tolist()


@pytest.mark.parametrize(
    "contents",
    [
        "day,depth\n2024-02-13,10.0\n,\n2024-02-01,0.1\n",
        "day,depth\n2/13/2024,10\n2/1/2024,1E-01\n",
        "day,depth\n45335,10\n45323,.1\n",
        "Depth;Day\n10;13.02.2024\n0,10;01.02.2024\n",
    ],
)
def test_read_cell_list_matches_labels_in_any_format(contents):
    assert parse_cell_list(contents) == [[12, 1], [0, 0]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01/02/2024,10", r"line 2 .*two dates.*date_format"),
        ("2024-02-01,10.0\n2024-02-01,11", r"line 3 .*no depth '11'"),
        ("13/02/2024,10\n14/02/2024,10", r"line 3 .*no day '14/02/2024'"),
        ("2024-02-01,10\n2024-02-02,", r"line 3 .*no label in column 'depth'"),
        ("7,10", r"line 2 .*no day '7'"),
        (",", "lists no cell"),
    ],
)
def test_read_cell_list_reports_line_of_unmatched_label(rows, message):
    with pytest.raises(ValueError, match=message):
        parse_cell_list(f"day,depth\n{rows}\n")


def test_date_format_applies_to_cell_list_with_array_input(complete_calls):
    assert parse_cell_list("day,depth\n03/02/2024,10\n", "--date-format", "%d/%m/%Y") == [[2, 1]]
    coords = {"day": pd.date_range("2024-02-01", periods=3), "depth": [5, 10]}
    xr.DataArray(np.ones((3, 2)), coords, name="y").to_netcdf("in.nc")
    run_cli("complete in.nc -o out.csv --cells cells.csv --date-format %d/%m/%Y")
    assert complete_calls
