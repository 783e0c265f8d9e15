"""The continuous features of a cell on which the calibrated scale may depend."""

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import uniform_filter

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray

_WINDOW_SIZE = 5
_MIN_WINDOWED_MODE_SIZE = 10
_WINDOW_PRIOR_COUNT = 0.5  # pseudo-cells with the mean residual


def compute_marginal_features(distribution: PredictiveDistribution) -> list[FloatArray]:
    """Return the median, and the predictive scale both in standardized units and in the data's unit."""
    inverse_transform = distribution.transformer.inverse_transform
    median = inverse_transform(distribution.location)
    data_unit_scale = inverse_transform(distribution.location + distribution.predictive_scale) - median
    return [median, distribution.predictive_scale, data_unit_scale]


def compute_neighborhood_features(
    distribution: PredictiveDistribution, observations: Observations, fitted_values: CellValues
) -> list[FloatArray]:
    """Return the mean absolute in-sample residual along each fibre of a cell, and in a window around it.

    Every array broadcasts against the tensor. Sparse data has too few neighbors, and so no such features.
    """
    if observations.is_sparse:
        return []
    transformer = distribution.transformer.broadcast_to_cells(observations.observed_index)
    errors = np.abs(
        transformer.transform(fitted_values) - observations.gather_observed(distribution.location)
    )
    noise_sd = observations.gather_observed(distribution.noise_sd)
    residuals = observations.scatter_observed(np.nan_to_num(errors / noise_sd), fill_value=0)
    indicator = observations.scatter_observed(~np.isnan(fitted_values), fill_value=0)
    # Normalize by the overall mean, which may change between fitting the calibration and applying it.
    residuals /= max(residuals.sum() / indicator.sum(), 1e-30)

    features = [
        (residuals.sum(axis, keepdims=True) + 1) / (indicator.sum(axis, keepdims=True) + 1)
        for axis in range(residuals.ndim)
    ]
    window_shape = [
        _WINDOW_SIZE if mode.positions is not None and mode.size >= _MIN_WINDOWED_MODE_SIZE else 1
        for mode in observations.modes
    ]
    prior = _WINDOW_PRIOR_COUNT / np.prod(window_shape)
    features.append(
        (uniform_filter(residuals, window_shape) + prior) / (uniform_filter(indicator, window_shape) + prior)
    )
    return features


def assign_bins(edges: Float[np.ndarray, " edge"], feature: FloatArray) -> Int[np.ndarray, "..."]:
    """Return `np.searchsorted(edges, feature)`, several times faster for so few edges (at most 255)."""
    bin_indices = np.zeros(feature.shape, np.uint8)
    for edge in edges:
        bin_indices += feature > edge
    return bin_indices
