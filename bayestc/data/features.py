"""Alignment of labeled features with the slices of a mode."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from bayestc.data.labels import format_index, format_labels


def align_feature_rows(features: Any, array: xr.DataArray, dim: Hashable) -> Any:
    """Return the row of `features` for each slice of `array` along `dim`.

    A DataFrame, Series or DataArray gives a DataFrame, which is aligned by label if both sides have labels,
    and may then have additional rows. Any other type is positional, and is returned unchanged.
    """
    frame = _to_frame(features, dim)
    if frame is None:
        return features
    if dim not in array.indexes or _is_positional(frame.index, array.get_index(dim)):
        return frame
    if frame.index.has_duplicates:
        raise ValueError(
            f"`features` for mode {dim!r} has several rows with the label "
            f"{format_index(frame.index[frame.index.duplicated()])[0]!r}. Keep one row for each label."
        )
    return frame.iloc[_find_row_indices(frame.index, array, dim)]


def get_feature_names(features: Any) -> list[str] | None:
    """Return the column names of a DataFrame, or None if `features` has no distinct column names."""
    if not isinstance(features, pd.DataFrame) or isinstance(features.columns, pd.RangeIndex):
        return None
    names = format_index(features.columns)
    return None if names.has_duplicates else names.tolist()


def align_feature_columns(features: Any, expected_names: Sequence[str] | None) -> Any:
    """Return the columns `expected_names` of `features`, or all of `features` if either side lacks names."""
    names = get_feature_names(features)
    if names is None or expected_names is None:
        return features
    if absent_names := [name for name in expected_names if name not in names]:
        raise ValueError(
            f"`features` has the columns {names}, but the fit also had {absent_names[0]!r}. Pass the columns "
            f"{list(expected_names)}."
        )
    return features.iloc[:, [names.index(name) for name in expected_names]]


def _to_frame(features: Any, dim: Hashable) -> pd.DataFrame | None:
    if isinstance(features, xr.DataArray) and features.ndim in (1, 2):
        features = features.transpose(dim, ..., missing_dims="ignore")
        row_labels = features.indexes.get(features.dims[0])
        column_labels = features.indexes.get(features.dims[-1]) if features.ndim == 2 else None
        return pd.DataFrame(features.values, row_labels, column_labels)
    if isinstance(features, pd.Series):
        return pd.DataFrame(features.to_numpy(), features.index)
    return features if isinstance(features, pd.DataFrame) else None


def _is_positional(row_labels: pd.Index, slice_labels: pd.Index) -> bool:
    """Return whether `row_labels` are the row numbers that pandas assigns, and not labels of the slices."""
    if not isinstance(row_labels, pd.RangeIndex) or row_labels.name is not None:
        return False
    if not pd.api.types.is_any_real_numeric_dtype(slice_labels):
        return True
    is_default = row_labels.start == 0 and row_labels.step == 1
    return is_default and set(row_labels) != set(slice_labels)


def _find_row_indices(row_labels: pd.Index, array: xr.DataArray, dim: Hashable) -> Int[np.ndarray, " size"]:
    """Match the labels by value, or else as text, since a table may have had its labels parsed."""
    label_text = format_labels(array, dim)
    row_indices = row_labels.to_flat_index().get_indexer(array.get_index(dim).to_flat_index())
    row_text = format_index(row_labels)
    if (row_indices < 0).any() and row_text.is_unique:
        row_indices = np.where(row_indices < 0, row_text.get_indexer(label_text), row_indices)
    if (row_indices < 0).any():
        raise ValueError(
            f"`features` for mode {dim!r} has no row with the label {label_text[np.argmin(row_indices)]!r}; "
            f"its first labels are {row_text[:3].tolist()}. Index it by the labels of {dim!r}, or pass a "
            "NumPy array to match the rows by position."
        )
    return row_indices
