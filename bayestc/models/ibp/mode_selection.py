"""The ranking of the modes along which the tensor can be unfolded."""

from math import prod
from typing import NamedTuple

import numpy as np

from bayestc.data.training import TrainingData
from bayestc.models.ibp.truncation import MIN_DEFAULT_TRUNCATION, compute_memory_limit
from bayestc.models.ibp.unfolding_factory import create_unfolding

_MAX_CANDIDATE_COUNT = 3
_MAX_SIZE_RATIO = 4  # of the longest mode to a candidate after the second


class _ModeScore(NamedTuple):
    """A sort key. Fields are in decreasing priority, and higher values are better."""

    is_feasible: bool
    coverage: float  # minus the fraction of the missing cells whose row or column has no observation
    size: int


def select_candidate_modes(data: TrainingData) -> list[int]:
    """Return the modes that validation compares, best first.

    Modes that leave few missing cells in entirely unobserved rows or columns come first, then long modes.
    """
    shape = data.shape
    weights = np.asarray(data.observations.weights)
    missing_count = prod(shape) - int(np.sum(weights > 0))

    def score_mode(mode: int) -> _ModeScore:
        unfolding = create_unfolding(data.index, weights, mode, has_core_means=False)
        uncovered_count = prod(shape) - unfolding.count_covered_cells(weights)
        return _ModeScore(
            is_feasible=shape[mode] > 1 and compute_memory_limit(unfolding) >= MIN_DEFAULT_TRUNCATION,
            coverage=-round(uncovered_count / max(missing_count, 1), 1),
            size=shape[mode],
        )

    scores = [score_mode(mode) for mode in range(len(shape))]
    best_mode, *other_modes = sorted(range(len(shape)), key=scores.__getitem__, reverse=True)
    candidates = [best_mode]
    for mode in other_modes[: _MAX_CANDIDATE_COUNT - 1]:
        # With a short mode, each column has too few cells to estimate its core.
        is_long = _MAX_SIZE_RATIO * shape[mode] >= max(shape)
        if scores[mode].is_feasible and (is_long or mode == other_modes[0]):
            candidates.append(mode)
    return candidates
