"""The predictive distribution under a continuous likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayestc.likelihoods.marginal import (
    PredictiveMoments,
    compute_inverse_transform_moments,
    compute_quadrature_moments,
)
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray

_MIN_CREDIBLE_SD_FRACTION = 0.9
_CRPS_QUANTILE_COUNT = 25
_NORMAL_MEDIAN_ABSOLUTE_DEVIATION = 0.6745


@dataclass(frozen=True)
class ContinuousDistribution(PredictiveDistribution):
    """A standardized observation is ``predictive_location + predictive_scale * residual``.

    The residual is ``residual_map.from_normal_score(z)`` for a standard normal z. In the data's unit, values
    are censored at the lower bound and at `max_value`.
    """

    @property
    def uncalibrated_scale(self) -> FloatArray:
        return np.hypot(self.signal_sd, self.noise_sd)

    @cached_property
    def max_value(self) -> FloatArray:
        """The upper bound, or the limit of the calibrated tail if that is lower.

        The shape of the residuals is pooled over cells and extrapolated, and the inverse transform amplifies
        its errors. So the tail ends at twice the largest observed magnitude, unless the signal is near that.
        """
        transformer = self.transformer
        if np.isinf(self.residual_map.max_tail_ratio):
            return transformer.upper
        signal = transformer.inverse_transform(self.location + self.signal_sd)
        tail_limit = np.maximum(transformer.linear_threshold, self.residual_map.max_tail_ratio * signal)
        return transformer.clip_to_bounds(tail_limit)

    def _compute_credible_sd(self) -> FloatArray:
        """Return `signal_sd`, capped below the calibrated standard deviation of an observation."""
        max_fraction = np.maximum(self.signal_sd / self.uncalibrated_scale, _MIN_CREDIBLE_SD_FRACTION)
        max_sd = max_fraction * self.predictive_scale * self.residual_map.compute_rms()
        return np.minimum(self.signal_sd, max_sd)

    def _convert_residuals(self, residuals: FloatArray | float) -> FloatArray:
        """Return the observations that have the given residuals."""
        standardized_values = self.predictive_location + self.predictive_scale * residuals
        values = self.transformer.inverse_transform(standardized_values)
        return np.minimum(np.maximum(values, self.transformer.lower), self.max_value)

    def _convert_normal_scores(self, normal_scores: FloatArray | float) -> FloatArray:
        return self._convert_residuals(self.residual_map.from_normal_score(normal_scores))

    def compute_moments(self) -> PredictiveMoments:
        transformer = self.transformer
        credible_sd = self._compute_credible_sd()
        if transformer.transform_name == "none":
            mean, predictive_sd = self._compute_linear_moments()
            return PredictiveMoments(mean, transformer.scale * credible_sd, predictive_sd)
        mean, predictive_sd = self._integrate_moments()
        _, signal_sd = compute_inverse_transform_moments(transformer, self.location, credible_sd)
        return PredictiveMoments(mean, signal_sd, predictive_sd)

    def _integrate_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the standard deviation of an observation, by quadrature."""
        return compute_quadrature_moments(self._convert_residuals, *self.residual_map.build_quadrature())

    def _compute_linear_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the moments without a transform, by quadrature only at the cells that may be censored."""
        nodes, weights = self.residual_map.build_quadrature()
        residual_mean = weights @ nodes
        residual_sd = np.sqrt(weights @ (nodes - residual_mean) ** 2)
        mean = self._convert_residuals(residual_mean)
        predictive_sd = self.transformer.scale * self.predictive_scale * residual_sd

        is_censored = self._convert_residuals(nodes[0]) <= self.transformer.lower
        is_censored |= self._convert_residuals(nodes[-1]) >= self.max_value
        if is_censored.any():
            censored_cells = self.select_cells(np.flatnonzero(is_censored))
            mean[is_censored], predictive_sd[is_censored] = censored_cells._integrate_moments()
        return mean, predictive_sd

    def compute_quantile(self, probability: float) -> FloatArray:
        return self._convert_normal_scores(ndtri(probability))

    def sample_observations(self, signal_draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        noise = self.noise_sd * rng.standard_normal(signal_draws.shape, np.float32)
        return self._convert_normal_scores((signal_draws - self.location + noise) / self.uncalibrated_scale)

    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        uncensored_cdf = ndtr(self.residual_map.to_normal_score(self.compute_residuals(values)))
        lower, upper = self.transformer.lower, self.max_value
        return (
            np.select([values <= lower, values > upper], [0, 1], uncensored_cdf),
            np.select([values < lower, values >= upper], [0, 1], uncensored_cdf),
        )

    def compute_log_density(self, values: FloatArray) -> FloatArray:
        residual_log_density = self.residual_map.compute_log_density(self.compute_residuals(values))
        standardized_log_density = residual_log_density - np.log(self.predictive_scale)
        return standardized_log_density + self.transformer.log_abs_det_jacobian(values)

    def compute_crps(self, values: FloatArray) -> FloatArray:
        """Return twice the mean pinball loss over equally spaced quantiles."""
        pinball_losses = []
        for probability in (np.arange(_CRPS_QUANTILE_COUNT) + 0.5) / _CRPS_QUANTILE_COUNT:
            errors = values - self.compute_quantile(probability)
            pinball_losses.append(errors * (probability - (errors < 0)))
        return 2 * np.mean(pinball_losses, 0)

    def compute_outlier_scores(self, values: FloatArray) -> FloatArray:
        # The calibrated scale is not used, because calibration has been fitted to the outliers.
        scores = (self.transformer.transform(values) - self.location) / self.uncalibrated_scale
        robust_sd = np.median(np.abs(scores)) / _NORMAL_MEDIAN_ABSOLUTE_DEVIATION
        return scores / max(robust_sd, 1)
