"""Likelihoods proportional to p^successes (1 - p)^failures, where logit(p) is linear in the signal."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayestc.likelihoods.base import DiscreteLikelihood, PseudoObservations
from bayestc.likelihoods.polya_gamma import sample_polya_gamma
from bayestc.preprocessing.transforms import FloatArray

_MAX_NEWTON_STEP = 2.0  # on the scale of the link
_MIN_WEIGHT = 1e-8  # the working response is divided by the weight, and must stay finite in float32


def compute_logistic_log_kernel(
    success_count: FloatArray, trial_count: FloatArray, logits: FloatArray
) -> FloatArray:
    """Return log(p^successes (1 - p)^failures) for p = expit(logits), without overflow."""
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    return success_count * logits - trial_count * softplus


@dataclass(frozen=True)
class LogisticLikelihood(DiscreteLikelihood):
    """Provides Polya-Gamma augmentation and IRLS. The observed value is the success count."""

    @abstractmethod
    def compute_trial_count(self, values: FloatArray, dispersion: FloatArray) -> FloatArray:
        """Return the number of successes plus failures."""

    @abstractmethod
    def compute_logit_offset(self, dispersion: FloatArray) -> FloatArray:
        """Return logit(p) minus the signal."""

    def sample_pseudo_observations(
        self, rng: np.random.Generator, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        trial_count = self.compute_trial_count(values, dispersion)
        logit_offset = self.compute_logit_offset(dispersion)
        weights = np.maximum(sample_polya_gamma(rng, trial_count, signal + logit_offset), _MIN_WEIGHT)
        return PseudoObservations((values - trial_count / 2) / weights - logit_offset, weights)

    def compute_irls_step(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        trial_count = self.compute_trial_count(values, dispersion)
        probability = expit(signal + self.compute_logit_offset(dispersion))
        gradient = values - trial_count * probability
        curvature = trial_count * probability * (1 - probability)
        # Increasing the curvature shortens the step without moving the mode.
        weights = np.maximum(curvature, np.abs(gradient) / _MAX_NEWTON_STEP) + _MIN_WEIGHT
        return PseudoObservations(signal + gradient / weights, weights)
