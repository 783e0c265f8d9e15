"""The Bernoulli likelihood, for values that are 0 or 1."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from scipy.special import expit, logit

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues, TrimmedLogError
from bayestc.likelihoods.logistic import LogisticLikelihood, compute_logistic_log_kernel
from bayestc.likelihoods.marginal import CalibrationParameters, DiscreteMarginal, PredictiveMoments
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.search_space import PreprocessingConfig
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_MIN_PROBABILITY = 1e-9


@dataclass(frozen=True)
class BinaryMarginal(DiscreteMarginal):
    """A Bernoulli distribution whose probability is the mean of the inverse link."""

    calibration_prior_sds = CalibrationParameters(log_predictive_scale=0.5, log_link_scale=0.2)

    def _compute_success_probability(self) -> FloatArray:
        probability, _ = self.compute_inverse_link_moments(self.predictive_scale)
        return np.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)

    def compute_moments(self) -> PredictiveMoments:
        probability = self._compute_success_probability()
        _, signal_sd = self.compute_inverse_link_moments(self.signal_sd)
        return PredictiveMoments(probability, signal_sd, np.sqrt(probability * (1 - probability)))

    def compute_quantile(self, probability: float) -> FloatArray:
        return (self._compute_success_probability() > 1 - probability).astype(float)

    def sample_observations(self, normal_scores: FloatArray, rng: np.random.Generator) -> FloatArray:
        signal = self.location + self.predictive_scale * normal_scores
        return (rng.random(signal.shape) < self.transformer.inverse_transform(signal)).astype(float)

    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        failure_probability = np.where(np.isnan(values), np.nan, 1 - self._compute_success_probability())
        left_limit = np.select([values <= 0, values > 1], [0, 1], failure_probability)
        cdf = np.select([values < 0, values >= 1], [0, 1], failure_probability)
        return left_limit, cdf

    def compute_log_density(self, values: FloatArray) -> FloatArray:
        return np.log(np.abs(1 - values - self._compute_success_probability()))

    def compute_crps(self, values: FloatArray) -> FloatArray:
        return (values - self._compute_success_probability()) ** 2


@dataclass(frozen=True)
class Binary(LogisticLikelihood):
    """Bernoulli observations whose logit is the signal."""

    name = "binary"
    link_name = "logit"
    marginal_class = BinaryMarginal
    support_description = "values of 0 or 1"
    is_exclusive = True

    def compute_log_density(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> FloatArray:
        return compute_logistic_log_kernel(values, self.compute_trial_count(values, dispersion), signal)

    def sample(self, rng: np.random.Generator, signal: FloatArray, dispersion: FloatArray) -> FloatArray:
        return (rng.random(signal.shape) < expit(signal)).astype(float)

    def build_numpyro_distribution(
        self, signal: Float[Array, "*shape"], noise_variance: Float[ArrayLike, "..."]
    ) -> Distribution:
        import numpyro.distributions as dist

        return dist.Bernoulli(logits=signal)

    def find_unsupported_values(self, values: FloatArray) -> Bool[np.ndarray, "..."]:
        return (values != 0) & (values != 1)

    def fit_transformer(
        self,
        values: CellValues,
        config: PreprocessingConfig,
        observations: Observations,
        profile: DataProfile,
    ) -> TargetTransformer:
        """Center the signal on the logit of the posterior mean frequency under the Jeffreys prior."""
        frequency = (np.nansum(values) + 0.5) / (np.count_nonzero(~np.isnan(values)) + 1)
        center = np.full((1,) * len(observations.shape), logit(frequency))
        return self.build_link_transformer(center, upper=1)

    def compute_trial_count(self, values: FloatArray, dispersion: FloatArray) -> FloatArray:
        return np.ones(1)

    def compute_logit_offset(self, dispersion: FloatArray) -> FloatArray:
        return np.zeros(1)

    def is_auto_candidate(self, observed_values: CellValues) -> bool:
        return bool(np.ptp(observed_values) > 0)

    def compute_validation_loss(
        self, absolute_errors: CellValues, compute_trimmed_log_error: TrimmedLogError
    ) -> float:
        """Return the logarithm of the mean log loss."""
        log_loss = -np.mean(np.log1p(-np.minimum(absolute_errors, 1 - _MIN_PROBABILITY)))
        return float(np.log(log_loss + 1e-300))

    def describe_fit(self, values_description: str) -> str:
        return "the values as yes/no answers, so each filled value is the probability of a 1"
