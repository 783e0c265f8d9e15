"""Construction of the coordinate of one dimension from its labels."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from bayestc.tables.errors import add_source_location
from bayestc.tables.label_parsing import parse_labels
from bayestc.tables.labels import LabelColumn, LabelFormat
from bayestc.tables.text import TEXT_DTYPE, normalize_text
from bayestc.tables.timestamps import find_missing_timestamps

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Axis:
    """The sorted coordinate of a dimension, and the mapping to it from the codes of a `LabelColumn`."""

    coordinate: np.ndarray  # numbers, datetime64, timedelta64 or strings
    original_text: np.ndarray | None  # the labels as written; None if `coordinate` prints identically
    indices_by_code: Int[np.ndarray, " category"]

    @property
    def size(self) -> int:
        return len(self.coordinate)

    @property
    def is_text(self) -> bool:
        return self.coordinate.dtype.kind == "U"


def build_text_axis(column: LabelColumn) -> Axis:
    """Return an axis of strings in natural order (S2 before S10), unless `column` is already ordered."""
    labels = column.format_categories().tolist()
    order = np.arange(len(labels))
    if not column.is_ordered:
        order = np.array(sorted(order, key=lambda code: _compute_natural_sort_key(labels[code])))
    return Axis(np.array(labels, dtype=str)[order], original_text=None, indices_by_code=np.argsort(order))


def build_axis(
    column_name: str, column: LabelColumn, label_format: LabelFormat, fill_missing_timestamps: bool
) -> Axis:
    """Return a numeric or temporal axis if the labels parse as such, and a text axis otherwise.

    The index of a `CellError` refers to the categories of `column`.
    """
    parsed = parse_labels(column_name, column, label_format)
    if parsed is None:
        return build_text_axis(column)
    if column_name and parsed.date_format:
        logger.info("Parsed the labels of %r with the date format %r", column_name, parsed.date_format)
    values = convert_to_nanoseconds(parsed.values)

    # If several labels parse to the same value, the first in sorted order represents them.
    text_by_value = pd.Series(column.format_categories().array, index=values)[
        ~values.duplicated()
    ].sort_index()
    printed_values = text_by_value.index.astype(str).astype(TEXT_DTYPE)
    prints_as_written = bool((text_by_value.array == printed_values.array).all())

    if fill_missing_timestamps and parsed.format_label:
        missing_timestamps = find_missing_timestamps(text_by_value.index)
        if len(missing_timestamps):
            logger.info("Inserting %d missing time step(s) into %r", len(missing_timestamps), column_name)
            inserted_labels = [parsed.format_label(timestamp) for timestamp in missing_timestamps]
            inserted_text = pd.Series(inserted_labels, index=missing_timestamps, dtype=TEXT_DTYPE)
            text_by_value = pd.concat([text_by_value, inserted_text]).sort_index()

    return Axis(
        coordinate=text_by_value.index.to_numpy(),
        original_text=None if prints_as_written else np.array(text_by_value.tolist(), dtype=str),
        indices_by_code=text_by_value.index.get_indexer(values),
    )


def build_variable_axis(value_names: Sequence[str], label_format: LabelFormat, as_text: bool) -> Axis:
    """Return the axis of the value columns: sorted if their names are times or numbers, else as listed."""
    categories = pd.Index(map(normalize_text, value_names), dtype=TEXT_DTYPE)
    column = LabelColumn(np.arange(len(value_names)), categories, is_ordered=True)
    if as_text:
        return build_text_axis(column)
    with add_source_location(lambda _: "the names of the value columns (dimension 'variable')"):
        axis = build_axis("", column, label_format, fill_missing_timestamps=False)
    has_distinct_values = axis.size == len(value_names)
    return axis if has_distinct_values else build_text_axis(column)


def convert_to_nanoseconds(values: pd.Index) -> pd.Index:
    """Convert times to the unit in which xarray reads them from netCDF, if their range allows it."""
    if values.dtype.kind in "Mm":
        with suppress(pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
            return values.as_unit("ns")
    return values


def _compute_natural_sort_key(label: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]{1,30})", label.casefold())  # odd positions hold the runs of digits
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], label
