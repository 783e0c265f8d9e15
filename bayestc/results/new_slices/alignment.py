"""Alignment of new slices with the dimensions and labels of the training data, which `template` holds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from bayestc.data.features import align_feature_columns, align_feature_rows
from bayestc.data.input_checks import to_data_array
from bayestc.data.labels import drop_stale_label_text, format_index, format_labels
from bayestc.data.modes import describe_mode, find_axis
from bayestc.data.observations import DenseObservations, Observations
from bayestc.models.new_slices import NewSlices


def align_new_slices(
    template: xr.DataArray,
    new_data: Any,
    mode: int | str | None,
    features: Any,
    feature_names: Mapping[str, Sequence[str]],
) -> tuple[Observations, NewSlices]:
    """Return `new_data` in the dimension and label order of `template`, and a description of its slices."""
    array, axis = _align_dims(template, new_data, mode)
    new_dim = template.dims[axis]
    array = drop_stale_label_text(_align_labels(template, array, new_dim), reference=template)
    observations = DenseObservations.from_array(array)
    infinite_mask = np.isinf(array.values)
    if infinite_mask.any():
        raise ValueError(
            f"In `new_data`, {observations.format_first_cell(infinite_mask)}. Use NaN for a missing cell."
        )

    slice_count = array.shape[axis]
    feature_matrix = None
    if features is not None:
        features = _align_features(features, array, new_dim, feature_names.get(str(new_dim)))
        feature_matrix = _validate_features(features, slice_count)
    positions = _compute_positions(template, array, new_dim, has_features=features is not None)
    return observations, NewSlices(axis, slice_count, positions, feature_matrix)


def _align_dims(template: xr.DataArray, new_data: Any, mode: int | str | None) -> tuple[xr.DataArray, int]:
    """Return a float64 copy of `new_data` with the dimensions of `template`, and the axis that it extends."""
    if not isinstance(new_data, xr.DataArray | xr.Dataset | pd.DataFrame):
        new_data = np.ma.asarray(new_data)
    axis = None if mode is None else find_axis([str(dim) for dim in template.dims], mode)

    if isinstance(new_data, xr.DataArray):
        array = to_data_array(_transpose_to_template(template, new_data))
        absent_axes = [template.get_axis_num(dim) for dim in template.dims if dim not in new_data.dims]
        if axis is None and absent_axes:
            (axis,) = absent_axes
    else:
        if isinstance(new_data, np.ndarray) and new_data.ndim == template.ndim - 1:
            if axis is None:
                axis = _require_unique_axis(template, _find_axes_with_slice_shape(template, new_data.shape))
            new_data = np.ma.expand_dims(new_data, axis)
        values = to_data_array(new_data).values
        if values.ndim != template.ndim:
            raise ValueError(
                f"`new_data` has shape {values.shape}, but the fit has shape {template.shape}. Pass all "
                "dimensions of the fit, or all but one for a single slice."
            )
        array = xr.DataArray(values, dims=template.dims)

    if axis is None:
        axis = _require_unique_axis(template, _find_differing_axes(template, array))
    return array, axis


def _transpose_to_template(template: xr.DataArray, array: xr.DataArray) -> xr.DataArray:
    """Order the dimensions as in `template`, after restoring the one that a single slice lacks."""
    absent_dims = [dim for dim in template.dims if dim not in array.dims]
    if len(absent_dims) > 1 or not set(array.dims) <= set(template.dims):
        raise ValueError(
            f"`new_data` has the dimensions {array.dims}, but the fit has {template.dims}. "
            "Use the same names."
        )
    if absent_dims:
        array = _restore_dim(array, absent_dims[0], template.get_index(absent_dims[0]))
    return array.transpose(*template.dims)


def _restore_dim(array: xr.DataArray, dim: Hashable, training_labels: pd.Index) -> xr.DataArray:
    """Add `dim` with a size of 1, and give its label the type of `training_labels`.

    Selecting one slice in xarray drops the time zone of its label, and converts the levels of a MultiIndex
    to scalar coordinates.
    """
    if isinstance(training_labels, pd.MultiIndex) and dim in array.coords:
        multi_index = pd.MultiIndex.from_tuples([array[dim].item()], names=training_labels.names)
        array = array.drop_vars([dim, *training_labels.names]).expand_dims([dim])
        return array.assign_coords(xr.Coordinates.from_pandas_multiindex(multi_index, dim))
    array = array.expand_dims([dim])
    if (text_name := f"{dim}_label") in array.coords and not array[text_name].dims:
        array = array.assign_coords({text_name: array[text_name].variable.set_dims([dim])})
    labels = array.get_index(dim)
    timezone = getattr(training_labels, "tz", None)
    if timezone and isinstance(labels, pd.DatetimeIndex):
        return array.assign_coords({dim: pd.to_datetime(labels, utc=True).tz_convert(timezone)})
    return array


def _find_axes_with_slice_shape(template: xr.DataArray, slice_shape: tuple[int, ...]) -> list[int]:
    shape = template.shape
    return [axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == slice_shape]


def _find_differing_axes(template: xr.DataArray, array: xr.DataArray) -> list[int]:
    """Return the axes on which `array` has a new label or, if either lacks labels, another size."""

    def is_different(dim: Hashable) -> bool:
        if _are_both_labeled(template, array, dim):
            return not array.get_index(dim).isin(template.get_index(dim)).all()
        return array.sizes[dim] != template.sizes[dim]

    return [axis for axis, dim in enumerate(template.dims) if is_different(dim)]


def _are_both_labeled(template: xr.DataArray, array: xr.DataArray, dim: Hashable) -> bool:
    return dim in template.indexes and dim in array.indexes


def _require_unique_axis(template: xr.DataArray, candidate_axes: Sequence[int]) -> int:
    if len(candidate_axes) == 1:
        return candidate_axes[0]
    if candidate_axes:
        reason = f"it could be any of {[template.dims[axis] for axis in candidate_axes]}"
    else:
        reason = "its labels and shape do not identify one"
    raise ValueError(
        f"Cannot infer which mode of {dict(template.sizes)} `new_data` extends: {reason}. Name it with "
        "`mode=`; every other dimension must match the fit."
    )


def _align_labels(template: xr.DataArray, array: xr.DataArray, new_dim: Hashable) -> xr.DataArray:
    """Reindex every dimension except `new_dim` like `template`. A label that `array` lacks gets NaN."""
    if array.sizes[new_dim] == 0:
        raise ValueError(f"`new_data` has no slice along {new_dim!r}. Pass at least one.")
    values = array.values
    for axis, dim in enumerate(template.dims):
        if dim == new_dim:
            _check_labels_are_new(template, array, dim)
        elif _are_both_labeled(template, array, dim):
            indexer = _compute_label_indexer(template, array, dim, new_dim)
            values = values.take(indexer, axis)
            np.moveaxis(values, axis, 0)[indexer < 0] = np.nan
        elif array.sizes[dim] != template.sizes[dim]:
            raise ValueError(
                f"`new_data` has {array.sizes[dim]} slices along {dim!r}, but the fit has "
                f"{template.sizes[dim]}. Only {new_dim!r} may differ: pad the other dimensions with NaN."
            )

    other_dims = [dim for dim in template.dims if dim != new_dim]
    training_coords = template.coords.to_dataset().drop_dims([new_dim], errors="ignore").coords
    new_coords = array.coords.to_dataset().drop_dims(other_dims, errors="ignore").coords
    aligned = xr.DataArray(
        np.ascontiguousarray(values), dims=template.dims, name=template.name, attrs=template.attrs
    )
    return aligned.assign_coords(training_coords).assign_coords(new_coords)


def _check_labels_are_new(template: xr.DataArray, array: xr.DataArray, dim: Hashable) -> None:
    if not _are_both_labeled(template, array, dim):
        return
    labels = array.get_index(dim)
    duplicate_labels = labels[labels.isin(template.get_index(dim))]
    if len(duplicate_labels):
        raise ValueError(
            f"In `new_data`, {dim}={duplicate_labels[0]} is in the fit already, and `filled()` returns its "
            "imputed values. Use labels that the fit does not have."
        )


def _compute_label_indexer(
    template: xr.DataArray, array: xr.DataArray, dim: Hashable, new_dim: Hashable
) -> Int[np.ndarray, " size"]:
    """Return the index in `array` of each label of `template` along `dim`, or -1 if it is absent."""
    labels = array.get_index(dim)
    training_labels = template.get_index(dim)
    unknown_labels = labels[~labels.isin(training_labels)]
    if len(unknown_labels):
        raise ValueError(
            f"In `new_data`, {dim}={unknown_labels[0]} is not in the fit, and only {new_dim!r} can have new "
            "labels. Drop that label, or refit with it."
        )
    return labels.get_indexer(training_labels)


def _align_features(
    features: Any, array: xr.DataArray, dim: Hashable, expected_names: Sequence[str] | None
) -> Any:
    """Order the rows of labeled `features` like the slices of `array`, and its columns as in the fit."""
    if isinstance(features, xr.DataArray) and features.ndim == 1 and dim not in features.dims:
        features = features.to_pandas()
    if isinstance(features, pd.Series) and array.sizes[dim] == 1:
        is_row = not format_index(features.index).isin(format_labels(array, dim)).any()
        if is_row:  # such as `frame.loc[label]`, which is indexed by the names of the features
            return align_feature_columns(features.to_frame().T, expected_names)
    return align_feature_columns(align_feature_rows(features, array, dim), expected_names)


def _validate_features(features: Any, slice_count: int) -> Float[np.ndarray, "size feature"]:
    """Convert `features` to a matrix. A vector is the row of a single slice, or else a single column."""
    matrix = np.asarray(features, float)
    if matrix.ndim < 2 and slice_count in (1, matrix.size):
        matrix = matrix.reshape(slice_count, -1)
    if matrix.ndim != 2 or len(matrix) != slice_count or not np.isfinite(matrix).all():
        raise ValueError(
            f"`features` has shape {matrix.shape} or contains a value that is not finite. "
            f"Pass {slice_count} row(s) of finite numbers, one for each new slice."
        )
    return matrix


def _compute_positions(
    template: xr.DataArray, array: xr.DataArray, dim: Hashable, has_features: bool
) -> Float[np.ndarray, " size"] | None:
    """Return the positions of the new slices on the scale of the training slices, or None if unknown.

    If the fit has no ordered labels along `dim`, the new slices follow the training slices, unless they have
    features.
    """
    training_count = template.sizes[dim]
    if dim not in template.indexes or describe_mode(template, dim).positions is None:
        return None if has_features else training_count + np.arange(array.sizes[dim], dtype=float)
    if dim not in array.indexes:
        return None

    labels = template.get_index(dim).append(array.get_index(dim))
    positions = describe_mode(xr.DataArray(np.zeros(len(labels)), [("slice", labels)]), "slice").positions
    if positions is None:
        raise ValueError(
            f"Along {dim!r}, the fit has labels like {labels[0]!r}, but `new_data` has labels like "
            f"{labels[-1]!r}. Use labels of the same type."
        )
    return positions[training_count:] - positions[:training_count].min()
