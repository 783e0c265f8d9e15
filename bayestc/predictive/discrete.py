"""The predictive distribution under a discrete likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayestc.likelihoods.base import DiscreteLikelihood
from bayestc.likelihoods.marginal import DiscreteMarginal, PredictiveMoments
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray

_MIN_TAIL_PROBABILITY = 1e-15


@dataclass(frozen=True)
class DiscreteDistribution(PredictiveDistribution):
    """The signal is Normal(location, predictive_scale), and the dispersion is ``noise_sd**2``.

    The likelihood's `marginal_class` integrates the signal out.
    """

    likelihood: DiscreteLikelihood

    @property
    def uncalibrated_scale(self) -> FloatArray:
        return self.signal_sd

    @property
    def marginal(self) -> DiscreteMarginal:
        return self.likelihood.marginal_class(
            self.transformer, self.location, self.signal_sd, self.noise_sd, self.predictive_scale
        )

    def _compute_credible_sd(self) -> FloatArray:
        return self.signal_sd

    def compute_moments(self) -> PredictiveMoments:
        return self.marginal.compute_moments()

    def compute_quantile(self, probability: float) -> FloatArray:
        return self.marginal.compute_quantile(probability)

    def sample_observations(self, signal_draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.marginal.sample_observations((signal_draws - self.location) / self.signal_sd, rng)

    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.marginal.compute_cdf(values)

    def compute_log_density(self, values: FloatArray) -> FloatArray:
        return self.marginal.compute_log_density(values)

    def compute_crps(self, values: FloatArray) -> FloatArray:
        return self.marginal.compute_crps(values)

    def compute_outlier_scores(self, values: FloatArray) -> FloatArray:
        """Return the normal score of the probability in [P(Y < value), P(Y <= value)] nearest to 0.5."""
        left_limit, cdf = self.compute_cdf(values)
        probability = np.where(left_limit > 0.5, left_limit, np.minimum(cdf, 0.5))
        return ndtri(np.clip(probability, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))
