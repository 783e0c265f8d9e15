"""Distributions of cells with a normally distributed signal integrated out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from bayestc.preprocessing.transforms import FloatArray, TargetTransformer

_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class PredictiveMoments(NamedTuple):
    """The mean of an observation, and the standard deviations of the signal and of an observation."""

    mean: FloatArray
    signal_sd: FloatArray
    predictive_sd: FloatArray


class CalibrationParameters(NamedTuple):
    """The logarithms of the factors by which calibration rescales a `DiscreteMarginal`.

    The slopes make the first two linear in the location, since large counts often have the smaller
    relative error. Results store the five values in this order.
    """

    log_predictive_scale: float = 0.0
    log_noise_sd: float = 0.0
    log_link_scale: float = 0.0
    predictive_scale_slope: float = 0.0
    noise_sd_slope: float = 0.0


def compute_quadrature_moments(
    function: Callable[[float], FloatArray],
    nodes: Float[np.ndarray, " node"],
    weights: Float[np.ndarray, " node"],
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and standard deviation of `function`, centered on one node to avoid cancellation."""
    center = function(nodes[len(nodes) // 2])
    first_moment = np.zeros_like(center)
    second_moment = np.zeros_like(center)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        deviation = function(node) - center
        weighted_deviation = weight * deviation
        first_moment += weighted_deviation
        second_moment += weighted_deviation * deviation
    return center + first_moment, np.sqrt(np.maximum(second_moment - first_moment**2, 0))


def compute_inverse_transform_moments(
    transformer: TargetTransformer, location: FloatArray, sd: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and standard deviation of the inverse transform of Normal(location, sd).

    Uses Gauss-Hermite quadrature. The mean is clipped to the bounds.
    """
    mean, transformed_sd = compute_quadrature_moments(
        lambda node: transformer.inverse_transform(location + node * sd),
        _QUADRATURE_NODES,
        _QUADRATURE_WEIGHTS,
    )
    return transformer.clip_to_bounds(mean), transformed_sd


@dataclass(frozen=True)
class DiscreteMarginal(ABC):
    """The distribution of discrete observations whose signal is Normal(location, predictive_scale).

    `signal_sd` is the posterior standard deviation before calibration, and `noise_sd` is the square root of
    the dispersion. The methods are those of `PredictiveDistribution`, which delegates to them.
    """

    # The standard deviations of a zero-mean normal prior. A value of 0 fixes the parameter.
    calibration_prior_sds: ClassVar[CalibrationParameters]

    transformer: TargetTransformer
    location: FloatArray
    signal_sd: FloatArray
    noise_sd: FloatArray
    predictive_scale: FloatArray

    @abstractmethod
    def compute_moments(self) -> PredictiveMoments: ...

    @abstractmethod
    def compute_quantile(self, probability: float) -> FloatArray: ...

    @abstractmethod
    def sample_observations(self, normal_scores: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Sample from this distribution, given draws of the signal that are standardized per cell."""

    @abstractmethod
    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return P(Y < value) and P(Y <= value)."""

    @abstractmethod
    def compute_log_density(self, values: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_crps(self, values: FloatArray) -> FloatArray: ...

    def compute_inverse_link_moments(self, sd: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and standard deviation of E[Y | signal] for signal ~ Normal(location, sd)."""
        return compute_inverse_transform_moments(self.transformer, self.location, sd)
