import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayestc.tables import TABLE_SUFFIXES, from_table, write_table

FORMULAS = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "-5\n=1+1"]
LABELS = [*FORMULAS, "'=1+1", "'quoted", "<script>", "007", "NA", "-5", 'São, "Paulo"', "a\tb"]


@pytest.fixture
def frame():
    return pd.DataFrame({"=label": LABELS, "value": [np.nan, *np.arange(1, len(LABELS)) * -1.25]})


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_write_table_round_trips_labels_and_values(frame, tmp_path, suffix):
    original_frame = frame.copy(deep=True)
    path = tmp_path / f"out{suffix}"
    write_table(frame, path)
    array = from_table(path, "=label", "value")
    np.testing.assert_array_equal(array.sel({"=label": LABELS}), frame["value"])
    pd.testing.assert_frame_equal(frame, original_frame)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_write_table_round_trips_dates_and_durations(tmp_path, suffix):
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-01"] * 2), "time": pd.to_timedelta(["8h", "26h"])})
    path = tmp_path / f"out{suffix}"
    write_table(frame.assign(v=[1.5, 2.0]), path)
    array = from_table(path, ["day", "time"], "v")
    assert array.sel(day=frame["day"][0], time=frame["time"].values).values.tolist() == [1.5, 2]
    assert set(array.coords) == {"day", "time"}


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_write_table_escapes_formulas_in_csv(frame, tmp_path, dtype):
    write_table(frame.astype({"=label": dtype}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=label", "value"]
    assert [label for label, _ in rows[: len(FORMULAS)]] == [f"'{formula}" for formula in FORMULAS]
    assert rows[LABELS.index("-5")] == ["-5", "-12.5"]


def test_write_table_stores_formulas_as_strings_in_xlsx(frame, tmp_path):
    write_table(frame, tmp_path / "out.xlsx")
    label_cells, value_cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [cell.value for cell in label_cells] == ["=label", *LABELS]
    assert {cell.data_type for cell in label_cells} == {"s"}
    assert [cell.value for cell in value_cells[1:3]] == [None, -1.25]


@pytest.mark.parametrize(
    ("column", "file_name", "message"),
    [
        (np.zeros(2**20), "out.xlsx", r"1,048,576 rows.*\.csv"),
        (["a\x1b"], "out.xlsx", "control character"),
        ([1], "out.json", r"\.parquet"),
    ],
)
def test_write_table_creates_no_file_on_error(tmp_path, column, file_name, message):
    with pytest.raises(ValueError, match=message):
        write_table(pd.DataFrame({"x": column}), tmp_path / file_name)
    assert not list(tmp_path.iterdir())
