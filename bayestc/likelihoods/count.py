"""The negative binomial likelihood, for counts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from scipy.special import betainc, expit, gammaincinv, gammaln, ndtr

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues
from bayestc.likelihoods.logistic import LogisticLikelihood, compute_logistic_log_kernel
from bayestc.likelihoods.marginal import CalibrationParameters, DiscreteMarginal, PredictiveMoments
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.search_space import PreprocessingConfig
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# log(dispersion) ~ Normal(LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD)
LOG_DISPERSION_PRIOR_MEAN = -1.0
LOG_DISPERSION_PRIOR_SD = 2.0

# Limits that keep the Poisson sampler within int64.
_MAX_LOG_MEAN = 40
_MAX_POISSON_RATE = 1e18

# Conditions under which likelihood="auto" tries this likelihood.
_MAX_SMALL_COUNT = 5
_MIN_SMALL_COUNT_FRACTION = 0.1
_MIN_VARIANCE_TO_MEAN_RATIO = 0.8

_MAX_MARGINAL_MEAN_RATIO = 50  # to the linear threshold of the link
_MIN_MARGINAL_DISPERSION = 1e-8
_CRPS_SAMPLE_COUNT = 100
_MAX_WILSON_HILFERTY_VARIANCE = 0.5
_MAX_NORMAL_SCORE = 8  # keeps a normal probability below 1


def _compute_gamma_quantiles(normal_scores: FloatArray, variance: FloatArray) -> FloatArray:
    """Return the quantiles of gamma variables with mean 1.

    The exact function is slow, so small variances use the cube of a normal variable (Wilson and Hilferty).
    """
    cube_root = 1 - variance / 9 + normal_scores * np.sqrt(variance) / 3
    quantiles = np.maximum(cube_root * cube_root * cube_root, 0)
    variance = np.broadcast_to(variance, quantiles.shape)
    is_skewed = variance > _MAX_WILSON_HILFERTY_VARIANCE
    probabilities = ndtr(np.minimum(normal_scores[is_skewed], _MAX_NORMAL_SCORE))
    quantiles[is_skewed] = variance[is_skewed] * gammaincinv(1 / variance[is_skewed], probabilities)
    return quantiles


@dataclass(frozen=True)
class CountMarginal(DiscreteMarginal):
    """A negative binomial approximation.

    A count is Poisson with a rate that is the product of a gamma and a log-normal variable. That product is
    replaced by one gamma variable whose logarithm has the same mean and variance, to second order.
    """

    calibration_prior_sds = CalibrationParameters(
        log_predictive_scale=0.5, log_noise_sd=0.5, predictive_scale_slope=0.1, noise_sd_slope=0.1
    )

    def _match_negative_binomial(self) -> tuple[FloatArray, FloatArray]:
        """Return the log mean and the dispersion of the approximation."""
        transformer = self.transformer
        conditional_dispersion = self.noise_sd.astype(float) ** 2
        link_variance = (transformer.scale * self.predictive_scale) ** 2
        dispersion = np.sqrt((1 + conditional_dispersion) ** 2 + 2 * link_variance) - 1
        log_mean = (
            transformer.center
            + transformer.scale * self.location
            + (dispersion - conditional_dispersion) / 2
            + (dispersion**2 - conditional_dispersion**2) / 12
        )
        max_log_mean = np.log(_MAX_MARGINAL_MEAN_RATIO * transformer.linear_threshold)
        return np.minimum(log_mean, max_log_mean), np.maximum(dispersion, _MIN_MARGINAL_DISPERSION)

    def compute_moments(self) -> PredictiveMoments:
        log_mean, dispersion = self._match_negative_binomial()
        mean = np.exp(log_mean)
        _, signal_sd = self.compute_inverse_link_moments(self.signal_sd)
        return PredictiveMoments(mean, signal_sd, np.sqrt(mean + dispersion * mean**2))

    def sample_observations(self, normal_scores: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Couple the gamma rates by a Gaussian copula that has the correlations of the log rates."""
        log_mean, dispersion = self._match_negative_binomial()
        log_rate_variance = dispersion + dispersion**2 / 2
        link_variance = (self.transformer.scale * self.predictive_scale) ** 2
        signal_fraction = np.minimum(link_variance / log_rate_variance, 1)
        noise = np.sqrt(1 - signal_fraction) * rng.standard_normal(normal_scores.shape)
        rate_scores = np.sqrt(signal_fraction) * normal_scores + noise
        rates = np.exp(log_mean) * _compute_gamma_quantiles(rate_scores, dispersion)
        return rng.poisson(np.minimum(rates, _MAX_POISSON_RATE)).astype(float)

    def compute_quantile(self, probability: float) -> FloatArray:
        from scipy.stats import nbinom  # slow to import

        log_mean, dispersion = self._match_negative_binomial()
        success_probability = np.minimum(expit(-log_mean - np.log(dispersion)), 1 - 1e-15)
        return nbinom.ppf(probability, 1 / dispersion, success_probability)

    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        log_mean, dispersion = self._match_negative_binomial()
        success_probability = expit(-log_mean - np.log(dispersion))

        def compute_integer_cdf(counts: FloatArray) -> FloatArray:
            cdf = betainc(1 / dispersion, np.maximum(counts, 0) + 1, success_probability)
            return np.where(counts < 0, 0, cdf)

        return compute_integer_cdf(np.ceil(values) - 1), compute_integer_cdf(np.floor(values))

    def compute_log_density(self, values: FloatArray) -> FloatArray:
        return Count().compute_log_density(values, *self._match_negative_binomial())

    def compute_crps(self, values: FloatArray) -> FloatArray:
        """Estimate E|Y - value| - E|Y - Y'| / 2 by simulation, since the quantile function is slow."""
        log_mean, dispersion = self._match_negative_binomial()
        sample_count = _CRPS_SAMPLE_COUNT
        log_means = np.broadcast_to(log_mean, (sample_count, len(values)))
        samples = Count().sample(np.random.default_rng(0), log_means, dispersion)
        rank_weights = 2 * np.arange(sample_count) - sample_count + 1
        half_mean_difference = rank_weights @ np.sort(samples, 0) / (sample_count * (sample_count - 1))
        return np.abs(samples - values).mean(0) - half_mean_difference


@dataclass(frozen=True)
class Count(LogisticLikelihood):
    """Negative binomial observations with mean m = exp(signal) and variance m + dispersion * m^2."""

    name = "count"
    link_name = "log"
    marginal_class = CountMarginal
    support_description = "non-negative integers"
    supports_exposure = True
    has_dispersion = True
    # It remains a candidate unless its point predictions are clearly worse. The CRPS then decides.
    max_loss_difference = 0.03

    def compute_log_density(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> FloatArray:
        trial_count = self.compute_trial_count(values, dispersion)
        logits = signal + self.compute_logit_offset(dispersion)
        log_coefficient = gammaln(trial_count) - gammaln(1 / dispersion) - gammaln(values + 1)
        return log_coefficient + compute_logistic_log_kernel(values, trial_count, logits)

    def sample(self, rng: np.random.Generator, signal: FloatArray, dispersion: FloatArray) -> FloatArray:
        mean = np.exp(np.minimum(signal, _MAX_LOG_MEAN))
        rates = rng.standard_gamma(1 / dispersion, signal.shape) * dispersion * mean
        return rng.poisson(np.minimum(rates, _MAX_POISSON_RATE)).astype(float)

    def build_numpyro_distribution(
        self, signal: Float[Array, "*shape"], noise_variance: Float[ArrayLike, "..."]
    ) -> Distribution:
        import numpyro
        import numpyro.distributions as dist

        prior = dist.LogNormal(LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD)
        dispersion = numpyro.sample("dispersion", prior)
        return dist.NegativeBinomial2(jnp.exp(signal), 1 / dispersion)

    def find_unsupported_values(self, values: FloatArray) -> Bool[np.ndarray, "..."]:
        return (values < 0) | (values != np.round(values))

    def fit_transformer(
        self,
        values: CellValues,
        config: PreprocessingConfig,
        observations: Observations,
        profile: DataProfile,
    ) -> TargetTransformer:
        """Center the signal on the log of the exposure times the overall rate.

        Above twice the largest observed rate the inverse link is linear, so that it cannot overflow.
        """
        exposure = observations.exposure
        if exposure is None:
            exposure = np.ones((1,) * len(observations.shape))
        cell_exposure = observations.observed_index.broadcast_to_cells(exposure)
        fitted_mask = ~np.isnan(values)
        smoothed_total = np.nansum(values) + 0.5
        center = np.log(exposure * smoothed_total / np.sum(cell_exposure * fitted_mask))
        max_rate = (np.where(fitted_mask, values + 1, 0) / cell_exposure).max()
        return self.build_link_transformer(center, upper=np.inf, linear_threshold=2 * max_rate * exposure)

    def compute_trial_count(self, values: FloatArray, dispersion: FloatArray) -> FloatArray:
        return values + 1 / dispersion

    def compute_logit_offset(self, dispersion: FloatArray) -> FloatArray:
        return np.log(dispersion)

    def sample_dispersion(
        self, rng: np.random.Generator, dispersion: float, values: CellValues, signal: CellValues
    ) -> float:
        """Take a Metropolis step on the log dispersion, with the Polya-Gamma variables integrated out."""
        unique_values, frequencies = np.unique(values, return_counts=True)

        def compute_log_posterior(log_dispersion: float) -> float:
            concentration = np.exp(-log_dispersion)
            log_coefficient = frequencies @ (gammaln(unique_values + concentration) - gammaln(concentration))
            log_kernel = compute_logistic_log_kernel(values, values + concentration, signal + log_dispersion)
            prior_score = (log_dispersion - LOG_DISPERSION_PRIOR_MEAN) / LOG_DISPERSION_PRIOR_SD
            return log_coefficient + log_kernel.sum() - prior_score**2 / 2

        # The posterior width depends on the size of the counts, so the proposal scale is log-uniform
        # between 2 / sqrt(cell count) and 2.
        current = np.log(dispersion)
        proposal = current + rng.standard_normal() * 2 * (len(values) ** -0.5) ** rng.random()
        is_accepted = -rng.exponential() < compute_log_posterior(proposal) - compute_log_posterior(current)
        return float(np.exp(proposal if is_accepted else current))

    def is_auto_candidate(self, observed_values: CellValues) -> bool:
        # If small counts are rare, a transform is as accurate as this likelihood.
        if np.mean(observed_values <= _MAX_SMALL_COUNT) <= _MIN_SMALL_COUNT_FRACTION:
            return False
        # Integers that vary less than Poisson counts are ratings or codes.
        return bool(observed_values.var() > _MIN_VARIANCE_TO_MEAN_RATIO * observed_values.mean())

    def describe_fit(self, values_description: str) -> str:
        return "the values as negative binomial counts"
