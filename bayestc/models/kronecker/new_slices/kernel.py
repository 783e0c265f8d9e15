"""The fitted mixture of kernels, evaluated on training slices and new slices together."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bayestc.models.kronecker.kernels import CONSTANT_KERNEL_NAME, IDENTITY_KERNEL_NAME, KernelDictionary
from bayestc.models.kronecker.positions import compute_unique_lags
from bayestc.models.new_slices import NewSlices

JITTER = 1e-7


class WeightedKernels(NamedTuple):
    dictionary: KernelDictionary
    weights: Mapping[str, float]  # by kernel name

    def compute_joint_matrix(
        self, training_indices: Int[np.ndarray, " training"], new_slices: NewSlices, apply_window: bool
    ) -> Float[np.ndarray, "slice slice"]:
        """Return the kernel matrix of the slices at `training_indices`, followed by the new slices.

        `apply_window` multiplies the stationary kernels by the triangular window of a cosine basis.
        """
        dictionary, weights = self
        size = len(training_indices) + new_slices.size
        matrix = (weights[IDENTITY_KERNEL_NAME] + JITTER) * np.eye(size) + weights[CONSTANT_KERNEL_NAME]

        if dictionary.positions is not None:
            positions = _append_if_known(dictionary.positions[training_indices], new_slices.positions)
            lags, lag_indices = compute_unique_lags(positions)
            autocovariance = np.asarray(
                sum(weights[name] * kernel(lags) for name, kernel in dictionary.stationary_kernels.items())
            )
            if apply_window:
                autocovariance = autocovariance * np.maximum(1 - lags / dictionary.span, 0)
            matrix += _pad_with_average_slices(autocovariance[lag_indices], size)

        if dictionary.features is not None:
            features = _append_if_known(dictionary.features[training_indices], new_slices.features)
            feature_kernels = dictionary.evaluate_feature_kernels(features)
            feature_matrix = np.asarray(sum(weights[name] * kernel for name, kernel in feature_kernels))
            matrix += _pad_with_average_slices(feature_matrix, size)
        return matrix


def _append_if_known(training_covariates: np.ndarray, new_covariates: np.ndarray | None) -> np.ndarray:
    if new_covariates is None:
        return training_covariates
    return np.concatenate([training_covariates, new_covariates])


def _pad_with_average_slices(
    matrix: Float[np.ndarray, "known known"], size: int
) -> Float[np.ndarray, "slice slice"]:
    """Pad a kernel matrix to `size`, treating each slice without covariates as a random training slice."""
    padding_count = size - len(matrix)
    if not padding_count:
        return matrix
    new_covariance = matrix.mean() + (np.diag(matrix).mean() - matrix.mean()) * np.eye(padding_count)
    cross_covariance = np.tile(matrix.mean(axis=0), (padding_count, 1))
    return np.block([[matrix, cross_covariance.T], [cross_covariance, new_covariance]])
