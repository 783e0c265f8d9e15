import pandas as pd
import pytest
import xarray as xr

from bayestc.tables import from_table
from tests.tables.helpers import CLEAN_CSV, EXPECTED_ARRAY

DIMS = ["date", "city"]


@pytest.fixture
def frame():
    return EXPECTED_ARRAY.to_dataframe().reset_index()


def test_frames_and_parquet_produce_identical_arrays(frame, tmp_path):
    parquet_path = tmp_path / "table.PARQUET"
    frame.to_parquet(parquet_path)
    extension_frame = frame.astype({"city": "category", "value": "Float64"}).assign(
        date=frame["date"].dt.date
    )
    for source in (frame, extension_frame, frame.set_index(DIMS), parquet_path):
        xr.testing.assert_identical(from_table(source, DIMS, "value"), EXPECTED_ARRAY)


def test_input_frame_is_not_modified(frame):
    original_frame = frame.copy(deep=True)
    from_table(frame, DIMS, "value", missing=0)[:] = 1
    pd.testing.assert_frame_equal(frame, original_frame)


def test_workbook_sheet_and_header_are_detected(frame, tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["rain"]}).to_excel(writer, sheet_name="notes")
        frame.to_excel(writer, sheet_name="2024", startrow=3, startcol=1, index=False, na_rep="n/a")
    xr.testing.assert_identical(from_table(path, DIMS, "value"), EXPECTED_ARRAY)

    with pd.ExcelWriter(path, mode="a") as writer:
        frame.assign(value=[1, 2, "x", 4, 5, 6]).to_excel(writer, sheet_name="draft")
    with pytest.raises(ValueError, match=r"'2024', 'draft'.*`sheet`"):
        from_table(path, DIMS, "value")
    with pytest.raises(ValueError, match=r"row 4 of sheet 'draft'.*'x'"):
        from_table(path, DIMS, "value", sheet=2)
    xr.testing.assert_identical(from_table(path, DIMS, "value", sheet="2024"), EXPECTED_ARRAY)


@pytest.mark.parametrize(
    ("file_name", "message"),
    [("a.xlsx", "not an xlsx"), ("a.parquet", "not a Parquet"), ("a.xls", r"\.xlsx")],
)
def test_wrong_file_format_is_rejected(file_reader, file_name, message):
    with pytest.raises(ValueError, match=message):
        file_reader(CLEAN_CSV, file_name=file_name)


def test_nonexistent_file_raises_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        from_table(tmp_path / "absent.csv", "x", "v")
