"""Match the predictive means to the validation values in the data's unit.

The model and the residual map are fitted on the transformed scale. The inverse transform and the bounds turn
small errors in the tails into large errors in the mean, which would bias every total.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from bayestc.likelihoods.base import CellValues
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.residual_quantiles import ResidualQuantileMap

_MAX_MEAN_CHANGE = 1.0  # of the residual map
_MEAN_CHANGE_TOLERANCE = 1e-3
# The prior sd of the bias, as a fraction of the distance between the mean and the median. Where those agree,
# the mean does not depend on the tails, and the model has estimated it from many more cells.
_PRIOR_SD_FRACTION = 0.5
_MIN_VARIANCE = 1e-300


class MeanMatch(NamedTuple):
    residual_map: ResidualQuantileMap
    error_correlation: float  # between any two cells, due to the sampling error of the match


def match_validation_mean(
    predictions: Sequence[tuple[PredictiveDistribution, CellValues]], group_count: int
) -> MeanMatch:
    """Change the mean of the residual map that `predictions` share, to remove their shrunk mean error.

    `predictions` pairs distributions with their observed values, which form `group_count` independent groups.
    """
    from scipy.optimize import brentq  # slow to import

    distributions = [distribution for distribution, _ in predictions]
    values = np.concatenate([cell_values for _, cell_values in predictions])
    residual_map = distributions[0].residual_map
    map_mean = residual_map.compute_mean()

    def compute_means(mean_change: float) -> CellValues:
        candidate = residual_map.match_mean(map_mean + mean_change, group_count)
        return np.concatenate(
            [replace(item, residual_map=candidate).compute_moments().mean for item in distributions]
        )

    means, _, predictive_sds = np.concatenate([item.compute_moments() for item in distributions], axis=1)
    medians = np.concatenate([item.compute_quantile(0.5) for item in distributions])
    mean_sd = predictive_sds.mean()
    if not mean_sd > 0:
        return MeanMatch(residual_map, 0.0)

    errors = (means - values) / mean_sd
    sampling_variance = errors.var() / group_count
    prior_variance = (_PRIOR_SD_FRACTION * np.abs(means - medians).mean() / mean_sd) ** 2
    data_weight = prior_variance / max(prior_variance + sampling_variance, _MIN_VARIANCE)

    @cache
    def compute_excess(mean_change: float) -> float:
        return (compute_means(mean_change) - means).mean() / mean_sd + data_weight * errors.mean()

    # The excess increases with the change, so the root lies on the side opposite to the mean error.
    mean_change = -np.copysign(_MAX_MEAN_CHANGE, errors.mean())
    if compute_excess(0) * compute_excess(mean_change) < 0:
        mean_change = brentq(compute_excess, 0, mean_change, xtol=_MEAN_CHANGE_TOLERANCE)
    elif abs(compute_excess(0)) <= abs(compute_excess(mean_change)):
        mean_change = 0.0
    return MeanMatch(
        residual_map.match_mean(map_mean + mean_change, group_count),
        error_correlation=float(min(data_weight**2 * sampling_variance, 1)),
    )
