"""Estimation of the noise from the residuals of the linearized model, independently of the trade-off nu."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.tensor import compute_outer_product, get_other_modes
from bayestc.models.noise import SLICE_CONCENTRATION, InverseGamma, Noise
from bayestc.models.pseudo_bayes.descent import reconstruct_signal
from bayestc.models.pseudo_bayes.linearization import JacobianOperator, solve_linearized

_MAX_ITERATIONS = 8
_LOG_VARIANCE_TOLERANCE = 0.2
_MIN_DEGREES_OF_FREEDOM = 3
_MIN_SLICE_RESIDUAL_FRACTION = 0.1  # degrees of freedom per observed cell
_MIN_PROBE_SUM = 1e-30  # avoids 0 / 0 in a slice with no observed cell


class NoiseEstimate(NamedTuple):
    noise: Noise
    degrees_of_freedom: float  # of `noise.variance`


def estimate_noise(
    key: PRNGKeyArray, jacobian: JacobianOperator, observations: WeightedObservations, prior: InverseGamma
) -> NoiseEstimate:
    """Estimate the noise as the residual sum of squares divided by the residual degrees of freedom.

    The degrees of freedom are the number of observed cells times the fraction of a random probe that remains
    in the residuals when the model is fitted to it. The fixed-point iteration starts at the mean square of
    the data, and stops early if too few degrees of freedom remain for another update.
    """
    values = np.asarray(observations.values, float)
    weights = np.asarray(observations.weights, float)
    signal = np.asarray(reconstruct_signal(jacobian.parameters))
    observed_count = int(np.count_nonzero(weights))

    variance = (2 * prior.rate + np.sum(weights * values**2)) / observed_count
    multipliers = [np.ones(size) for size in values.shape]
    degrees_of_freedom = 0.0
    for _ in range(_MAX_ITERATIONS):
        noise = _build_noise(variance, multipliers)
        probe_fit = solve_linearized(
            key, jacobian, noise, observations, residual_scale=0.0, perturbation_scale=1.0
        )
        probe = np.asarray(probe_fit.noise_draw)
        weighted_probe = probe * weights / (variance * compute_outer_product(multipliers))
        residual_products = weighted_probe * (probe - (np.asarray(probe_fit.signal) - signal))
        probe_squares = weighted_probe * probe
        if observed_count * residual_products.sum() <= _MIN_DEGREES_OF_FREEDOM * probe_squares.sum():
            break
        degrees_of_freedom = observed_count * min(residual_products.sum() / probe_squares.sum(), 1)

        data_fit = solve_linearized(
            key, jacobian, noise, observations, residual_scale=1.0, perturbation_scale=0.0
        )
        squared_residuals = weights * (values - np.asarray(data_fit.signal)) ** 2
        for mode in np.flatnonzero(observations.noise_modes).tolist():
            other_modes = get_other_modes(values.ndim, mode)
            scaled_squares = squared_residuals / compute_outer_product(multipliers)
            slice_rss = multipliers[mode] * np.sum(scaled_squares, axis=other_modes)
            pooled_variance = (2 * prior.rate + np.sum(slice_rss / multipliers[mode])) / degrees_of_freedom
            slice_probe_sums = np.maximum(probe_squares.sum(other_modes), _MIN_PROBE_SUM)
            residual_fractions = np.clip(
                residual_products.sum(other_modes) / slice_probe_sums, _MIN_SLICE_RESIDUAL_FRACTION, 1
            )
            slice_degrees_of_freedom = residual_fractions * np.count_nonzero(weights, axis=other_modes)
            multipliers[mode] = (2 * SLICE_CONCENTRATION + slice_rss / pooled_variance) / (
                2 * SLICE_CONCENTRATION + slice_degrees_of_freedom
            )

        previous_variance = variance
        rss = np.sum(squared_residuals / compute_outer_product(multipliers))
        variance = (2 * prior.rate + rss) / (2 * prior.concentration + degrees_of_freedom)
        if abs(np.log(variance / previous_variance)) < _LOG_VARIANCE_TOLERANCE:
            break
    return NoiseEstimate(_build_noise(variance, multipliers), float(degrees_of_freedom))


def _build_noise(variance: float, multipliers: Sequence[Float[np.ndarray, " _size"]]) -> Noise:
    """Return the noise in float32, on the device."""
    float32_multipliers = tuple(multiplier.astype(np.float32) for multiplier in multipliers)
    return jax.device_put(Noise(np.float32(variance), float32_multipliers))
