"""Gaussian process regression of a per-slice quantity from the training slices to new ones."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

from bayestc.preprocessing.transforms import FloatArray

_MAX_NEIGHBOR_COUNT = 300
_MIN_KERNEL_NEIGHBOR_COUNT = 4  # with fewer training slices, only a constant mean is fitted
_NUGGETS = np.geomspace(1e-5, 1e3, 9)
_CONSTANT_KERNEL_VARIANCE = 1e3  # approximates a flat prior on the mean
_RBF_LENGTHSCALE = 2  # in standard deviations of the covariates
_VARIANCE_JITTER = 1e-300


class KrigingPrediction(NamedTuple):
    mean: FloatArray
    sd: FloatArray


class _GaussianProcessFit(NamedTuple):
    loss: float  # -2 log marginal likelihood per series, up to a constant
    mean: Float[np.ndarray, "new series"]
    sd: Float[np.ndarray, "new series"]


def krige_slices(
    values: FloatArray, axis: int, covariates: Float[np.ndarray, "slice covariate"]
) -> KrigingPrediction:
    """Predict `values` at the new slices along `axis`, using the kernel of highest marginal likelihood.

    `values` covers the training slices. `covariates` has the rows of the training slices, then those of the
    new ones. All series along `axis` share the kernel, and each has its own mean and variance.
    """
    training_count = values.shape[axis]
    covariate_means = covariates[:training_count].mean(0)
    covariate_sds = covariates[:training_count].std(0)
    inputs = (covariates - covariate_means) / np.where(covariate_sds > 0, covariate_sds, np.inf)
    training_inputs, new_inputs = np.split(inputs, [training_count])
    neighbor_indices = _select_neighbors(training_inputs, new_inputs)

    neighbor_values = np.moveaxis(values, axis, 0)[neighbor_indices]
    center = neighbor_values.mean(0)
    deviations = (neighbor_values - center).reshape(len(neighbor_indices), -1)
    candidates = _list_candidate_kernels(training_inputs[neighbor_indices], new_inputs)
    fits = (_fit_gaussian_process(kernel, nugget, deviations) for kernel, nugget in candidates)
    best_fit = min(fits, key=lambda fit: fit.loss)

    shape = (-1, *center.shape)
    return KrigingPrediction(
        mean=np.moveaxis(center + best_fit.mean.reshape(shape), 0, axis),
        sd=np.moveaxis(best_fit.sd.reshape(shape), 0, axis),
    )


def _select_neighbors(
    training_inputs: Float[np.ndarray, "training covariate"], new_inputs: Float[np.ndarray, "new covariate"]
) -> Int[np.ndarray, " neighbor"]:
    """Return the training slices nearest to the new ones, or a regular subsample if there is no covariate."""
    training_count, covariate_count = training_inputs.shape
    if covariate_count == 0:
        return np.arange(0, training_count, 1 + training_count // _MAX_NEIGHBOR_COUNT)
    distances = cdist(training_inputs, new_inputs).min(1)
    return np.argsort(distances, kind="stable")[:_MAX_NEIGHBOR_COUNT]


def _list_candidate_kernels(
    neighbor_inputs: Float[np.ndarray, "neighbor covariate"], new_inputs: Float[np.ndarray, "new covariate"]
) -> list[tuple[Float[np.ndarray, "slice slice"], float]]:
    """Return pairs of a kernel matrix and a nugget. The first pair is pure noise about a constant mean."""
    neighbor_count, covariate_count = neighbor_inputs.shape
    inputs = np.concatenate([neighbor_inputs, new_inputs])
    candidates = [(np.zeros((len(inputs), len(inputs))), 1.0)]
    if covariate_count > 0 and neighbor_count >= _MIN_KERNEL_NEIGHBOR_COUNT:
        distances = cdist(inputs, inputs)
        linear = inputs @ inputs.T
        exponential = np.exp(-distances)
        rbf = np.exp(-(distances**2) / (2 * _RBF_LENGTHSCALE**2))
        kernels = (linear, linear + exponential, exponential, rbf)
        candidates += [(kernel, nugget) for kernel in kernels for nugget in _NUGGETS]
    return candidates


def _fit_gaussian_process(
    kernel: Float[np.ndarray, "slice slice"], nugget: float, deviations: Float[np.ndarray, "neighbor series"]
) -> _GaussianProcessFit:
    """Condition on the leading rows of `kernel`, with the variance of each series profiled out."""
    neighbor_count = len(deviations)
    covariance = kernel + _CONSTANT_KERNEL_VARIANCE * (1 + nugget) + nugget * np.eye(len(kernel))
    precision = np.linalg.inv(covariance[:neighbor_count, :neighbor_count])

    degrees_of_freedom = neighbor_count - 1  # the unknown mean takes one
    quadratic_forms = np.sum(deviations * (precision @ deviations), 0)
    series_variances = quadratic_forms / max(degrees_of_freedom, 1) + _VARIANCE_JITTER
    log_det_precision = np.linalg.slogdet(precision).logabsdet
    loss = degrees_of_freedom * np.log(series_variances).mean() - log_det_precision - np.log(1 + nugget)

    cross_covariance = covariance[neighbor_count:, :neighbor_count]
    weights = cross_covariance @ precision
    conditional_variances = np.diag(covariance)[neighbor_count:] - np.sum(weights * cross_covariance, 1)
    sd = np.sqrt(np.outer(np.maximum(conditional_variances, 0), series_variances))
    return _GaussianProcessFit(loss, weights @ deviations, sd)
