"""Check the user's data, masks and exposure, and convert them to `Observations`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Shaped

from bayestc.data.labels import drop_stale_label_text
from bayestc.data.modes import infer_ordering
from bayestc.data.observations import DenseObservations, Observations, SparseObservations
from bayestc.data.sparse import MAX_DENSE_CELL_COUNT, SparseTensor, from_sparse_array, is_sparse_array

_NO_OBSERVED_CELL_MESSAGE = (
    "The data has no observed cell. NaN marks a missing cell, and `mask` is true at an observed cell."
)


def validate_observations(
    data: Any, mask: Any = None, exclude: Any = None, exposure: Any = None, time: int | str | None = None
) -> Observations:
    """Check `data`, and apply `mask` (true where observed) and `exclude` (true where no cell exists)."""
    _check_container_type(data)
    _check_dtype_and_order(data)
    if is_sparse_array(data):
        data = from_sparse_array(data)

    observations: Observations
    if isinstance(data, SparseTensor):
        _check_sparse_input(data, mask=mask, exclude=exclude, exposure=exposure)
        observations = SparseObservations.from_sparse(
            replace(data, labels=drop_stale_label_text(data.labels))
        )
    else:
        observations = _build_dense_observations(data, mask, exclude)
    _check_unique_labels(observations.array)
    _check_values(observations)
    if time is not None:
        observations = replace(observations, ordering=infer_ordering(observations.array, time))
    return observations if exposure is None else _attach_exposure(observations, exposure)


def to_data_array(data: Any) -> xr.DataArray:
    """Copy dense data to a C-ordered float64 DataArray, with NaN at any masked entries."""
    raw_array = data.data if isinstance(data, xr.DataArray) else data
    if np.size(raw_array) > MAX_DENSE_CELL_COUNT:
        raise ValueError(
            f"The data has {np.size(raw_array):,} cells, and the limit is {MAX_DENSE_CELL_COUNT:,}. "
            "Complete it in parts, or pass only the observed cells, as a table or a sparse array."
        )
    values = np.ma.filled(np.ma.array(raw_array, dtype=np.float64, copy=True, order="C"), np.nan)
    return data.copy(data=values) if isinstance(data, xr.DataArray) else xr.DataArray(values)


def align_to_data(argument: Any, array: xr.DataArray, parameter_name: str) -> Shaped[np.ndarray, "*shape"]:
    """Broadcast `argument` to the shape of `array`: by label if it has labels, else by NumPy's rules."""
    try:
        if isinstance(argument, xr.DataArray):
            common_labels = {dim: array.get_index(dim) for dim in argument.indexes if dim in array.indexes}
            argument = argument.sel(common_labels).broadcast_like(array).transpose(*array.dims)
        return np.broadcast_to(np.asarray(argument), array.shape)
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"`{parameter_name}` has shape {np.shape(argument)} and cannot be aligned with the data's "
            f"{dict(array.sizes)}. Give it the data's shape and labels."
        ) from error


def to_boolean_mask(argument: Any, array: xr.DataArray, parameter_name: str) -> Bool[np.ndarray, "*shape"]:
    """Align `argument` with `array`, and check that it holds only Booleans, or only 0 and 1."""
    mask = align_to_data(argument, array, parameter_name)
    if np.ma.is_masked(argument) or (mask.dtype != bool and not np.isin(mask, (0, 1)).all()):
        raise ValueError(
            f"`{parameter_name}` must contain only true and false, but has NaN, masked or other entries. "
            "Pass a Boolean array."
        )
    return mask.astype(bool)


def _check_container_type(data: Any) -> None:
    if isinstance(data, xr.Dataset):
        raise TypeError("The data is a Dataset. Pass one of its variables, or `data.to_dataarray()`.")
    if isinstance(data, pd.DataFrame):
        raise TypeError(
            "The data is a DataFrame. Pass `bayestc.from_table(frame, dims=[...], value=...)`, "
            "or `xarray.DataArray(frame)` if it is a matrix."
        )
    if isinstance(data, str | os.PathLike):
        raise TypeError("The data is a path. Pass `bayestc.from_table(path, dims=[...], value=...)`.")


def _check_dtype_and_order(data: Any) -> None:
    array = data.labels if isinstance(data, SparseTensor) else data
    if isinstance(array, xr.DataArray):
        array = array.data
    if not hasattr(array, "dtype"):
        array = np.asarray(array)
    if np.dtype(array.dtype).kind not in "biuf":
        raise TypeError(
            f"The data must be real numbers, but its dtype is {array.dtype}. "
            "Convert it with `.astype(float)`, with NaN at the missing cells."
        )
    if array.ndim < 2:
        raise ValueError(
            f"The data has {array.ndim} dimension(s), and needs at least two. "
            "Reshape a series into a matrix, such as day x hour."
        )


def _check_sparse_input(tensor: SparseTensor, *, mask: Any, exclude: Any, exposure: Any) -> None:
    if mask is not None or exclude is not None or exposure is not None:
        raise ValueError(
            "Sparse data takes no `mask`, `exclude` or `exposure`. Remove the unused cells from the data, "
            "or convert it with `to_dense()`."
        )
    if not len(tensor.cells):
        raise ValueError(_NO_OBSERVED_CELL_MESSAGE)


def _build_dense_observations(data: Any, mask: Any, exclude: Any) -> DenseObservations:
    array = drop_stale_label_text(to_data_array(data))
    excluded_mask = None
    if exclude is not None:
        excluded_mask = to_boolean_mask(exclude, array, "exclude")
        array.values[excluded_mask] = np.nan
    if mask is not None:
        array.values[~to_boolean_mask(mask, array, "mask")] = np.nan
    return DenseObservations.from_array(array, excluded_mask)


def _check_unique_labels(array: xr.DataArray) -> None:
    if len(set(array.dims)) < array.ndim:
        raise ValueError(f"The dimensions {array.dims} repeat a name. Give each dimension a unique name.")
    for dim in array.dims:
        labels = array.get_index(dim)
        if labels.has_duplicates:
            raise ValueError(
                f"Dimension {dim!r} has the duplicate label {labels[labels.duplicated()].tolist()[0]!r}. "
                f"Make its labels unique, or combine the duplicates with `data.groupby({dim!r}).mean()`."
            )


def _check_values(observations: Observations) -> None:
    infinite_mask = np.isinf(observations.values)
    if infinite_mask.any():
        raise ValueError(
            f"The data contains {infinite_mask.sum()} infinite value(s): "
            f"{observations.format_first_cell(infinite_mask)}. "
            "Replace them with NaN to treat them as missing."
        )
    if not observations.observed_mask.any():
        raise ValueError(_NO_OBSERVED_CELL_MESSAGE)


def _attach_exposure(observations: Observations, argument: Any) -> Observations:
    """Check and attach the exposure. A missing cell without one is imputed at the median exposure."""
    exposure = align_to_data(argument, observations.array, "exposure").astype(float)
    positive_mask = np.isfinite(exposure) & (exposure > 0)
    invalid_mask = (observations.observed_mask & ~positive_mask) | (exposure < 0)
    if invalid_mask.any():
        raise ValueError(
            f"`exposure` is {exposure[invalid_mask][0]:g} where "
            f"{observations.format_first_cell(invalid_mask)}. "
            "Give a positive exposure for every observed cell, or mark the cell as missing."
        )
    median_exposure = np.median(exposure[observations.observed_mask])
    return replace(observations, exposure=np.where(positive_mask, exposure, median_exposure))
