"""Calibration of the predictive scale of each new slice, on a validation split of its own cells."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from bayestc.data.splits import split_dense
from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray

_VALIDATION_FRACTION = 0.15
_MIN_VALIDATION_CELL_COUNT = 20
_PRIOR_CELL_COUNT = 30.0  # the weight of the prior that a scale factor is 1
_MIN_ERROR_QUANTILE = 0.1

# The central interval whose coverage is matched, and the normal score of its upper limit.
_INTERVAL_PROBABILITY = 0.9
_INTERVAL_NORMAL_SCORE = 1.645


def estimate_scale_factors(
    values: Float[np.ndarray, "*shape"],
    axis: int,
    predict_distribution: Callable[[Float[np.ndarray, "*shape"]], PredictiveDistribution],
) -> FloatArray:
    """Return the factor on the predictive scale of each slice along `axis`, or 1 if there are too few cells.

    `predict_distribution` receives `values` with NaN at the validation cells as well as at the missing ones.
    """
    observed_mask = ~np.isnan(values)
    if _VALIDATION_FRACTION * observed_mask.sum() < _MIN_VALIDATION_CELL_COUNT:
        return np.ones(1)
    flat_indices = split_dense(observed_mask, ~observed_mask, _VALIDATION_FRACTION).storage_indices
    training_values = values.copy()
    training_values.flat[flat_indices] = np.nan
    distribution = predict_distribution(training_values).select_cells(flat_indices)
    y_validation = values.ravel()[flat_indices]

    is_uncensored = distribution.compute_censoring(y_validation) == 0
    if is_uncensored.sum() < _MIN_VALIDATION_CELL_COUNT:
        return np.ones(1)
    residuals = distribution.compute_residuals(y_validation)[is_uncensored]
    upper_limit = distribution.residual_map.from_normal_score(_INTERVAL_NORMAL_SCORE)
    lower_limit = distribution.residual_map.from_normal_score(-_INTERVAL_NORMAL_SCORE)
    relative_errors = np.abs(residuals) / np.where(residuals > 0, upper_limit, -lower_limit)

    slice_count = values.shape[axis]
    slice_indices = np.unravel_index(flat_indices[is_uncensored], values.shape)[axis]
    global_factor = _estimate_shrunk_factor(relative_errors)
    slice_factors = [
        _estimate_shrunk_factor(relative_errors[slice_indices == slice_index] / global_factor)
        for slice_index in range(slice_count)
    ]
    # A slice with no validation cell may be widened, but not narrowed.
    min_factors = np.where(np.isin(np.arange(slice_count), slice_indices), 0, 1)
    factors = np.maximum(global_factor * np.array(slice_factors), min_factors)
    return reshape_for_broadcast(factors, axis, values.ndim)


def _estimate_shrunk_factor(relative_errors: Float[np.ndarray, " cell"]) -> float:
    """Return the factor that gives the interval its nominal coverage, shrunk toward 1 on the log scale.

    `relative_errors` is in units of the distance from the prediction to the limit of the interval.
    """
    cell_count = len(relative_errors)
    if cell_count == 0:
        return 1.0
    shrinkage_weight = cell_count / (cell_count + _PRIOR_CELL_COUNT)
    return max(np.quantile(relative_errors, _INTERVAL_PROBABILITY), _MIN_ERROR_QUANTILE) ** shrinkage_weight
