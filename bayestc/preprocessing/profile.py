"""Properties of the data that hold for every model: mixed scales, gross outliers and bounds."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from bayestc.data.observations import Observations
from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.preprocessing.outliers import detect_gross_outliers
from bayestc.preprocessing.scaling import compute_lower_quantile

type Bounds = tuple[float | None, float | None]

# Observed cells that a slice needs to count as non-negative in a tensor that has negative values.
_MIN_NON_NEGATIVE_CELL_COUNT = 50

_MIXED_SCALE_RATIO = 20.0  # between the dispersions of two slices
_MIN_SLICE_CELL_COUNT = 8
_MAX_COMPARED_SLICE_COUNT = 2000
# The median deviation of a slice that mixes two scales can be that of either; a higher quantile is stable.
_DISPERSION_QUANTILE = 0.8
# Among more slices than this, some pair is far apart by chance, so a quantile replaces the maximum ratio.
_MAX_SLICE_COUNT_FOR_MAXIMUM = 50
_RATIO_QUANTILE = 0.98


@dataclass(frozen=True)
class DataProfile:
    """The properties of the data that preprocessing depends on.

    Attributes
    ----------
    mixed_scale_mode
        The mode whose slices are on different scales, such as variables in different units, or None.
    outlier_mask
        True at the gross outliers, which are observed but not fitted. It has the layout of the cells.
    non_negative_mask
        True where the data is non-negative. It broadcasts against the tensor.
    lower, upper
        The bounds on predictions, which may be infinite. They broadcast against the tensor.
    """

    mixed_scale_mode: int | None
    outlier_mask: Bool[np.ndarray, "*cells"]
    non_negative_mask: Bool[np.ndarray, "..."]
    lower: Float[np.ndarray, "..."]
    upper: Float[np.ndarray, "..."]


def profile_data(observations: Observations, bounds: Bounds | None = None) -> DataProfile:
    """Compute the profile. Without `bounds`, non-negative data has the lower bound 0."""
    mixed_scale_mode = detect_mixed_scale_mode(observations)
    non_negative_mask = _find_non_negative_slices(observations, mixed_scale_mode)
    lower = np.where(non_negative_mask, 0, -np.inf)
    upper = np.full(non_negative_mask.shape, np.inf)
    if bounds is not None:
        lower[:], upper[:] = _validate_bounds(observations, bounds)
    outlier_mask = detect_gross_outliers(observations, mixed_scale_mode)
    return DataProfile(mixed_scale_mode, outlier_mask, non_negative_mask, lower, upper)


def detect_mixed_scale_mode(observations: Observations) -> int | None:
    """Return the mode whose slices differ most in dispersion, if the ratio implies different units."""
    ratios = np.array([_compute_scale_ratio(observations, axis) for axis in range(len(observations.shape))])
    return int(np.argmax(ratios)) if ratios.max() > _MIXED_SCALE_RATIO else None


def _compute_scale_ratio(observations: Observations, axis: int) -> float:
    """Return the largest ratio between the dispersions of two slices of `axis`.

    Along an ordered mode only adjacent slices are compared, since a peak in a spectrum is no change of unit.
    """
    slice_indices = np.flatnonzero(observations.observed_counts[axis] >= _MIN_SLICE_CELL_COUNT)
    slice_keys = observations.index.iterate_slices(axis, slice_indices[:_MAX_COMPARED_SLICE_COUNT])
    dispersions = np.array(
        [_compute_dispersion(observations.values[key][observations.observed_mask[key]]) for key in slice_keys]
    )
    log_dispersions = np.log(dispersions[dispersions > 0])
    if len(log_dispersions) < 2:
        return 1.0
    if observations.modes[axis].positions is None:
        log_ratios = np.abs(log_dispersions - log_dispersions[:, None])
    else:
        log_ratios = np.abs(np.diff(log_dispersions))
    if len(log_dispersions) <= _MAX_SLICE_COUNT_FOR_MAXIMUM:
        return np.exp(log_ratios.max())
    return np.exp(np.quantile(log_ratios, _RATIO_QUANTILE))


def _compute_dispersion(values: Float[np.ndarray, " cell"]) -> float:
    """Return a high quantile of the absolute deviations from the median."""
    median = compute_lower_quantile(values, 0.5)
    return compute_lower_quantile(np.abs(values - median), _DISPERSION_QUANTILE)


def _find_non_negative_slices(
    observations: Observations, mixed_scale_mode: int | None
) -> Bool[np.ndarray, "..."]:
    """Return one flag for the tensor, or one per slice of `mixed_scale_mode` if any value is negative."""
    order = len(observations.shape)
    is_non_negative = np.nanmin(observations.values) >= 0
    if is_non_negative or mixed_scale_mode is None:
        return np.full((1,) * order, is_non_negative)
    has_enough_cells = observations.observed_counts[mixed_scale_mode] >= _MIN_NON_NEGATIVE_CELL_COUNT
    minima = observations.index.reduce_groups(np.fmin, observations.values, [mixed_scale_mode], initial=0)
    return reshape_for_broadcast(has_enough_cells, mixed_scale_mode, order) & (minima >= 0)


def _validate_bounds(observations: Observations, bounds: Bounds) -> tuple[float, float]:
    """Check `bounds` against the data, and return them with infinity in place of None."""
    if np.shape(np.array(bounds, object)) != (2,):
        raise ValueError(f"`bounds` is {bounds!r}. Give (lower, upper), with None for an unbounded side.")
    lower = -np.inf if bounds[0] is None else float(bounds[0])
    upper = np.inf if bounds[1] is None else float(bounds[1])
    if not lower < upper:
        raise ValueError(f"`bounds` is {bounds!r}. Give the lower bound first, and below the upper bound.")
    outside_mask = (observations.values < lower) | (observations.values > upper)
    if outside_mask.any():
        raise ValueError(
            f"The data lies outside `bounds` {bounds!r}: {observations.format_first_cell(outside_mask)}. "
            "Widen the bounds, or replace such values with NaN."
        )
    return lower, upper
