"""Constraints on multilinear ranks, and thresholds that separate components from noise."""

from collections.abc import Sequence
from math import prod, sqrt

import numpy as np
from jaxtyping import Float

_GEOMETRIC_MEAN_MULTIPLIER = 4


def clip_multilinear_ranks(ranks: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    """Limit the rank of each mode to the size of that mode and to the product of the other ranks."""
    clipped_ranks = [min(rank, size) for rank, size in zip(ranks, shape, strict=True)]
    return tuple(min(rank, prod(clipped_ranks) // rank) for rank in clipped_ranks)


def compute_detection_thresholds(
    squared_singular_values: Sequence[Float[np.ndarray, " _rank"]], shape: Sequence[int]
) -> list[float]:
    """Return, per mode, the sum of squares that a component must exceed, in units of the noise variance.

    `squared_singular_values` holds those of each mode's unfolding, in any unit. A component is a factor
    column of n entries times a core slice of c effective entries, where c is the product of the effective
    ranks (participation ratios) of the other modes. A component fitted to noise explains about n + c. Where
    n and c differ widely, a small multiple of sqrt(n c) suffices.
    """
    effective_ranks = [
        float(spectrum.sum() ** 2 / np.sum(spectrum**2)) for spectrum in squared_singular_values
    ]
    thresholds = []
    for size, effective_rank in zip(shape, effective_ranks, strict=True):
        core_slice_size = prod(effective_ranks) / effective_rank
        geometric_mean = sqrt(size * core_slice_size)
        thresholds.append(min(size + core_slice_size, _GEOMETRIC_MEAN_MULTIPLIER * geometric_mean))
    return thresholds
