"""Type inference for labels: times, numbers or unordered text."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from bayestc.data.names import has_time_step_labels, is_identifier_name
from bayestc.tables.dates import parse_numeric_dates
from bayestc.tables.errors import CellError
from bayestc.tables.labels import LabelColumn, LabelFormat, ParsedLabels
from bayestc.tables.numbers import NA_VALUES, infer_decimal_separator, match_numbers, parse_numbers
from bayestc.tables.times import parse_times

_IDENTIFIER_PATTERN = r"[+-]?0[0-9]|[0-9]{16,}$"  # zero-padded, or with more digits than float64 holds
_TOTAL_PATTERN = r"(?i)(?:grand |sub)?totals?:?|sum:?"
_RECENT_YEAR_PATTERN = r"(?:19|20)\d\d"
_MAX_EXACT_INTEGER = 2**53  # in float64


def parse_labels(column_name: str, column: LabelColumn, label_format: LabelFormat) -> ParsedLabels | None:
    """Parse the categories of `column` as times or numbers. Return None if they are unordered text.

    The index of a `CellError` refers to the categories.
    """
    categories = column.categories
    if isinstance(categories, pd.PeriodIndex):
        return ParsedLabels(categories.start_time, lambda start: str(start.to_period(categories.freq)))
    if isinstance(categories, pd.DatetimeIndex) and categories.tz is not None:
        return ParsedLabels(
            categories.tz_convert(None),
            lambda utc_time: str(utc_time.tz_localize("UTC").tz_convert(categories.tz)),
        )
    if categories.dtype.kind in "Mm":
        return ParsedLabels(categories, str)

    text = column.format_categories()
    # An identifier such as 20240131 or 2024-01 is not a date.
    may_be_times = bool(label_format.date_format) or not is_identifier_name(column_name)
    if categories.dtype.kind == "f":
        numbers = categories
    elif not all(match_numbers(text)):
        times = parse_times(text, label_format.date_format) if may_be_times else None
        if times is None:
            _check_non_numeric_labels(text)
        return times
    elif may_be_times and (dates := parse_numeric_dates(column_name, text, label_format.date_format)):
        return dates
    elif (numbers := parse_numeric_labels(text, label_format)) is None:
        return None
    _check_numeric_labels(numbers, text)
    return ParsedLabels(numbers, str if has_time_step_labels(column_name, numbers) else None)


def parse_numeric_labels(text: pd.Series, label_format: LabelFormat) -> pd.Index | None:
    """Parse labels that all match a number pattern. Return None if they are identifiers."""
    if text.str.match(_IDENTIFIER_PATTERN).any():
        return None
    separator = (
        label_format.decimal_separator
        or infer_decimal_separator(text, label_format.default_decimal_separator)
        or "."
    )
    numbers = parse_numbers(text, separator)
    is_integer = (
        not text.str.contains(f"[{separator}eE]").any() and np.abs(numbers).max() < _MAX_EXACT_INTEGER
    )
    return pd.Index(numbers.astype(np.int64) if is_integer else numbers)


def find_labels_by_value(
    column: LabelColumn, label_format: LabelFormat, coordinate: pd.Index
) -> Int[np.ndarray, " category"]:
    """Return the index of each category in a numeric or temporal `coordinate`, or -1 if it is absent."""
    column_name = "date" if coordinate.dtype.kind == "M" else ""  # "date" enables spreadsheet serial dates
    parsed = parse_labels(column_name, column, label_format) if coordinate.dtype.kind in "iufMm" else None
    if parsed is None:
        return np.full(len(column.categories), -1)
    if coordinate.dtype == np.float32 and parsed.values.dtype.kind == "f":
        return coordinate.get_indexer(parsed.values.astype(np.float32))
    return coordinate.get_indexer(parsed.values)


def _check_numeric_labels(numbers: pd.Index, text: pd.Series) -> None:
    """Reject infinite labels, and distinct labels such as 1.1 and 1.10 that are the same fraction."""
    infinite_mask = np.isinf(numbers)
    if infinite_mask.any():
        raise CellError(
            infinite_mask, text, "is not finite. List the column in `as_text` to read it as text."
        )
    duplicate_mask = numbers.duplicated(keep=False) & (numbers % 1 != 0)
    if duplicate_mask.any():
        raise CellError(
            duplicate_mask,
            text,
            "has the same numeric value as another label. Write both alike, or list the column in `as_text`.",
        )


def _check_non_numeric_labels(text: pd.Series) -> None:
    """Reject a total or an NA value that would turn a column of numbers into unordered text.

    Among years, reject any other label.
    """
    numeric_mask = np.fromiter(match_numbers(text), dtype=bool)
    if 2 * numeric_mask.sum() <= len(text) or text[numeric_mask].str.match(_IDENTIFIER_PATTERN).any():
        return
    non_numeric_text = text[~numeric_mask]
    annotation_mask = non_numeric_text.isin(NA_VALUES) | non_numeric_text.str.fullmatch(_TOTAL_PATTERN)
    if annotation_mask.all() or text[numeric_mask].str.fullmatch(_RECENT_YEAR_PATTERN).all():
        raise CellError(
            ~numeric_mask,
            text,
            "is not a number like the other labels. Remove the row, or list the column in `as_text`.",
        )
