"""The truncation of the stick-breaking prior, which is the number of features that a state represents."""

from math import isqrt
from typing import NamedTuple

import jax
import numpy as np

from bayestc.models.ibp.state import IBPState, count_active_features
from bayestc.models.ibp.unfolding import Unfolding

MIN_DEFAULT_TRUNCATION = 16  # unless the memory limit is lower
_MAX_DEFAULT_TRUNCATION = 48
_MIN_DEFAULT_LIMIT = MIN_DEFAULT_TRUNCATION // 2
_MAX_DEFAULT_LIMIT = 108
_MAX_COVARIANCE_ENTRIES = 2**24  # in the covariance matrices of all columns, at 8 bytes per entry


class TruncationRange(NamedTuple):
    """The truncation with which a chain starts, and the one to which warm-up may increase it."""

    initial: int
    maximum: int


def resolve_truncation_range(
    unfolding: Unfolding, initial: int | None, maximum: int | None
) -> TruncationRange:
    """Replace an unspecified `initial` or `maximum` truncation with the default for `unfolding`."""
    if maximum is None:
        maximum = max(min(compute_memory_limit(unfolding), _MAX_DEFAULT_LIMIT), _MIN_DEFAULT_LIMIT)
    if initial is None:
        initial = min(max(2 * unfolding.row_count, MIN_DEFAULT_TRUNCATION), _MAX_DEFAULT_TRUNCATION, maximum)
    return TruncationRange(initial, max(initial, maximum))


def compute_memory_limit(unfolding: Unfolding) -> int:
    """Return the largest truncation whose covariance matrices fit in the default memory budget."""
    return isqrt(_MAX_COVARIANCE_ENTRIES // max(unfolding.row_count, unfolding.column_count))


def is_saturated(state: IBPState) -> bool:
    """Return whether every feature is active. This copies the features to the host."""
    return int(count_active_features(np.asarray(state.conditioning.features))) == state.truncation


def extend_truncation(state: IBPState, truncation: int) -> IBPState:
    """Append inactive features, and give each the expected log length of its stick."""
    conditioning, log_sticks, alpha = jax.device_get(state)
    added_count = truncation - state.truncation
    padding = ((0, 0), (0, added_count))
    added_log_sticks = log_sticks[-1] - np.arange(1, added_count + 1, dtype=log_sticks.dtype) / alpha
    return IBPState(
        state.conditioning._replace(
            features=jax.device_put(np.pad(conditioning.features, padding)),
            means=jax.device_put(np.pad(conditioning.means, padding)),
        ),
        jax.device_put(np.append(log_sticks, added_log_sticks)),
        jax.device_put(alpha),
    )
