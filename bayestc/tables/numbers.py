"""Parsing of numbers with either decimal separator and with optional digit grouping."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Float

from bayestc.tables.errors import CellError
from bayestc.tables.text import TEXT_DTYPE

# A single dash is not an NA value, because it means zero in accounting.
_NA_TOKENS = ("", ".", "..", "...", "NA", "N/A", "N.A.", "NaN", "<NA>", "NULL", "None")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
NA_VALUES = frozenset(
    variant for token in _NA_TOKENS + _SPREADSHEET_ERRORS for variant in (token, token.lower())
)
_SAMPLE_CELL_COUNT = 100  # nearly always enough to determine the decimal separator


def _compile_number_pattern(decimal_separator: str, group_separator: str) -> re.Pattern[str]:
    point = re.escape(decimal_separator)
    group = f"[{group_separator} '\u2019]"
    # Groups of two digits may precede those of three, as in the Indian 12,34,567.
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    return re.compile(rf"[+-]?(?:{integer}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?")


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}


def _normalize_digits(cell: str) -> str:
    """Replace full-width digits, thin spaces and the Unicode minus sign with their ASCII equivalents."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")


def _list_valid_separators(cell: str) -> list[str]:
    """Return the decimal separators with which `cell` is a valid number."""
    digits = _normalize_digits(cell)
    return [separator for separator, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(digits)]


def match_numbers(text: pd.Series) -> Iterator[bool]:
    """Yield whether each cell is a number with either separator. Lazy, so that `all` can stop early."""
    return (bool(_list_valid_separators(cell)) for cell in text.array)


def detect_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return the decimal separator of the first cell that is a number with exactly one separator."""
    for cell in cells:
        separators = _list_valid_separators(cell)
        if len(separators) == 1:
            return separators[0]
    return None


def infer_decimal_separator(text: pd.Series, default: str | None) -> str | None:
    """Return the decimal separator that any cell determines, or else `default`.

    Raise a `CellError` if a cell such as 1,234 or 1.234 remains ambiguous and does not contain `default`.
    """
    if separator := detect_decimal_separator(text.iloc[:_SAMPLE_CELL_COUNT].dropna().tolist()):
        return separator
    punctuated_cells = text[text.str.contains("[.,]", na=False)].unique().tolist()
    if separator := detect_decimal_separator(punctuated_cells):
        return separator
    ambiguous_cells = [
        cell
        for cell in punctuated_cells
        if _list_valid_separators(cell) and not (default and default in cell)
    ]
    if ambiguous_cells:
        raise CellError(
            text.isin(ambiguous_cells),
            text,
            "is ambiguous: it may contain a decimal separator or a thousands separator. "
            "Pass decimal='.' or decimal=','.",
        )
    return default


def parse_numbers(text: pd.Series, decimal_separator: str) -> Float[np.ndarray, " cell"]:
    """Return the number in each cell, or NaN for a null cell."""
    with suppress(
        pa.ArrowInvalid
    ):  # ungrouped numbers need no pattern matching, which is several times slower
        return _cast_to_float(text, decimal_separator)
    digits = text.map(_normalize_digits, na_action="ignore").astype(TEXT_DTYPE)
    invalid_mask = ~digits.str.fullmatch(_NUMBER_PATTERNS[decimal_separator].pattern, na=True).to_numpy(bool)
    if invalid_mask.any():
        raise CellError(
            invalid_mask,
            text,
            f"is not a number with the decimal separator {decimal_separator!r}. Correct it, or list it in "
            "`missing` if it denotes a missing value.",
        )
    ungrouped_digits = digits.str.replace(f"[^0-9eE+{decimal_separator}-]", "", regex=True)
    return _cast_to_float(ungrouped_digits, decimal_separator)


def _cast_to_float(text: pd.Series, decimal_separator: str) -> Float[np.ndarray, " cell"]:
    if decimal_separator != ".":
        # A point becomes a space so that the cast fails: with a decimal comma, 1.234 means 1234.
        text = text.str.replace(".", " ").str.replace(",", ".")
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
