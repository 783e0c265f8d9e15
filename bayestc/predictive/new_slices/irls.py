"""A Gaussian approximation for new slices, by iteratively reweighted least squares (IRLS)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from bayestc.likelihoods.base import Likelihood
from bayestc.models.new_slices import NewSlicePosterior
from bayestc.preprocessing.transforms import FloatArray

_MAX_ITERATIONS = 12
_TOLERANCE = 0.05  # on the root mean square change of the signal, in standard deviations of the noise


class GaussianApproximation(NamedTuple):
    """The posterior mode, and pseudo-observations whose values and precisions are 0 at a missing cell."""

    signal: Float[np.ndarray, "*shape"]
    values: Float[np.ndarray, "*shape"]
    precision: Float[np.ndarray, "*shape"]


def fit_gaussian_approximation(
    key: PRNGKeyArray,
    posterior: NewSlicePosterior,
    likelihood: Likelihood,
    values: Float[np.ndarray, "*shape"],
    link_offset: FloatArray | float,
    dispersion: FloatArray,
) -> GaussianApproximation:
    """Alternate between reweighting the cells and solving for the signal, until the signal converges.

    `values` is on the scale of `likelihood`, with NaN at the cells to ignore.
    """
    observed_mask = ~np.isnan(values)
    observed_values = values[observed_mask]
    observed_offsets = np.broadcast_to(link_offset, values.shape)[observed_mask]
    observed_dispersions = np.broadcast_to(dispersion, values.shape)[observed_mask]
    threshold = _TOLERANCE**2 * observed_mask.sum()

    pseudo_values = np.zeros(values.shape, np.float32)
    precision = np.zeros(values.shape, np.float32)
    signal = likelihood.initialize_signal(
        values, lambda: posterior.compute_mean(key, pseudo_values, precision)
    )
    for _ in range(_MAX_ITERATIONS if likelihood.requires_pseudo_observations else 1):
        pseudo_observations = likelihood.compute_pseudo_observations(
            observed_values, signal[observed_mask], observed_offsets, observed_dispersions
        )
        pseudo_values[observed_mask] = pseudo_observations.values
        precision[observed_mask] = likelihood.compute_precision(
            pseudo_observations.weights, observed_dispersions
        )
        previous_signal = signal
        signal = posterior.compute_mean(key, pseudo_values, precision)
        if np.sum(precision[observed_mask] * (signal - previous_signal)[observed_mask] ** 2) <= threshold:
            break
    return GaussianApproximation(
        signal, pseudo_values, precision * np.float32(likelihood.information_fraction)
    )
