"""Reading of the requested columns from a DataFrame or a file, without parsing the labels."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa

from bayestc.tables.delimited import DelimitedFile
from bayestc.tables.formats import get_table_suffix
from bayestc.tables.header import MAX_HEADER_SEARCH_ROWS, count_matching_names, find_columns
from bayestc.tables.numbers import detect_decimal_separator
from bayestc.tables.text import normalize_text

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """The columns of a table, independent of its file format."""

    columns: dict[str, pd.Series]  # the requested columns, under the names by which they were requested
    extra_columns: dict[str, pd.Series]  # every other named column
    format_row_location: Callable[[int], str]  # maps a row index to a phrase such as "line 3 of in.csv"
    default_decimal_separator: str | None = None  # implied by the values or by the delimiter
    has_escaped_formulas: bool = False  # whether an apostrophe before a formula is an escape character


def read_table(
    source: pd.DataFrame | str | os.PathLike[str],
    label_names: Sequence[str],
    value_names: Sequence[str] = (),
    *,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    decimal_separator: str | None = None,
) -> Table:
    """Read `source`, and find the columns named in `label_names` and `value_names`."""
    column_names = [*label_names, *value_names]
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, column_names, "the frame")
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"`frame_or_path` must be a pandas DataFrame or the path of a table; got {type(source).__name__}."
        )
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    suffix = get_table_suffix(path)
    if suffix == ".xlsx":
        return _read_workbook(path, column_names, sheet)
    if sheet is not None:
        raise ValueError(
            f"`sheet` is {sheet!r}, but {path.name} has no sheets. Pass it only for .xlsx files."
        )
    if suffix == ".parquet":
        return _read_parquet(path, column_names)
    return _read_delimited(path, column_names, value_names, encoding, decimal_separator)


def _split_columns(
    body: pd.DataFrame, header: Sequence[str], names_by_index: dict[int, str]
) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """Return the requested columns and the other named columns."""
    columns = {name: body.iloc[:, index] for index, name in names_by_index.items()}
    extra_columns = {
        name: body.iloc[:, index] for index, name in enumerate(header) if name and index not in names_by_index
    }
    return columns, extra_columns


def _read_frame(frame: pd.DataFrame, column_names: Sequence[str], source_name: str) -> Table:
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    body = frame.reset_index(index_names) if index_names else frame
    body = body.copy(deep=False)
    for index, (_, column) in enumerate(body.items()):
        if column.dtype.type is pd.CategoricalDtype.type:  # a pandas categorical or an Arrow dictionary
            categorical = column.array if column.dtype == "category" else pd.Categorical(column.tolist())
            body.isetitem(index, categorical.remove_unused_categories())
    header = [normalize_text(name) for name in body.columns]
    columns, extra_columns = _split_columns(body, header, find_columns(column_names, header, source_name))
    return Table(columns, extra_columns, lambda row_index: f"row {row_index} (from 0) of {source_name}")


def _read_parquet(path: Path, column_names: Sequence[str]) -> Table:
    try:
        frame = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise ValueError(f"{path.name} is corrupt, or is not a Parquet file. Export it again.") from error
    return _read_frame(frame, column_names, path.name)


def _read_workbook(path: Path, column_names: Sequence[str], sheet: str | int | None) -> Table:
    sheets = _read_sheets(path, sheet)
    sheet_name, header_index = _find_workbook_header(sheets, column_names, path, sheet)
    header = [normalize_text(cell) for cell in sheets[sheet_name].iloc[header_index]]
    body = sheets[sheet_name].iloc[header_index + 1 :]
    source_name = f"sheet {sheet_name!r} of {path.name}"
    columns, extra_columns = _split_columns(body, header, find_columns(column_names, header, source_name))
    first_row_number = header_index + 2  # spreadsheets number rows from 1
    logger.info("Reading %s from row %d", source_name, first_row_number)
    return Table(
        columns, extra_columns, lambda row_index: f"row {first_row_number + row_index} of {source_name}"
    )


def _read_sheets(path: Path, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """Return the cells of the selected sheet, or of every sheet if `sheet` is None."""
    try:
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            all_names = workbook.sheet_names
            selected_names = [name for index, name in enumerate(all_names) if sheet in (None, index, name)]
            if not selected_names:
                raise ValueError(f"{path.name} has no sheet {sheet!r}. Set `sheet` to one of {all_names}.")
            return pd.read_excel(workbook, selected_names, header=None, dtype=object, na_filter=False)
    except (BadZipFile, KeyError, ParseError) as error:
        raise ValueError(f"{path.name} is corrupt, or is not an xlsx workbook. Save it again.") from error


def _find_workbook_header(
    sheets: dict[str, pd.DataFrame], column_names: Sequence[str], path: Path, sheet: str | int | None
) -> tuple[str, int]:
    """Return the sheet name and the index of the first row that contains the most `column_names`."""
    match_counts = {
        name: [
            count_matching_names(column_names, row) for row in cells.head(MAX_HEADER_SEARCH_ROWS).to_numpy()
        ]
        for name, cells in sheets.items()
        if len(cells)
    }
    if not match_counts:
        raise ValueError(f"{path.name} is empty{'' if sheet is None else f' on sheet {sheet!r}'}.")
    matching_sheets = [name for name, counts in match_counts.items() if max(counts) == len(column_names)]
    if len(matching_sheets) > 1:
        raise ValueError(
            f"Sheets {matching_sheets} of {path.name} all have these columns. Select one with `sheet`."
        )
    sheet_name = max(match_counts, key=lambda name: max(match_counts[name]))
    counts = match_counts[sheet_name]
    return sheet_name, counts.index(max(counts))


def _read_delimited(
    path: Path,
    column_names: Sequence[str],
    value_names: Sequence[str],
    encoding: str,
    decimal_separator: str | None,
) -> Table:
    file = DelimitedFile.from_path(path, encoding, column_names)
    names_by_index = find_columns(column_names, file.header, path.name)
    logger.info(
        "Reading %s from line %d with delimiter %r", path.name, file.header_end_line + 1, file.delimiter
    )
    value_indices = [index for index, name in names_by_index.items() if name in value_names]

    # The sample only selects the fastest parser. If it is unrepresentative, the values are read as text.
    sample = file.read_sample()
    categorical_indices = [
        index
        for index in sample
        if index not in value_indices and (index in names_by_index or not sample[index].is_unique)
    ]
    default_separator = "." if file.delimiter == "," else None
    separator = (
        decimal_separator
        or detect_decimal_separator(sample[value_indices].to_numpy().ravel())
        or default_separator
    )
    body = file.read_body(categorical_indices, value_indices if separator else [], separator or ".")
    if value_indices and body.dtypes.iloc[value_indices[0]].kind == "f":
        default_separator = separator  # every value was parsed with it
    columns, extra_columns = _split_columns(body, file.header, names_by_index)
    return Table(
        columns, extra_columns, file.format_row_location, default_separator, has_escaped_formulas=True
    )
