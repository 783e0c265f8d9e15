"""Central intervals of the predictive distribution and of the signal."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bayestc.predictive.distribution import PredictiveDistribution

type IntervalKind = Literal["predictive", "signal"]


class Interval(NamedTuple):
    lower: Float[np.ndarray, "*cells"]
    upper: Float[np.ndarray, "*cells"]


def compute_interval(
    distribution: PredictiveDistribution,
    excluded_mask: Bool[np.ndarray, "*cells"],
    level: float,
    kind: IntervalKind,
) -> Interval:
    """Return the central interval of probability `level` of each cell, with NaN at the excluded cells."""
    if not 0 < level < 1:
        raise ValueError(f"`level` is {level!r}. Pass a probability between 0 and 1, such as 0.9.")
    if kind not in ("predictive", "signal"):
        raise ValueError(f"Unknown kind {kind!r}. Set `kind` to 'predictive' or 'signal'.")

    def compute_chunk_interval(chunk: PredictiveDistribution) -> Interval:
        compute_quantile = chunk.compute_quantile if kind == "predictive" else chunk.compute_signal_quantile
        return Interval(compute_quantile((1 - level) / 2), compute_quantile((1 + level) / 2))

    lower, upper = distribution.map_chunks(compute_chunk_interval)
    return Interval(np.where(excluded_mask, np.nan, lower), np.where(excluded_mask, np.nan, upper))
