"""Polya-Gamma variables, given which a likelihood that is logistic in the signal becomes Gaussian.

PG(concentration, tilt) = sum over k >= 0 of Gamma(concentration) / (2 pi^2 (k + 1/2)^2 + tilt^2 / 2)
"""

import numpy as np

from bayestc.preprocessing.transforms import FloatArray

_EXACT_TERM_COUNT = 2
_MIN_ABSOLUTE_TILT = 2e-3  # the closed forms of the moments are 0 / 0 at a tilt of 0


def compute_polya_gamma_moments(concentration: FloatArray, tilt: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the variance of PG(concentration, tilt)."""
    half_tilt = np.maximum(np.abs(tilt) / 2, _MIN_ABSOLUTE_TILT / 2)
    tanh_ratio = np.tanh(half_tilt) / half_tilt
    mean = concentration * tanh_ratio / 4
    variance = concentration * (tanh_ratio - 1 + (tanh_ratio * half_tilt) ** 2) / (16 * half_tilt**2)
    return mean, variance


def sample_polya_gamma(rng: np.random.Generator, concentration: FloatArray, tilt: FloatArray) -> FloatArray:
    """Sample the leading terms of the series exactly, and the remainder as one moment-matched gamma."""
    remainder_mean, remainder_variance = compute_polya_gamma_moments(concentration, tilt)
    squared_tilt = np.maximum(tilt**2, _MIN_ABSOLUTE_TILT**2)
    partial_sum = np.zeros_like(remainder_mean)
    for term_index in range(_EXACT_TERM_COUNT):
        weight = 1 / (2 * np.pi**2 * (term_index + 0.5) ** 2 + squared_tilt / 2)
        partial_sum += weight * rng.standard_gamma(concentration, remainder_mean.shape)
        remainder_mean = remainder_mean - concentration * weight
        remainder_variance = remainder_variance - concentration * weight**2
    remainder_scale = remainder_variance / remainder_mean
    return partial_sum + remainder_scale * rng.standard_gamma(remainder_mean**2 / remainder_variance)
