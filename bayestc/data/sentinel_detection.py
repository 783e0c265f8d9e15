"""Detection of undeclared sentinel values: numbers, such as -999, that denote a missing value.

The distinct values of the tensor give a few candidates. A candidate is a sentinel if it lies far outside the
other values of a slice. No mode is assumed to index the variables, so the slices of every mode are tested.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from bayestc.data.fill_values import add_float32_roundings
from bayestc.data.names import is_time_name
from bayestc.data.observations import Observations

_NINES = [10.0**digit_count - 1 for digit_count in range(2, 8)]  # float32 rounds more digits to 10^n
_CONVENTIONAL_MAGNITUDES = [
    *_NINES,
    *(nines + fraction for nines in _NINES[:4] for fraction in (0.9, 0.99)),
    *(nines - offset for nines in _NINES[1:] for offset in (1, 2)),  # such as 998 for a refusal to answer
    *(nines / 9 * digit for nines in _NINES[1:] for digit in (7, 8)),
    *(1e20, 1e30, 1e34, 1e35, 1e36, 1e37, 1e38, float(np.finfo(np.float32).max)),
]
_INTEGER_MINIMA = [-32767, -32768, -2147483647, -2147483648]  # with the default fill values of netCDF
_CONVENTIONAL_CODES = add_float32_roundings(
    np.array([*_CONVENTIONAL_MAGNITUDES, *np.negative(_CONVENTIONAL_MAGNITUDES), *_INTEGER_MINIMA])
)
_MAX_AMBIGUOUS_CODE = 100  # a positive code below this is also a plausible score, age or percentage
# Any other code has few decimals and a large magnitude, unlike a transformed zero or a detection limit.
_MAX_DECIMAL_COUNT = 2
_MIN_MAGNITUDE = 20
_SMALL_CODES = (-1, -9)

_MIN_REPEAT_COUNT = 3
_MAX_CANDIDATE_COUNT = 10
_ISOLATION_RADIUS = 0.5  # as a fraction of the candidate's magnitude
_NEIGHBOR_COUNT = 3  # the distinct values on each side with which a candidate's frequency is compared
_MIN_FREQUENCY_RATIO = 3

_MIN_REFERENCE_COUNT = 8  # the other values that a slice needs for its range to be an estimate
# The distance from the other values of a slice, as a multiple of their range, if none, one or both of these
# hold: the code is well known; it is negative, and the other values are not.
_MIN_DISTANCES = (3.0, 1.0, 0.0)
_MAX_LEVEL_COUNT = 10  # of a discrete variable
_MIN_CELLS_PER_LEVEL = 3


class _Candidate(NamedTuple):
    value: float
    is_conventional: bool
    is_isolated: bool  # whether no other value of the tensor is near it, so that all its cells are alike

    @property
    def is_well_known(self) -> bool:
        return self.is_conventional and self.is_isolated and not 0 < self.value < _MAX_AMBIGUOUS_CODE


def detect_sentinels(
    observations: Observations, known_codes: Sequence[float] = ()
) -> Iterator[tuple[float, Bool[np.ndarray, "*cells"]]]:
    """Yield each sentinel value with the mask of its cells. `known_codes` count as conventional codes."""
    distinct_values, counts = np.unique(observations.values[observations.observed_mask], return_counts=True)
    is_conventional = np.isin(distinct_values, [*_CONVENTIONAL_CODES, *known_codes])
    is_isolated = _find_isolated_values(distinct_values, is_conventional)
    candidates = _list_candidates(distinct_values, counts, is_conventional, is_isolated)
    if not candidates:
        return

    values = observations.gather_observed(observations.values).copy()
    multi_index = observations.observed_index.to_multi_index(np.arange(len(values)))
    for candidate in candidates:
        # Other codes and gross outliers of a similar or greater magnitude would inflate the ranges.
        is_extreme = is_isolated & (np.abs(distinct_values) >= _ISOLATION_RADIUS * abs(candidate.value))
        reference_values = np.where(np.isin(values, distinct_values[is_extreme]), np.nan, values)
        cell_indices = np.flatnonzero(values == candidate.value)
        reference_values[cell_indices] = np.nan
        evidence_mask = _find_evidence(candidate, cell_indices, reference_values, multi_index, observations)
        if evidence_mask.sum() < (1 if candidate.is_well_known else _MIN_REPEAT_COUNT):
            continue
        sentinel_mask = np.zeros(len(values), bool)
        sentinel_mask[cell_indices if candidate.is_isolated else cell_indices[evidence_mask]] = True
        values[sentinel_mask] = np.nan
        yield candidate.value, observations.scatter_observed(sentinel_mask, fill_value=False, dtype=bool)


def _find_isolated_values(
    distinct_values: Float[np.ndarray, " value"], is_conventional: Bool[np.ndarray, " value"]
) -> Bool[np.ndarray, " value"]:
    """Return whether each value has no other within the isolation radius, apart from conventional codes."""
    neighbors = np.concatenate([[-np.inf], distinct_values[~is_conventional], [np.inf]])
    lower_indices = np.cumsum(~is_conventional) - ~is_conventional
    upper_indices = lower_indices + 1 + ~is_conventional
    distances = np.minimum(
        distinct_values - neighbors[lower_indices], neighbors[upper_indices] - distinct_values
    )
    return distances > _ISOLATION_RADIUS * np.abs(distinct_values)


def _list_candidates(
    distinct_values: Float[np.ndarray, " value"],
    counts: Int[np.ndarray, " value"],
    is_conventional: Bool[np.ndarray, " value"],
    is_isolated: Bool[np.ndarray, " value"],
) -> list[_Candidate]:
    """Return the values that could be sentinels, in descending order of magnitude."""
    candidates = []
    for index in np.flatnonzero(is_conventional | (is_isolated & (counts >= _MIN_REPEAT_COUNT))):
        value = float(distinct_values[index])
        candidate = _Candidate(value, bool(is_conventional[index]), bool(is_isolated[index]))
        if not candidate.is_conventional:
            is_round = np.isin(value, add_float32_roundings(np.array([round(value, _MAX_DECIMAL_COUNT)])))
            is_plausible = is_round and (abs(value) >= _MIN_MAGNITUDE or value in _SMALL_CODES)
        elif candidate.is_isolated:
            is_plausible = candidate.is_well_known or counts[index] >= _MIN_REPEAT_COUNT
        else:  # within the range of another variable, a code is more frequent than the values next to it
            nearby = slice(max(index - _NEIGHBOR_COUNT, 0), index + _NEIGHBOR_COUNT + 1)
            neighbor_count = counts[nearby][~is_conventional[nearby]].max(initial=1)
            is_plausible = counts[index] >= _MIN_FREQUENCY_RATIO * neighbor_count
        if is_plausible:
            candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: -abs(candidate.value))[:_MAX_CANDIDATE_COUNT]


def _find_evidence(
    candidate: _Candidate,
    cell_indices: Int[np.ndarray, " match"],
    reference_values: Float[np.ndarray, " cell"],
    multi_index: Sequence[Int[np.ndarray, " cell"]],
    observations: Observations,
) -> Bool[np.ndarray, " match"]:
    """Return which cells of `candidate` are far outside a slice, and are not explained as data in another."""
    evidence_mask = np.zeros(len(cell_indices), bool)
    data_mask = np.zeros(len(cell_indices), bool)
    constant_fibre_masks = _find_constant_fibres(cell_indices, reference_values, multi_index, observations)
    # The whole tensor counts as one more slice, because the slices of sparse data may all be too small.
    for axis, slice_indices in [*enumerate(multi_index), (None, np.zeros(len(reference_values), np.int8))]:
        slices = _describe_slices(reference_values, slice_indices, cell_indices)
        is_far = _is_far_outside(candidate, slices)
        if candidate.is_well_known:
            evidence_mask |= is_far
            continue
        if candidate.value > 0:  # a positive constant along a fibre is an attribute, such as a capacity
            is_far &= ~np.any([mask for other, mask in enumerate(constant_fibre_masks) if other != axis], 0)
        evidence_mask |= is_far

        # A slice with few distinct values is a constant or a discrete variable, of which this is one level.
        level_count = slices["nunique"].to_numpy()
        is_discrete = level_count < (2 if candidate.is_conventional else _MAX_LEVEL_COUNT)
        is_discrete &= slices["size"].to_numpy() >= _MIN_CELLS_PER_LEVEL * (level_count + 1)
        # The exception is a time at which every value is one negative number, which is an outage.
        is_time = axis is not None and (
            axis == observations.series_axis or is_time_name(observations.array.dims[axis])
        )
        if not (is_time and candidate.value < 0):
            data_mask |= is_discrete
    return evidence_mask & ~data_mask


def _describe_slices(
    reference_values: Float[np.ndarray, " cell"],
    slice_indices: Int[np.ndarray, " cell"],
    cell_indices: Int[np.ndarray, " match"],
) -> pd.DataFrame:
    """Return, for each cell in `cell_indices`, the statistics of the reference values of its slice."""
    is_selected = ~np.isnan(reference_values) & np.isin(slice_indices, slice_indices[cell_indices])
    is_selected[cell_indices] = True
    groups = pd.Series(reference_values[is_selected]).groupby(slice_indices[is_selected])
    return groups.agg(["min", "max", "count", "nunique", "size"]).loc[slice_indices[cell_indices]]


def _is_far_outside(candidate: _Candidate, slices: pd.DataFrame) -> Bool[np.ndarray, " match"]:
    """Return whether `candidate` is far beyond each slice. One nearer to zero may be a detection limit."""
    minimum = slices["min"].to_numpy()
    maximum = slices["max"].to_numpy()
    distance = candidate.value - maximum if candidate.value > 0 else minimum - candidate.value
    evidence_counts = int(candidate.is_well_known) + ((candidate.value < 0) & (minimum >= 0))
    min_distance = np.take(_MIN_DISTANCES, evidence_counts)
    has_range = candidate.is_well_known | (maximum > minimum)
    has_enough_values = slices["count"].to_numpy() >= _MIN_REFERENCE_COUNT
    return has_enough_values & has_range & (distance > min_distance * (maximum - minimum))


def _find_constant_fibres(
    cell_indices: Int[np.ndarray, " match"],
    reference_values: Float[np.ndarray, " cell"],
    multi_index: Sequence[Int[np.ndarray, " cell"]],
    observations: Observations,
) -> list[Bool[np.ndarray, " match"]]:
    """Return, by axis, which of `cell_indices` share their fibre with each other and with no other value."""
    flat_indices = np.ravel_multi_index(tuple(multi_index), observations.shape)
    has_reference = ~np.isnan(reference_values)
    masks = []
    for axis, slice_indices in enumerate(multi_index):
        stride = np.prod(observations.shape[axis + 1 :], dtype=np.int64)
        fibre_ids = flat_indices - slice_indices * stride
        candidate_ids = pd.Index(fibre_ids[cell_indices])
        masks.append(candidate_ids.duplicated(keep=False) & ~candidate_ids.isin(fibre_ids[has_reference]))
    return masks
