"""Converts the indices, labels and selections that a user passes to flat indices.

A dimension may have two sets of labels: the original text of a table, and the values that were parsed from
it, such as timestamps. A label is looked up in the text first.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Int

from bayestc.data.input_checks import to_boolean_mask
from bayestc.data.labels import get_labels
from bayestc.data.sparse import MAX_DENSE_CELL_COUNT, make_densify_error
from bayestc.linalg.cell_index import IndexArray

type LabelIndices = Int[np.ndarray, " label"]  # -1 for a label that is not found

_MAX_REPORTED_LABEL_COUNT = 5


class CellGroups(NamedTuple):
    group_ids: IndexArray
    labels: pd.DataFrame  # one row per group, in the order of the data


class _Coordinate(NamedTuple):
    """A dimension, or a coordinate along one dimension."""

    name: Hashable
    dim: Hashable
    text_labels: pd.Index  # equal to `values` if no text is recorded
    values: pd.Index


def find_cells(template: xr.DataArray, index: Any) -> IndexArray:
    """Return the flat indices of an (n, order) integer array, or of one column of labels per dimension."""
    if isinstance(index, pd.DataFrame | Mapping):
        multi_index = _convert_label_columns(template, index)
    else:
        multi_index = _convert_integer_index(template, index)
    return np.ravel_multi_index(multi_index, template.shape)


def select_region(template: xr.DataArray, where: Any) -> IndexArray:
    """Return the flat indices of the cells that `where` selects, in ascending order.

    `where` is a Boolean array, or maps dimensions and coordinates to a label, a list or a slice.
    """
    if not isinstance(where, Mapping):
        if np.ndim(where) == 0:
            raise ValueError(
                f"`where` is {where!r}. Name its dimension, as in {{{template.dims[0]!r}: {where!r}}}."
            )
        if template.size > MAX_DENSE_CELL_COUNT:
            raise make_densify_error(template.shape, "Pass `where` as a mapping from dimensions to labels.")
        return np.flatnonzero(to_boolean_mask(where, template, "where"))

    slice_masks = {dim: np.ones(size, bool) for dim, size in template.sizes.items()}
    for name, selector in where.items():
        coordinate = _get_coordinate(template, name)
        slice_masks[coordinate.dim] &= _select_slices(coordinate, selector)
    cell_count = prod(int(mask.sum()) for mask in slice_masks.values())
    if cell_count > MAX_DENSE_CELL_COUNT:
        raise ValueError(
            f"The region has {cell_count:,} cells, and the limit is {MAX_DENSE_CELL_COUNT:,}. Narrow `where`."
        )
    return np.ravel_multi_index(np.ix_(*slice_masks.values()), template.shape).ravel()


def group_cells(template: xr.DataArray, flat_indices: IndexArray, names: Sequence[Hashable]) -> CellGroups:
    """Group the cells by their labels along the dimensions or coordinates in `names`."""
    multi_index = np.unravel_index(flat_indices, template.shape)
    cell_codes = []
    unique_labels = []
    for name in names:
        coordinate = _get_coordinate(template, name)
        slice_codes, labels = pd.factorize(coordinate.text_labels, use_na_sentinel=False)
        cell_codes.append(slice_codes[multi_index[template.get_axis_num(coordinate.dim)]])
        unique_labels.append(labels)

    label_counts = [len(labels) for labels in unique_labels]
    group_keys, group_ids = np.unique(np.ravel_multi_index(cell_codes, label_counts), return_inverse=True)
    group_codes = np.unravel_index(group_keys, label_counts)
    columns = {
        name: labels[codes] for name, labels, codes in zip(names, unique_labels, group_codes, strict=True)
    }
    return CellGroups(group_ids, pd.DataFrame(columns))


def list_coordinate_names(template: xr.DataArray) -> list[Hashable]:
    """Return the names by which slices can be selected: the dimensions, then the 1-D coordinates."""
    coordinate_names = [
        name for name in template.coords if name not in template.dims and template[name].ndim == 1
    ]
    return [*template.dims, *coordinate_names]


def match_labels(
    text_indices: LabelIndices,
    find_by_value: Callable[[], LabelIndices],
    make_error: Callable[[int], Exception],
) -> LabelIndices:
    """Return `text_indices` if every label matches by text, and otherwise the result of `find_by_value`.

    If neither matches every label, raise `make_error` of the index of one offending label.
    """
    text_mismatch_mask = text_indices < 0
    if not text_mismatch_mask.any():
        return text_indices
    value_indices = find_by_value()
    value_mismatch_mask = value_indices < 0
    if not value_mismatch_mask.any():
        return value_indices
    # Prefer a label that matches in neither way. If there is none, the labels mix text and values.
    unknown_mask = text_mismatch_mask & value_mismatch_mask
    reported_mask = unknown_mask if unknown_mask.any() else text_mismatch_mask | value_mismatch_mask
    raise make_error(int(np.argmax(reported_mask)))


def _convert_label_columns(template: xr.DataArray, columns: pd.DataFrame | Mapping) -> list[IndexArray]:
    for dim in template.dims:
        if dim not in columns:
            raise ValueError(
                f"The cells in `index` lack the column {dim!r}. Pass one for each of {list(template.dims)}."
            )
    multi_index = [_find_label_indices(_get_coordinate(template, dim), columns[dim]) for dim in template.dims]
    # A column of one label is broadcast.
    lengths = {len(indices) for indices in multi_index} - {1}
    if len(lengths) > 1:
        raise ValueError(
            f"The columns of `index` have lengths {sorted(lengths)}. Pass one label per cell in every column."
        )
    return multi_index


def _convert_integer_index(template: xr.DataArray, index: Any) -> list[IndexArray]:
    rows = np.atleast_2d(index)
    if rows.ndim != 2 or rows.shape[1] != template.ndim or rows.dtype.kind not in "iu":
        raise ValueError(
            f"`index` has shape {np.shape(index)} and dtype {rows.dtype}. Pass integer positions of shape "
            f"(n, {template.ndim}), or a DataFrame of labels."
        )
    for (dim, size), indices in zip(template.sizes.items(), rows.T, strict=True):
        invalid_indices = indices[(indices < 0) | (indices >= size)]
        if len(invalid_indices):
            raise ValueError(
                f"Position {invalid_indices[0]} is outside dimension {dim!r} of size {size}. The positions "
                "in `index` start at 0."
            )
    return list(rows.T)


def _get_coordinate(template: xr.DataArray, name: Hashable) -> _Coordinate:
    valid_names = list_coordinate_names(template)
    if name not in valid_names:
        raise ValueError(f"Unknown dimension or coordinate {name!r}. Use one of {valid_names}.")
    if name in template.dims:
        return _Coordinate(name, name, get_labels(template, name), template.get_index(name))
    values = pd.Index(template[name].values)
    return _Coordinate(name, template[name].dims[0], values, values)


def _find_label_indices(coordinate: _Coordinate, labels: Any) -> LabelIndices:
    requested_labels = pd.Index(labels if pd.api.types.is_list_like(labels) else [labels])
    return match_labels(
        coordinate.text_labels.get_indexer(requested_labels),
        find_by_value=lambda: coordinate.values.get_indexer(requested_labels),
        make_error=lambda label_index: _make_unknown_label_error(coordinate, requested_labels[label_index]),
    )


def _select_slices(coordinate: _Coordinate, selector: Any) -> Bool[np.ndarray, " size"]:
    """Return the mask of a label, a list or a slice. A partial label, such as a month, may match many."""
    mask = np.zeros(len(coordinate.values), bool)
    if isinstance(selector, slice):
        mask[_find_label_range(coordinate, selector)] = True
        return mask

    is_multi_index_label = isinstance(selector, tuple) and coordinate.values.nlevels > 1
    is_list = pd.api.types.is_list_like(selector) and not is_multi_index_label
    for label in selector if is_list else [selector]:
        if label in coordinate.text_labels:
            mask[coordinate.text_labels.get_loc(label)] = True
        elif label in coordinate.values:
            mask[coordinate.values.get_loc(label)] = True
        else:
            raise _make_unknown_label_error(coordinate, label)
    return mask


def _find_label_range(coordinate: _Coordinate, label_slice: slice) -> slice:
    endpoints = [label for label in (label_slice.start, label_slice.stop) if label is not None]
    is_text = all(label in coordinate.text_labels for label in endpoints)
    labels = coordinate.text_labels if is_text else coordinate.values
    try:
        return labels.slice_indexer(label_slice.start, label_slice.stop, label_slice.step)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{coordinate.name!r} has no range from {label_slice.start!r} to {label_slice.stop!r}. Pass a "
            f"list of labels. Its first labels are {_list_first_labels(coordinate)}."
        ) from error


def _make_unknown_label_error(coordinate: _Coordinate, label: Any) -> ValueError:
    return ValueError(
        f"{coordinate.name!r} has no label {label!r}. Its first labels are {_list_first_labels(coordinate)}."
    )


def _list_first_labels(coordinate: _Coordinate) -> list[str]:
    return coordinate.text_labels.to_flat_index().unique()[:_MAX_REPORTED_LABEL_COUNT].astype(str).tolist()
