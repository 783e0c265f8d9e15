"""The shape of the error distribution: a monotone map from normal scores to standardized residuals."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr

from bayestc.likelihoods.base import Likelihood
from bayestc.predictive.shrinkage import shrink_estimate
from bayestc.preprocessing.transforms import FloatArray

_NON_NEGATIVE_KNOTS = np.array([0, 0.3, 0.674, 1, 1.282, 1.645, 1.96, 2.326, 2.7, 3.1])
_OUTER_KNOT = 1e6  # makes the outermost segments act as linear extrapolation
KNOTS = np.concatenate([[-_OUTER_KNOT], -_NON_NEGATIVE_KNOTS[:0:-1], _NON_NEGATIVE_KNOTS, [_OUTER_KNOT]])

_SLOPE_PRIOR_COUNT = 6.0  # pseudo-cells that shrink the slope of a segment toward that of the previous one
_MIN_SLOPE = 1e-3
_BIAS_THRESHOLD = 3.0  # standard errors of the mean residual, below which it is taken to be 0
_MAX_MEDIAN_ERROR = 2.5  # two standard errors of the median of one standard normal residual
_TAIL_NORMAL_SCORE = 1.645  # where the tails begin

# A fine discretization of the standard normal distribution, for expectations under a map.
_GRID_SCORES = np.linspace(-6, 6, 1200)
_GRID_WEIGHTS = np.exp(-(_GRID_SCORES**2) / 2) / np.exp(-(_GRID_SCORES**2) / 2).sum()
# The strata of the quadrature rule. They reach farther into the upper tail, which a transform amplifies.
_GRID_STRATA = np.searchsorted([-2.2, -1.3, -0.6, 0, 0.6, 1.2, 1.8, 2.4, 3.1], _GRID_SCORES)


class ResidualQuantileMap(NamedTuple):
    """The piecewise linear function through (KNOTS, quantiles), and its behavior at the ends of the support.

    The default is the identity, which describes standard normal residuals.

    Attributes
    ----------
    quantiles
        The residual at each knot.
    max_bound_shift
        The limit on the magnitude of `compute_bound_shift`. It is 0 unless the data has a mass on a bound.
    max_tail_ratio
        Beyond the range of the data, the limit on the ratio of an observation to its signal.
    """

    quantiles: Float[np.ndarray, " knot"] = KNOTS
    max_bound_shift: float = 0.0
    max_tail_ratio: float = np.inf

    @classmethod
    def from_likelihood(cls, likelihood: Likelihood) -> ResidualQuantileMap:
        """Return the uncalibrated map, which gives the error of the signal the same shape as the noise."""
        quantiles = likelihood.compute_noise_quantiles(ndtr(KNOTS[1:-1]))
        if quantiles is None:
            return cls()
        return cls(np.concatenate([[quantiles[0] * _OUTER_KNOT], quantiles, [quantiles[-1] * _OUTER_KNOT]]))

    @classmethod
    def fit(
        cls, residuals: Float[np.ndarray, " cell"], group_count: int | None = None
    ) -> ResidualQuantileMap:
        """Fit the two tails separately about the median, then shrink the mean toward 0.

        The model estimates its mean from all cells, so only a significant bias of the few `residuals` is
        kept. They form `group_count` independent groups, by default one each.
        """
        if len(residuals) == 0:
            return cls()
        median = np.median(residuals)
        deviations = residuals - median
        lower_tail = _fit_tail_quantiles(-deviations[deviations < 0])
        upper_tail = _fit_tail_quantiles(deviations[deviations > 0])
        residual_map = cls(median + np.concatenate([-lower_tail[::-1], [0], upper_tail]))

        standard_error = np.sqrt(np.mean(residuals**2) / (group_count or len(residuals)))
        bias = shrink_estimate(residuals.mean(), _BIAS_THRESHOLD * standard_error)
        return residual_map.match_mean(bias, len(residuals))

    def match_mean(self, mean: float, cell_count: int) -> ResidualQuantileMap:
        """Return the map with the given mean, if it was fitted to `cell_count` residuals.

        A few outliers can move the mean by much more than the uncertainty of the central quantiles. So beyond
        that uncertainty, shortening a heavy tail takes precedence over translating the map.
        """
        max_translation = _MAX_MEDIAN_ERROR / np.sqrt(cell_count)
        excess = self.compute_mean() - mean
        sign = np.sign(excess)
        median, tail_start = self.from_normal_score(np.array([0, sign * _TAIL_NORMAL_SCORE]))
        normal_tail = median + (tail_start - median) * np.abs(KNOTS) / _TAIL_NORMAL_SCORE
        segment_excess = np.maximum(np.diff(self.quantiles - normal_tail), 0)
        is_tail = sign * (KNOTS[1:] + KNOTS[:-1]) / 2 > _TAIL_NORMAL_SCORE
        tail_excess = np.append(0, np.cumsum(segment_excess * is_tail))
        tail_excess -= tail_excess[len(KNOTS) // 2]
        tail_contribution = abs(ResidualQuantileMap(tail_excess).compute_mean())
        fraction = np.clip((abs(excess) - max_translation) / max(tail_contribution, 1e-12), 0, 1)
        shortened = self._replace(quantiles=self.quantiles - fraction * tail_excess)
        return self._replace(quantiles=shortened.quantiles + mean - shortened.compute_mean())

    def from_normal_score(self, normal_score: FloatArray | float) -> FloatArray:
        return np.interp(normal_score, KNOTS, self.quantiles)

    def to_normal_score(self, residuals: FloatArray) -> FloatArray:
        return np.interp(residuals, self.quantiles, KNOTS)

    def compute_log_density(self, residuals: FloatArray) -> FloatArray:
        slopes = np.diff(self.quantiles) / np.diff(KNOTS)
        segment_indices = np.clip(np.searchsorted(self.quantiles, residuals) - 1, 0, len(slopes) - 1)
        normal_log_density = -(self.to_normal_score(residuals) ** 2 + np.log(2 * np.pi)) / 2
        return normal_log_density - np.log(slopes[segment_indices])

    def compute_mean(self) -> float:
        return float(_GRID_WEIGHTS @ self.from_normal_score(_GRID_SCORES))

    def compute_rms(self) -> float:
        return float(np.sqrt(_GRID_WEIGHTS @ self.from_normal_score(_GRID_SCORES) ** 2))

    def build_quadrature(self) -> tuple[Float[np.ndarray, " node"], Float[np.ndarray, " node"]]:
        """Return ascending residuals and their weights: a two-point Gauss rule in each stratum.

        It is exact for cubics. Unlike one rule of high order, it stays accurate where a bound clips the
        integrand.
        """
        residuals = self.from_normal_score(_GRID_SCORES)
        masses = np.bincount(_GRID_STRATA, _GRID_WEIGHTS)

        def average_strata(values: FloatArray) -> FloatArray:
            return np.bincount(_GRID_STRATA, _GRID_WEIGHTS * values) / masses

        means = average_strata(residuals)
        deviations = residuals - means[_GRID_STRATA]
        variances = average_strata(deviations**2)
        midpoints = average_strata(deviations**3) / (2 * variances)
        radii = np.sqrt(midpoints**2 + variances)
        signs = np.array([[-1], [1]])
        nodes = means + midpoints + signs * radii
        weights = masses * (1 - signs * midpoints / radii) / 2
        return nodes.T.ravel(), weights.T.ravel()

    def compute_bound_shift(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        """Return the shift for which ``clip(shift + residual, lower, upper)`` has the mean of a residual.

        A model that is fitted to values on a bound estimates the mean after clipping. Without the shift,
        clipping its predictions would count the bound twice. Each bound is solved for separately.
        """
        residuals = self.from_normal_score(_GRID_SCORES)
        lower_shift = _solve_lower_bound_shift(residuals, lower)
        upper_shift = -_solve_lower_bound_shift(-residuals[::-1], -upper)
        return np.maximum(lower_shift, -self.max_bound_shift) + np.minimum(upper_shift, self.max_bound_shift)


def _solve_lower_bound_shift(residuals: Float[np.ndarray, " grid"], bounds: FloatArray) -> FloatArray:
    """Solve E[max(shift + residual, bound)] = E[residual], or return -inf if `bounds` exceeds that mean."""
    # Clipping at each residual in turn raises the mean by `increases`.
    increases = residuals * np.cumsum(_GRID_WEIGHTS) - np.cumsum(_GRID_WEIGHTS * residuals)
    return np.interp(bounds, np.maximum.accumulate(residuals - increases), -increases, right=-np.inf)


def _fit_tail_quantiles(magnitudes: Float[np.ndarray, " cell"]) -> Float[np.ndarray, " positive_knot"]:
    """Return the quantiles of one tail at the positive knots.

    A segment with few cells inherits the slope of the previous one, so an empty sample gives a normal.
    """
    probabilities = 2 * ndtr(_NON_NEGATIVE_KNOTS) - 1
    empirical_quantiles = np.quantile(np.append(magnitudes, 0), probabilities)
    empirical_slopes = np.diff(empirical_quantiles) / np.diff(_NON_NEGATIVE_KNOTS)
    cell_counts = len(magnitudes) * np.diff(probabilities)

    slope = 1.0
    slopes = []
    for empirical_slope, cell_count in zip(empirical_slopes, cell_counts, strict=True):
        weighted_sum = cell_count * empirical_slope + _SLOPE_PRIOR_COUNT * slope
        slope = max(weighted_sum / (cell_count + _SLOPE_PRIOR_COUNT), _MIN_SLOPE)
        slopes.append(slope)
    segment_widths = np.diff(np.append(_NON_NEGATIVE_KNOTS, _OUTER_KNOT))
    return np.cumsum(np.append(slopes, slope) * segment_widths)
