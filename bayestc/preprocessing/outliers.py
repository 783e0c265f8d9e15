"""Detect gross outliers: observed values that are too far from all others to be fitted.

A cell is a gross outlier if its magnitude exceeds a reference for all the data by `_OUTLIER_RATIO`, and
exceeds a high quantile of its own slices by the same ratio. The second test keeps a slice whose values
are all large.
"""

from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Bool, Float

from bayestc.data.observations import Observations
from bayestc.linalg.cell_index import CellIndexer, COOIndex, DenseIndex
from bayestc.linalg.tensor import get_other_modes
from bayestc.preprocessing.scaling import compute_lower_quantile

_OUTLIER_RATIO = 12.0
_REFERENCE_QUANTILE = 0.99
_NEW_SLICE_REFERENCE_QUANTILE = 0.9
_MIN_OBSERVED_COUNT = 10  # in a group of cells on one scale; a smaller group has no outliers


def detect_gross_outliers(
    observations: Observations, mixed_scale_mode: int | None
) -> Bool[np.ndarray, "*cells"]:
    """Return a mask of the gross outliers. Each slice of `mixed_scale_mode` has a separate reference."""
    index = observations.observed_index
    values = observations.gather_observed(observations.values)
    deviations = _compute_relative_deviations(values, index, mixed_scale_mode)
    outlier_mask = deviations > _OUTLIER_RATIO
    for mode in range(len(index.shape)):
        slice_indices = np.unique(index.to_multi_index(np.flatnonzero(outlier_mask))[mode])
        outlier_mask = _confirm_within_slices(
            outlier_mask, deviations, index.iterate_slices(mode, slice_indices), _compute_slice_reference
        )
    return observations.scatter_observed(outlier_mask, fill_value=False, dtype=bool)


def detect_new_slice_outliers(
    standardized_values: Float[np.ndarray, "*shape"], axis: int, reference_magnitude: float
) -> Bool[np.ndarray, "*shape"]:
    """Return a mask of the gross outliers in new slices along `axis`.

    `standardized_values` is NaN at the missing cells. `reference_magnitude` is the largest magnitude in
    the fitted data, on the same scale.
    """
    magnitudes = np.abs(standardized_values)
    outlier_mask = magnitudes > _OUTLIER_RATIO * reference_magnitude
    slice_indices = np.flatnonzero(outlier_mask.any(get_other_modes(outlier_mask.ndim, axis)))
    slice_keys = DenseIndex(magnitudes.shape).iterate_slices(axis, slice_indices)
    return _confirm_within_slices(outlier_mask, magnitudes, slice_keys, _compute_new_slice_reference)


def _confirm_within_slices(
    candidate_mask: Bool[np.ndarray, "*cells"],
    magnitudes: Float[np.ndarray, "*cells"],
    slice_keys: Iterable[CellIndexer],
    compute_reference: Callable[[Float[np.ndarray, "..."]], float],
) -> Bool[np.ndarray, "*cells"]:
    """Keep the candidates that exceed the reference magnitude of their own slice by the outlier ratio."""
    outlier_mask = candidate_mask.copy()
    for key in slice_keys:
        outlier_mask[key] &= magnitudes[key] > _OUTLIER_RATIO * compute_reference(magnitudes[key])
    return outlier_mask


def _compute_relative_deviations(
    values: Float[np.ndarray, " cell"], index: COOIndex, mixed_scale_mode: int | None
) -> Float[np.ndarray, " cell"]:
    """Return each cell's absolute deviation from the median of its group, over the group's reference."""
    group_keys: Iterable[CellIndexer]
    if mixed_scale_mode is None:
        group_keys = [slice(None)]
    else:
        group_keys = index.iterate_slices(mixed_scale_mode, np.arange(index.shape[mixed_scale_mode]))
    relative_deviations = np.zeros(len(values))
    for key in group_keys:
        group_values = values[key]
        if np.count_nonzero(~np.isnan(group_values)) >= _MIN_OBSERVED_COUNT:
            deviations = np.abs(group_values - np.nanmedian(group_values))
            relative_deviations[key] = deviations / _compute_reference_deviation(deviations)
    return relative_deviations


def _compute_reference_deviation(deviations: Float[np.ndarray, "..."]) -> float:
    """Return the 99th percentile of the nonzero deviations, which is never the largest of two or more."""
    positive_deviations = deviations[deviations > 0]
    if not len(positive_deviations):
        return np.inf
    return compute_lower_quantile(positive_deviations, _REFERENCE_QUANTILE)


def _compute_slice_reference(deviations: Float[np.ndarray, "..."]) -> float:
    """Return the reference deviation of a slice, or 0 if it has no second deviation to compare with."""
    return _compute_reference_deviation(deviations) if np.count_nonzero(deviations > 0) > 1 else 0.0


def _compute_new_slice_reference(magnitudes: Float[np.ndarray, "..."]) -> float:
    return np.nanquantile(magnitudes, _NEW_SLICE_REFERENCE_QUANTILE, method="lower")
