"""Factorization of a label column, and the types that the label parsers share."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Int

from bayestc.tables.formulas import unescape_formula
from bayestc.tables.text import TEXT_DTYPE, normalize_text

BLANK_CODE = -1
# Printable ASCII that neither `normalize_text` nor `unescape_formula` would change.
_NORMALIZED_TEXT_PATTERN = r"[0-9A-Za-z](?:[ -~]*[!-~])?"


@dataclass(frozen=True)
class LabelColumn:
    """A factorized column: its distinct labels, and for each row the index of its label."""

    codes: Int[np.ndarray, " row"]  # BLANK_CODE for a blank cell
    categories: pd.Index  # text, unless the column has a floating-point or temporal type
    is_ordered: bool = False  # whether the order of `categories` is meaningful, as in an ordered categorical

    def select_rows(self, row_indices: Int[np.ndarray, " selected"]) -> LabelColumn:
        """Return the column at `row_indices`, without the categories that become unused."""
        codes = self.codes[row_indices]
        used_mask = np.bincount(codes + 1, minlength=len(self.categories) + 1)[1:] > 0
        code_map = np.append(np.cumsum(used_mask) - 1, BLANK_CODE)  # BLANK_CODE indexes the last element
        return LabelColumn(code_map[codes], self.categories[used_mask], self.is_ordered)

    def format_categories(self) -> pd.Series:
        text = self.categories if self.categories.dtype == TEXT_DTYPE else self.categories.astype(str)
        return pd.Series(text, dtype=TEXT_DTYPE)

    def find_first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


@dataclass(frozen=True)
class LabelFormat:
    """What is known about the date and number formats of a table's labels."""

    date_format: str | None
    decimal_separator: str | None  # specified by the caller
    default_decimal_separator: str | None  # implied by the value columns or by the delimiter


@dataclass(frozen=True)
class ParsedLabels:
    """One interpretation of the categories of a column as numbers or times."""

    values: pd.Index  # null where a label does not match
    format_label: Callable[[Any], str] | None  # formats an inserted time step; None if none may be inserted
    date_format: str = ""

    @property
    def match_count(self) -> int:
        return self.values.notna().sum()

    @property
    def matches_majority(self) -> bool:
        return 2 * self.match_count > len(self.values)


def factorize_labels(column: pd.Series, has_escaped_formulas: bool) -> LabelColumn:
    """Factorize `column`, merging labels that are equal after normalization."""
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
    raw_codes, raw_labels = _factorize_raw_labels(column)
    if raw_labels.dtype == object:
        blank_mask = np.asarray(raw_labels == "")
    else:
        blank_mask = np.zeros(len(raw_labels), bool)

    is_text = isinstance(raw_labels.dtype, pd.StringDtype)
    native_labels = None if is_text else _to_native_dtype(raw_labels[~blank_mask])
    if native_labels is not None:
        merged_codes, categories = pd.factorize(native_labels, sort=True)
    else:
        text = _normalize_labels(raw_labels, has_escaped_formulas)
        blank_mask = np.asarray(text == "", dtype=bool)
        merged_codes, categories = pd.factorize(text[~blank_mask], sort=not is_ordered)

    code_map = np.full(len(raw_labels) + 1, BLANK_CODE, dtype=np.int32)  # the last element maps null cells
    code_map[:-1][~blank_mask] = merged_codes
    return LabelColumn(code_map[raw_codes], categories, is_ordered)


def _factorize_raw_labels(column: pd.Series) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """Like `pandas.factorize`, but reuse the codes of a categorical or dictionary-encoded column."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, column.dtype.categories
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype):
        encoded = pa.table({"labels": column}).unify_dictionaries()["labels"].combine_chunks()
        return encoded.indices.to_numpy(), pd.Index(encoded.dictionary.to_pandas())
    try:
        return pd.factorize(column)
    except TypeError, NotImplementedError:  # lists and other containers are unhashable
        return pd.factorize(column.map(str, na_action="ignore"))


def _normalize_labels(labels: pd.Index, has_escaped_formulas: bool) -> pd.Index:
    if isinstance(labels.dtype, pd.StringDtype) and labels.str.fullmatch(_NORMALIZED_TEXT_PATTERN).all():
        return labels.astype(TEXT_DTYPE)
    text = [normalize_text(label) for label in labels.tolist()]
    if has_escaped_formulas:
        text = [unescape_formula(label) for label in text]
    return pd.Index(text, dtype=TEXT_DTYPE)


def _to_native_dtype(labels: pd.Index) -> pd.Index | None:
    """Return floats or times, which need no parsing, in their own dtype. Return None for other labels."""
    if not isinstance(labels.dtype, np.dtype) or labels.dtype == object:
        labels = pd.Index(labels.tolist(), tupleize_cols=False)
    if labels.inferred_type == "date" and all(type(label) is date for label in labels):
        labels = pd.DatetimeIndex(labels)
    return labels if labels.dtype.kind in "fMm" or isinstance(labels, pd.PeriodIndex) else None
