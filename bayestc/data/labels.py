"""The labels of dimensions and cells, as results and messages show them."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int, Shaped

# The key, in the encoding of a text coordinate, of the value that each text denotes. xarray retains the
# encoding when it selects or reindexes, and neither compares it nor writes it to a file.
_VALUES_BY_TEXT_KEY = "bayestc_values_by_text"


def get_labels(array: xr.DataArray | xr.Dataset, dim: Hashable) -> pd.Index:
    """Return the labels of `dim`, in their original text where the table reader has recorded it."""
    text = _get_label_text(array, dim)
    return array.get_index(dim) if text is None else text


def record_label_text(array: xr.DataArray) -> None:
    """Record in place which label each text denotes, so that `drop_stale_label_text` detects relabeling."""
    for dim in array.dims:
        if (text := _get_label_text(array, dim)) is not None:
            values_by_text = pd.Series(array.get_index(dim).to_flat_index(), index=text)
            coordinate = array.coords[f"{dim}_label"].variable
            coordinate.encoding = {**coordinate.encoding, _VALUES_BY_TEXT_KEY: values_by_text}


def drop_stale_label_text(array: xr.DataArray, reference: xr.DataArray | None = None) -> xr.DataArray:
    """Drop each ``<dim>_label`` that contradicts the text recorded in `array` or in `reference`."""
    for dim in array.dims:
        name = f"{dim}_label"
        if name not in array.coords:
            continue
        sources = [source for source in (array, reference) if source is not None and name in source.coords]
        records = [source.coords[name].encoding.get(_VALUES_BY_TEXT_KEY) for source in sources]
        if not all(_matches_record(array, dim, record) for record in records if record is not None):
            array = array.drop_vars(name)
    return array


def _get_label_text(array: xr.DataArray | xr.Dataset, dim: Hashable) -> pd.Index | None:
    """Return the coordinate ``<dim>_label`` if it has a distinct label for every slice, and else None."""
    name = f"{dim}_label"
    if name not in array.coords or array.coords[name].dims != (dim,):
        return None
    text = pd.Index(array.coords[name].values)
    return None if text.hasnans or text.has_duplicates else text


def _matches_record(array: xr.DataArray, dim: Hashable, values_by_text: pd.Series) -> bool:
    text = _get_label_text(array, dim)
    if text is None:
        return False
    is_recorded = text.isin(values_by_text.index)
    recorded_labels = pd.Index(values_by_text.loc[text[is_recorded]])
    return not is_recorded.any() or array.get_index(dim).to_flat_index()[is_recorded].equals(recorded_labels)


def format_labels(array: xr.DataArray, name: Hashable) -> pd.Index:
    """Format the labels of the dimension or coordinate `name` as strings."""
    return format_index(get_labels(array, name) if name in array.dims else pd.Index(array[name].values))


def format_index(labels: pd.Index) -> pd.Index:
    if isinstance(labels, pd.DatetimeIndex):
        # Unlike `str`, this omits the time of day if every label is at midnight.
        return labels.astype(str)
    return pd.Index(map(str, labels))


def format_cell(array: xr.DataArray, multi_index: Sequence[int | np.integer]) -> str:
    """Format the labels of one cell, as in ``site=a, day=3``."""
    return ", ".join(
        f"{dim}={get_labels(array, dim)[index]}" for dim, index in zip(array.dims, multi_index, strict=True)
    )


def format_cells(array: xr.DataArray, flat_indices: Int[np.ndarray, " cell"]) -> Shaped[np.ndarray, " cell"]:
    """Format the labels of several cells. Duplicates are numbered, because ArviZ requires unique labels."""
    multi_indices = zip(*np.unravel_index(flat_indices, array.shape), strict=True)
    names = pd.Series([format_cell(array, multi_index) for multi_index in multi_indices])
    occurrence = names.groupby(names).cumcount()
    return names.where(occurrence == 0, names + " #" + occurrence.astype(str)).to_numpy(object)
