"""Assembly of the xarray coordinates of a table."""

import logging
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Int

from bayestc.tables.axes import Axis, convert_to_nanoseconds
from bayestc.tables.dependencies import DependentColumn, scatter_codes
from bayestc.tables.errors import CellError
from bayestc.tables.label_parsing import parse_numeric_labels
from bayestc.tables.labels import LabelColumn, LabelFormat
from bayestc.tables.numbers import match_numbers

logger = logging.getLogger(__name__)

type Coordinates = dict[str, tuple[str, np.ndarray]]  # name -> (dimension, values)


def build_coordinates(
    axes: dict[str, Axis],
    dependent_columns: Iterable[DependentColumn],
    indices_by_dim: dict[str, Int[np.ndarray, " row"]],
    label_format: LabelFormat,
    array_name: str,
) -> Coordinates:
    """Return the coordinates of `axes`, followed by one auxiliary coordinate per dependent column."""
    coords = _build_dimension_coordinates(axes)
    reserved_names = [array_name, *(f"{dim}_label" for dim in axes)]
    for name, column, dim in dependent_columns:
        logger.info("Column %r is a function of %r, and becomes a coordinate on it", name, dim)
        codes = scatter_codes(column.codes, indices_by_dim[dim], axes[dim].size)
        # netCDF interprets a slash as a group separator.
        coordinate_name = make_unique_name(name.replace("/", "_"), [*reserved_names, *coords])
        coords[coordinate_name] = (dim, _build_auxiliary_coordinate(column, codes, label_format))
    return coords


def make_unique_name(name: str, reserved_names: Collection[str]) -> str:
    """Append underscores to `name` until it differs from all `reserved_names`."""
    while name in reserved_names:
        name += "_"
    return name


def _build_dimension_coordinates(axes: dict[str, Axis]) -> Coordinates:
    coords = {dim: (dim, axis.coordinate) for dim, axis in axes.items()}
    for dim, axis in axes.items():
        if f"{dim}_label" in axes:
            raise ValueError(
                f"The name '{dim}_label' is reserved for the labels of {dim!r}. Rename that column."
            )
        if axis.original_text is not None:
            coords[f"{dim}_label"] = (dim, axis.original_text)
    return coords


def _build_auxiliary_coordinate(
    column: LabelColumn, codes: Int[np.ndarray, " size"], label_format: LabelFormat
) -> np.ndarray:
    """Return the labels at `codes`: numbers or times if all categories are, and text otherwise."""
    values = column.categories
    text = column.format_categories()
    if isinstance(values.dtype, pd.StringDtype) and all(match_numbers(text)):
        with suppress(CellError):  # an ambiguous auxiliary column remains text instead of failing the read
            if (numbers := parse_numeric_labels(text, label_format)) is not None:
                values = numbers
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "ifMm":
        return pd.Series(convert_to_nanoseconds(values)).reindex(codes).to_numpy()
    return np.array([*text, ""], dtype=str)[codes]  # BLANK_CODE selects the final empty string
