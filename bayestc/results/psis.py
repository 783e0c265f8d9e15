"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al., 2024).

The results equal those of ArviZ, which fits the tail of one cell at a time. Here the cells are vectorized.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_MIN_TAIL_LENGTH = 5
_DRAWS_PER_TAIL_DRAW = 5
_MAX_FIXED_FRACTION_ESS = 225  # above it, the tail grows with the square root of the draw count
_MIN_GRID_SIZE = 30
# A weakly informative prior on the Pareto shape, as pseudo-draws.
_PRIOR_DRAW_COUNT = 10
_PRIOR_SHAPE = 0.5


class PointwiseLOO(NamedTuple):
    elpd: Float[np.ndarray, " cell"]  # the log predictive density of a cell given all other cells
    lppd: Float[np.ndarray, " cell"]  # the log predictive density of a cell given all cells
    pareto_k: Float[np.ndarray, " cell"]  # NaN if the tail is too flat to fit


class _ParetoFit(NamedTuple):
    shape: Float[np.ndarray, "cell 1"]
    scale: Float[np.ndarray, "cell 1"]


def compute_tail_length(draw_count: int, relative_ess: float) -> int:
    """Return the number of importance ratios to smooth. `relative_ess` is the ESS divided by `draw_count`."""
    if draw_count * relative_ess > _MAX_FIXED_FRACTION_ESS:
        tail_length = int(3 * np.sqrt(draw_count / relative_ess))
    else:
        tail_length = draw_count // _DRAWS_PER_TAIL_DRAW
    if tail_length < _MIN_TAIL_LENGTH:
        raise ValueError(
            f"Leave-one-out needs {_DRAWS_PER_TAIL_DRAW * _MIN_TAIL_LENGTH} draws over all chains, and this "
            f"result has {draw_count}. Raise `draws`."
        )
    return tail_length


def compute_pointwise_loo(log_likelihood: Float[np.ndarray, "cell draw"], tail_length: int) -> PointwiseLOO:
    """Estimate the score of each cell, smoothing its `tail_length` largest importance ratios."""
    descending = np.sort(log_likelihood)[:, ::-1].astype(float)
    maximum = descending[:, :1]
    minimum = descending[:, -1:]
    # The ratios are proportional to 1 / likelihood, and ascend to 1.
    ratios = np.exp(minimum - descending)
    body_ratios = ratios[:, :-tail_length]
    tail_ratios = ratios[:, -tail_length:]
    cutoff = body_ratios[:, -1:]

    with np.errstate(all="ignore"):
        shape, scale = _fit_generalized_pareto(tail_ratios - cutoff)
        is_smoothed = np.isfinite(shape)
        log_survival = np.log1p(-(np.arange(tail_length) + 0.5) / tail_length)
        pareto_quantiles = np.minimum(cutoff + scale * np.expm1(-shape * log_survival) / shape, 1)
        tail_weights = np.where(is_smoothed, pareto_quantiles, tail_ratios)
        # A term is weight * likelihood / exp(minimum). It is 1 for every weight that is not smoothed.
        log_tail_terms = np.where(
            is_smoothed, np.log(tail_weights) + descending[:, -tail_length:] - minimum, 0
        )

    body_length = body_ratios.shape[1]
    log_term_sum = np.logaddexp(np.log(body_length), np.logaddexp.reduce(log_tail_terms, axis=1))
    weight_sum = body_ratios.sum(axis=1) + tail_weights.sum(axis=1)
    return PointwiseLOO(
        elpd=minimum[:, 0] + log_term_sum - np.log(weight_sum),
        lppd=maximum[:, 0] + np.log(np.exp(descending - maximum).mean(axis=1)),
        pareto_k=shape[:, 0],
    )


def _fit_generalized_pareto(exceedances: Float[np.ndarray, "cell tail"]) -> _ParetoFit:
    """Fit each row of ascending `exceedances` by the method of Zhang and Stephens (2009).

    The parameter theta = -shape / scale is averaged over a grid, weighted by its profile likelihood. Given
    theta, the maximum likelihood shape is mean(log(1 - theta * x)).
    """
    tail_length = exceedances.shape[1]
    first_quartile = exceedances[:, (tail_length - 2) // 4, None]
    grid_size = _MIN_GRID_SIZE + int(np.sqrt(tail_length))
    grid_offsets = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    theta_grid = 1 / exceedances[:, -1:] + grid_offsets / (3 * first_quartile)

    shape_grid = np.stack(
        [np.log(1 - theta[:, None] * exceedances).mean(axis=1) for theta in theta_grid.T], axis=1
    )
    log_profile = tail_length * (np.log(-theta_grid / shape_grid) - shape_grid - 1)
    weights = np.exp(log_profile - log_profile.max(axis=1, keepdims=True))
    mean_theta = np.sum(weights * theta_grid, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)

    shape = np.log1p(-mean_theta * exceedances).mean(axis=1, keepdims=True)
    shrunk_shape = (tail_length * shape + _PRIOR_DRAW_COUNT * _PRIOR_SHAPE) / (
        tail_length + _PRIOR_DRAW_COUNT
    )
    shrunk_shape[np.isnan(shrunk_shape)] = np.inf
    is_identified = first_quartile > exceedances[:, :1]
    return _ParetoFit(shape=np.where(is_identified, shrunk_shape, np.nan), scale=-shape / mean_theta)
