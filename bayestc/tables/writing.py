"""Writing of a DataFrame to a table file in which a spreadsheet evaluates no text as a formula."""

import math
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pandas as pd

from bayestc.runtime.files import write_atomically
from bayestc.tables.formats import get_table_suffix
from bayestc.tables.formulas import escape_formula

XLSX_MAX_ROWS = 1_048_575  # excluding the header
_XLSX_MAX_COLUMNS = 16_384
_XLSX_MIN_YEAR = 1901  # spreadsheets have no earlier dates than 1900, which they treat as a leap year
_XLSX_MAX_INTEGER = 10**15 - 1  # spreadsheets keep 15 significant digits


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns of a DataFrame, without its index, to a CSV, TSV, Parquet or xlsx file.

    The write is atomic. Text is never evaluated as a formula: in xlsx it is stored as a string, and in CSV
    and TSV it is escaped with a leading apostrophe, which `from_table` removes.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table to write.
    path : str or os.PathLike
        The output file, which is replaced if it exists. Its suffix selects the format.

    Raises
    ------
    FileNotFoundError
        If the parent directory of `path` does not exist.
    ValueError
        If the suffix is not supported, or if the format is xlsx and `frame` exceeds the size of a sheet or
        contains a control character.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import pandas as pd
    >>> from bayestc.tables import write_table
    >>> frame = pd.DataFrame({"label": ["=1+1", "007"], "value": [-1.5, 2.0]})
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "out.csv")
    ...     write_table(frame, path)
    ...     path.read_text().splitlines()
    ['label,value', "'=1+1,-1.5", '007,2.0']
    """
    suffix = get_table_suffix(Path(path))
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            frame.rename(columns=str).to_parquet(temporary_path, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, temporary_path)
        else:
            _write_delimited(frame, temporary_path, delimiter="\t" if suffix == ".tsv" else ",")


def _write_delimited(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    escaped_frame = frame.rename(columns=lambda name: escape_formula(str(name)))
    for index, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OU":
            replacements = {cell: escape_formula(cell) for cell in column.unique() if isinstance(cell, str)}
            if any(cell != replacement for cell, replacement in replacements.items()):
                escaped_frame.isetitem(index, [replacements.get(cell, cell) for cell in column])
    # With this terminator the writer also quotes a lone carriage return, which would otherwise start a row.
    escaped_frame.to_csv(path, sep=delimiter, index=False, lineterminator="\r\n")


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    # Imported lazily: openpyxl would add 0.1 s to every import of this package.
    from openpyxl import Workbook
    from openpyxl.cell.cell import Cell

    _check_xlsx_limits(frame)
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("data")

    def convert_to_cell(value: object) -> object:
        if pd.isna(value):
            return None
        if not _requires_string_cell(value):
            return value
        cell = Cell(sheet, row=1, column=1, value=str(value))
        cell.data_type = "s"  # openpyxl would store "=..." as a formula and "#N/A" as an error
        return cell

    sheet.append([convert_to_cell(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([convert_to_cell(value) for value in row])
    workbook.save(path)


def _check_xlsx_limits(frame: pd.DataFrame) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    row_count, column_count = frame.shape
    if row_count > XLSX_MAX_ROWS or column_count > _XLSX_MAX_COLUMNS:
        raise ValueError(
            f"The table has {row_count:,} rows and {column_count:,} columns, but an xlsx sheet is limited to "
            f"{XLSX_MAX_ROWS:,} and {_XLSX_MAX_COLUMNS:,}. Write a .csv or .parquet file."
        )
    for text in _iterate_strings(frame):
        if ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(
                f"{text!r} contains a control character, which xlsx cannot store. Write a .csv file."
            )


def _iterate_strings(frame: pd.DataFrame) -> Iterator[str]:
    """Yield the column names, then the distinct strings of each column."""
    yield from map(str, frame.columns)
    for _, column in frame.items():
        if column.dtype.kind == "O":
            yield from (cell for cell in column.unique() if isinstance(cell, str))


def _requires_string_cell(value: object) -> bool:
    """Return whether `value` is text, or has no lossless xlsx type."""
    if isinstance(value, datetime):
        return value.tzinfo is not None or value.year < _XLSX_MIN_YEAR
    if isinstance(value, float):
        return math.isinf(value)
    if isinstance(value, int):
        return abs(value) > _XLSX_MAX_INTEGER
    return isinstance(value, str | pd.Period | pd.Interval)
