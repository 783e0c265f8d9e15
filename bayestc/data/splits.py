"""Validation splits that reproduce the pattern of the missing cells. A split depends on the masks alone.

The modes along which missing cells cluster span a *group*: a series, an image, or a single cell if they do
not cluster. In a fixed random order, each group receives the missingness pattern of another group, until
the validation set has the target size.
"""

from math import prod
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import maximum_filter1d

from bayestc.data.imputation_type import find_empty_slices
from bayestc.linalg.cell_index import COOIndex, IndexArray

# A cell's distance class is the number of these centered windows that contain no training cell.
_DISTANCE_WINDOW_SIZES = (3, 17)
FAR_DISTANCE_CLASS = len(_DISTANCE_WINDOW_SIZES)
DISTANCE_CLASS_COUNT = FAR_DISTANCE_CLASS + 1

_MAX_VALIDATION_CELL_COUNT = 100_000  # more cells would not change any decision
_MIN_GROUP_COUNT = 12
_MIN_FIBRE_COUNT = 10 * _MIN_GROUP_COUNT
_COPY_ROUND_COUNT = 4

# Thresholds for the clustering of missing cells. Correlations are lag-1 autocorrelations of their mask.
_MIN_MISSING_COUNT = 4
_MIN_CORRELATION = 0.08
_MIN_SECOND_MODE_CORRELATION = 0.5
_WHOLE_FIBRE_CORRELATION = 0.9
_MIN_CORRELATION_Z_SCORE = 3


class ValidationSplit(NamedTuple):
    """The observed cells that are held out of training.

    Attributes
    ----------
    storage_indices
        Ascending indices into the flattened ``Observations.values``.
    group_ids
        The group of each cell. The errors of cells in one group are not independent.
    distance_class
        0 next to a training cell, 1 inside a short run of missing cells, 2 far from any training cell.
    """

    storage_indices: Int[np.ndarray, " validation"]
    group_ids: Int[np.ndarray, " validation"]
    distance_class: Int[np.ndarray, " validation"]

    @classmethod
    def create_empty(cls) -> Self:
        """Return the split that holds out no cell."""
        return cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int))

    def select_cells(self, mask: Bool[np.ndarray, " validation"]) -> Self:
        """Return the split of the cells where `mask` is true."""
        return type(self)(self.storage_indices[mask], self.group_ids[mask], self.distance_class[mask])


def split_dense(
    observed_mask: Bool[np.ndarray, "*shape"],
    missing_mask: Bool[np.ndarray, "*shape"],
    fraction: float,
    repeat: int = 0,
) -> ValidationSplit:
    """Hold out about `fraction` of the observed cells, in the pattern of `missing_mask`.

    `repeat` seeds the split. Every slice with an observed cell keeps at least one training cell.
    """
    rng = np.random.default_rng(repeat)
    # An empty slice carries no information for model selection, so its pattern is not reproduced.
    nonempty_slices = np.ix_(*(~find_empty_slices(observed_mask, mode) for mode in range(observed_mask.ndim)))
    clustered_modes = _find_clustered_modes(missing_mask[nonempty_slices])
    grouped_indices = _reshape_to_groups(
        np.arange(observed_mask.size).reshape(observed_mask.shape)[nonempty_slices], clustered_modes
    )
    grouped_observed = observed_mask.ravel()[grouped_indices]
    target_count = _compute_target_count(fraction, observed_mask)

    if clustered_modes:
        grouped_missing = missing_mask.ravel()[grouped_indices]
        validation_mask = _copy_missing_patterns(rng, grouped_observed, grouped_missing, target_count)
    else:
        validation_mask = np.zeros_like(grouped_observed)
    # Single cells make up the remainder.
    available_indices = np.flatnonzero(grouped_observed & ~validation_mask)
    remaining_count = max(target_count - validation_mask.sum(), 0)
    validation_mask.flat[rng.choice(available_indices, remaining_count, replace=False)] = True

    sort_order = np.argsort(grouped_indices[validation_mask])
    flat_indices = grouped_indices[validation_mask][sort_order]
    group_ids = np.nonzero(validation_mask)[0][sort_order]
    training_mask = observed_mask.copy()
    training_mask.flat[flat_indices] = False
    if clustered_modes:
        distance_class = _classify_distances(training_mask, clustered_modes[0]).ravel()[flat_indices]
    else:
        distance_class = np.zeros_like(flat_indices)
    split = ValidationSplit(flat_indices, group_ids, distance_class)
    return split.select_cells(~_is_in_empty_slice(flat_indices, training_mask))


def split_sparse(
    observed_mask: Bool[np.ndarray, " cell"], index: COOIndex, fraction: float
) -> ValidationSplit:
    """Hold out about `fraction` of the observed cells: whole fibres if they cluster in fibres, else cells.

    Every slice with an observed cell keeps at least one training cell.
    """
    rng = np.random.default_rng(0)
    storage_indices = np.flatnonzero(observed_mask)
    multi_index = index.to_multi_index(storage_indices)
    fibre_ids = _find_clustered_fibres(multi_index, index.shape)
    group_ids = storage_indices if fibre_ids is None else fibre_ids

    probability = _compute_target_count(fraction, observed_mask) / len(storage_indices)
    validation_mask = (rng.random(group_ids.max() + 1) < probability)[group_ids]
    for slice_indices in multi_index:
        has_training_cell = np.bincount(slice_indices, ~validation_mask) > 0
        validation_mask &= has_training_cell[slice_indices]
    return ValidationSplit(
        storage_indices[validation_mask], group_ids[validation_mask], np.zeros(validation_mask.sum(), int)
    )


def sample_validation_cells(observed_mask: Bool[np.ndarray, "*shape"], fraction: float) -> IndexArray:
    """Return the flat indices of a uniform sample of `fraction` of the observed cells, rounded down.

    The sample is fixed and unsorted. Unlike `split_dense`, it ignores the pattern of the missing cells and
    can leave a slice with no training cell.
    """
    observed_indices = np.flatnonzero(observed_mask)
    return np.random.default_rng(0).permutation(observed_indices)[: int(fraction * len(observed_indices))]


def _compute_target_count(fraction: float, observed_mask: Bool[np.ndarray, "..."]) -> int:
    return min(round(fraction * observed_mask.sum()), _MAX_VALIDATION_CELL_COUNT)


def _find_clustered_modes(missing_mask: Bool[np.ndarray, "*shape"]) -> list[int]:
    """Return the modes along which missing cells cluster, strongest first, as many as leave enough groups."""
    if missing_mask.sum() < _MIN_MISSING_COUNT:
        return []
    correlations = _compute_lag_one_correlations(missing_mask)
    # Whole missing fibres repeat one random pattern many times, which is no evidence of clustering across
    # fibres, so each fibre counts as one sample.
    fibre_size = prod(np.array(missing_mask.shape)[correlations > _WHOLE_FIBRE_CORRELATION])
    significance_threshold = _MIN_CORRELATION_Z_SCORE / np.sqrt(missing_mask.size / fibre_size)
    threshold = max(_MIN_CORRELATION, min(significance_threshold, _WHOLE_FIBRE_CORRELATION))
    modes = [int(mode) for mode in np.argsort(-correlations) if correlations[mode] > threshold]
    # A second mode makes the groups few and large, which only strong clustering justifies.
    modes = modes[:1] + [mode for mode in modes[1:] if correlations[mode] > _MIN_SECOND_MODE_CORRELATION]
    while modes and missing_mask.size < _MIN_GROUP_COUNT * prod(missing_mask.shape[mode] for mode in modes):
        modes.pop()
    return modes


def _compute_lag_one_correlations(mask: Bool[np.ndarray, "*shape"]) -> Float[np.ndarray, " order"]:
    """Return the correlation between adjacent cells of `mask` along each mode; 0 for a mode of size 1."""
    mean = mask.mean()
    correlations = np.zeros(mask.ndim)
    for mode in np.flatnonzero(np.array(mask.shape) > 1):
        slices = np.moveaxis(mask, mode, 0)
        correlations[mode] = (np.mean(slices[1:] & slices[:-1]) - mean**2) / (mean * (1 - mean))
    return correlations


def _reshape_to_groups(array: Int[np.ndarray, "*shape"], modes: list[int]) -> Int[np.ndarray, "group cell"]:
    """Reshape to a matrix whose rows each span `modes`."""
    group_size = prod(array.shape[mode] for mode in modes)
    return np.moveaxis(array, modes, range(-len(modes), 0)).reshape(-1, group_size)


def _copy_missing_patterns(
    rng: np.random.Generator,
    observed_mask: Bool[np.ndarray, "group cell"],
    missing_mask: Bool[np.ndarray, "group cell"],
    target_count: int,
) -> Bool[np.ndarray, "group cell"]:
    """Select about `target_count` observed cells by copying rows of `missing_mask` to random groups."""
    group_count, group_size = observed_mask.shape
    validation_mask = np.zeros_like(observed_mask)
    incomplete_groups = np.flatnonzero(missing_mask.any(1))
    for round_index in range(_COPY_ROUND_COUNT):
        target_groups = rng.permutation(group_count)
        # A pattern that all groups have in common overlaps observed cells only after a shift.
        shift = rng.integers(group_size) if round_index > 0 else 0
        source_groups = rng.choice(incomplete_groups, group_count)
        available_mask = (observed_mask & ~validation_mask)[target_groups]
        patterns = np.roll(missing_mask[source_groups], shift, 1) & available_mask
        pattern_sizes = patterns.sum(1)
        is_accepted = validation_mask.sum() + np.cumsum(pattern_sizes) - pattern_sizes < target_count
        validation_mask[target_groups[is_accepted]] |= patterns[is_accepted]
    return validation_mask


def _classify_distances(training_mask: Bool[np.ndarray, "*shape"], mode: int) -> Int[np.ndarray, "*shape"]:
    """Return each cell's distance class along `mode`."""
    has_training_cell = [
        maximum_filter1d(training_mask, window_size, mode, mode="constant")
        for window_size in _DISTANCE_WINDOW_SIZES
    ]
    return FAR_DISTANCE_CLASS - np.sum(has_training_cell, 0, np.int8)


def _is_in_empty_slice(
    flat_indices: IndexArray, training_mask: Bool[np.ndarray, "*shape"]
) -> Bool[np.ndarray, " cell"]:
    """Return whether each cell is in a slice with no training cell."""
    in_empty_slice = np.zeros(len(flat_indices), bool)
    for mode, slice_indices in enumerate(np.unravel_index(flat_indices, training_mask.shape)):
        in_empty_slice |= find_empty_slices(training_mask, mode)[slice_indices]
    return in_empty_slice


def _find_clustered_fibres(multi_index: tuple[IndexArray, ...], shape: tuple[int, ...]) -> IndexArray | None:
    """Return each cell's fibre along the first mode in whose fibres the cells cluster, or None.

    Cells cluster if they occupy under half as many fibres as uniformly random cells would. Nearly every
    missing cell is then in an empty fibre. The fibres of a matrix are its slices, so it has none to hold out.
    """
    if len(shape) <= 2:
        return None
    cell_count = len(multi_index[0])
    for mode in range(len(shape)):
        other_sizes = shape[:mode] + shape[mode + 1 :]
        fibre_indices = np.ravel_multi_index(multi_index[:mode] + multi_index[mode + 1 :], other_sizes)
        fibre_count = prod(other_sizes)
        expected_count = -np.expm1(-cell_count / fibre_count) * fibre_count
        boundary_count = np.count_nonzero(np.diff(np.sort(fibre_indices)))  # occupied fibres, minus one
        if _MIN_FIBRE_COUNT < boundary_count < expected_count / 2:
            return np.unique(fibre_indices, return_inverse=True)[1]
    return None
