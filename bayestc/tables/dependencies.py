"""Detection of columns that are a function of one dimension, as a state is of a region."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from bayestc.tables.labels import BLANK_CODE, LabelColumn, factorize_labels
from bayestc.tables.reading import Table

_SCREENING_ROW_COUNT = 2000  # most independent columns are rejected within this many rows
# Labels that occur only once determine every other column trivially, which is no evidence of a dependency.
_MIN_ROWS_PER_LABEL = 1.5


class DependentColumn(NamedTuple):
    """A column whose label is determined by the index along `dim`."""

    name: str
    column: LabelColumn
    dim: str


def find_dependent_dims(label_columns: dict[str, LabelColumn], is_wide: bool) -> list[DependentColumn]:
    """Return the requested dimensions that are a function of another one with at least as many labels."""
    sizes = {name: len(column.categories) for name, column in label_columns.items()}
    independent_dims: list[str] = []
    dependent_columns = []
    for name in sorted(label_columns, key=lambda name: -sizes[name]):
        column = label_columns[name]
        for dim in independent_dims:
            has_enough_rows = is_wide or len(column.codes) >= _MIN_ROWS_PER_LABEL * sizes[dim]
            is_testable = sizes[name] > 1 and has_enough_rows
            if is_testable and _is_function_of(column.codes, label_columns[dim].codes, sizes[dim]):
                dependent_columns.append(DependentColumn(name, column, dim))
                break
        else:
            independent_dims.append(name)
    return dependent_columns


def find_dependent_extra_columns(
    table: Table, indices_by_dim: dict[str, Int[np.ndarray, " row"]], sizes: dict[str, int]
) -> Iterator[DependentColumn]:
    """Yield the non-blank extra columns of `table` that are a function of exactly one dimension."""
    for name in sorted(table.extra_columns):
        dims = list(indices_by_dim)
        for row_count in (_SCREENING_ROW_COUNT, None):
            column = factorize_labels(table.extra_columns[name].iloc[:row_count], table.has_escaped_formulas)
            dims = [
                dim
                for dim in dims
                if _is_function_of(column.codes, indices_by_dim[dim][:row_count], sizes[dim])
            ]
            if not dims:
                break
        if len(dims) == 1 and len(column.categories):
            yield DependentColumn(name, column, dims[0])


def scatter_codes(
    codes: Int[np.ndarray, " row"], indices: Int[np.ndarray, " row"], size: int
) -> Int[np.ndarray, " size"]:
    """Return the code at each index of a dimension, or `BLANK_CODE` at an index that no row has."""
    codes_by_index = np.full(size, BLANK_CODE, dtype=codes.dtype)
    codes_by_index[indices] = codes
    return codes_by_index


def _is_function_of(codes: Int[np.ndarray, " row"], indices: Int[np.ndarray, " row"], size: int) -> bool:
    """Return whether rows with equal `indices` have equal `codes`."""
    return all(
        np.array_equal(scatter_codes(codes[rows], indices[rows], size)[indices[rows]], codes[rows])
        for rows in (slice(_SCREENING_ROW_COUNT), slice(None))
    )
