"""Conversion of the value columns of a table to float64, with NaN for missing values."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
from jaxtyping import Float

from bayestc.tables.errors import CellError, add_source_location
from bayestc.tables.numbers import NA_VALUES, infer_decimal_separator, parse_numbers
from bayestc.tables.reading import Table
from bayestc.tables.text import TEXT_DTYPE


def read_values(
    table: Table, value_names: Sequence[str], decimal_separator: str | None, na_values: Sequence[str | float]
) -> tuple[Float[np.ndarray, "variable row"], str | None]:
    """Return the named columns as numbers, and the decimal separator that they share."""
    columns = [table.columns[name] for name in value_names]
    row_count = len(columns[0])
    if not row_count:
        raise ValueError("The table has a header but no rows.")

    def format_cell_location(flat_index: int) -> str:
        column_index, row_index = divmod(flat_index, row_count)
        return f"{table.format_row_location(row_index)}, column {value_names[column_index]!r}"

    with add_source_location(format_cell_location):
        values, separator = _parse_columns(
            columns, decimal_separator, table.default_decimal_separator, na_values
        )
    if np.isnan(values).all():
        raise ValueError(f"There is no number in {', '.join(map(repr, value_names))}: every cell is missing.")
    return values, separator


def _parse_columns(
    columns: Sequence[pd.Series],
    decimal_separator: str | None,
    default_separator: str | None,
    na_values: Sequence[str | float],
) -> tuple[Float[np.ndarray, "variable row"], str | None]:
    """Parse `columns` together. The index of a `CellError` refers to their concatenation."""
    numeric_parts, text_parts = zip(*map(_split_numbers_and_text, columns), strict=True)
    values = np.stack(numeric_parts)
    separator = decimal_separator or default_separator
    if any(part is not None for part in text_parts):
        null_text = pd.Series(index=range(values.shape[1]), dtype=TEXT_DTYPE)
        text = pd.concat([null_text if part is None else part for part in text_parts], ignore_index=True)
        text = text.str.strip()
        text = text.mask(text.isin([*NA_VALUES, *(str(na_value).strip() for na_value in na_values)]))
        separator = decimal_separator or infer_decimal_separator(text, default_separator)
        np.copyto(values, parse_numbers(text, separator or ".").reshape(values.shape), where=np.isnan(values))

    sentinels = _parse_sentinels(na_values, separator)
    for column_values, column in zip(values, columns, strict=True):
        # A float32 column holds a sentinel such as -999.9 only to single precision.
        is_float32 = column.dtype.kind == "f" and column.dtype.itemsize == np.dtype(np.float32).itemsize
        column_sentinels = sentinels.astype(np.float32) if is_float32 else sentinels
        column_values[np.isin(column_values, column_sentinels)] = np.nan

    infinite_mask = np.isinf(values).ravel()
    if infinite_mask.any():
        raise CellError(
            infinite_mask, pd.Series(values.ravel()), "is not finite. Leave the cell blank if it is missing."
        )
    return values, separator


def _parse_sentinels(
    na_values: Sequence[str | float], decimal_separator: str | None
) -> Float[np.ndarray, " sentinel"]:
    """Return `na_values` as numbers, with NaN for non-numeric ones. They may use a decimal comma."""
    if decimal_separator == ",":
        na_values = [value.replace(",", ".") if isinstance(value, str) else value for value in na_values]
    return pd.to_numeric(pd.Series(na_values, dtype=object), errors="coerce").to_numpy(float)


def _split_numbers_and_text(column: pd.Series) -> tuple[Float[np.ndarray, " row"], pd.Series | None]:
    """Return the cells stored as numbers, and the cells to parse (None if the dtype is numeric)."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), None
    if isinstance(column.dtype, pd.StringDtype):
        return np.full(len(column), np.nan), column.astype(TEXT_DTYPE)
    cells = column.to_numpy(object)
    numeric_mask = np.array([isinstance(cell, Real | Decimal) for cell in cells], dtype=bool)
    numbers = np.where(numeric_mask, cells, np.nan).astype(float)
    return numbers, pd.Series(cells, dtype=object).mask(numeric_mask).astype(TEXT_DTYPE)
