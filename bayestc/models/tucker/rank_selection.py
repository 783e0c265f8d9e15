"""Criteria that compare the components of a Tucker product with the noise.

The detection threshold of a mode is the sum of squares that the parameters of one component would explain in
pure noise. A component is data-dominated if, at a typical cell, the data determines its factor entry more
than the prior does. `slice_precisions` holds, for each mode, the total precision of the cells of each slice.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from jaxtyping import Bool, Float

from bayestc.linalg.ranks import clip_multilinear_ranks, compute_detection_thresholds
from bayestc.linalg.tensor import compute_outer_product, get_other_modes
from bayestc.models.tucker.components import Components, Vector

# A data-dominated component is kept above this fraction of the detection threshold, because its sum of
# squares varies between draws and pruning is irreversible.
_DATA_DOMINATED_THRESHOLD_FRACTION = 0.5
_MAX_INTERCEPT_SHIFT = 10.0  # for data with a root mean square of 1
# In detection thresholds. The remainder of an absorbed component in a draw averages twice the noise, so this
# limit is loose.
_MAX_ABSORBED_REMAINDER = 5
# Both are in detection thresholds: the floor for all columns, and the target for the weak ones.
_COMMON_FLOOR_MARGIN = 2.0
_WEAK_COLUMN_MARGIN = 4.0
_MIN_MEAN_SQUARE = 1e-30


def prune_components(components: Components, slice_precisions: Sequence[Vector]) -> Components:
    """Sort the components by decreasing sum of squares, and keep as many as noise cannot explain.

    For a component that is not data-dominated, only its interactions with data-dominated ones count. A
    product of two poorly determined columns fits noise as well as signal, and would otherwise persist.
    """
    components, squared_singular_values = components.compute_hosvd(slice_precisions)
    thresholds = compute_detection_thresholds(squared_singular_values, components.shape)
    data_dominated_masks = _find_data_dominated(squared_singular_values, slice_precisions)
    column_mean_squares = _compute_column_mean_squares(components, slice_precisions)
    contributions = _compute_core_contributions(components, column_mean_squares, slice_precisions[0].sum())

    significant_counts = []
    for mode, threshold in enumerate(thresholds):
        masks = list(data_dominated_masks)
        masks[mode] = np.ones_like(masks[mode])
        other_modes = get_other_modes(contributions.ndim, mode)
        interaction_squares = np.sum(contributions * compute_outer_product(masks), other_modes)
        significant_mask = np.where(
            data_dominated_masks[mode],
            squared_singular_values[mode] > _DATA_DOMINATED_THRESHOLD_FRACTION * threshold,
            interaction_squares > threshold,
        )
        significant_counts.append(max(1, int(significant_mask.sum())))
    return components.truncate_to_ranks(clip_multilinear_ranks(significant_counts, components.shape))


def count_data_dominated(
    squared_singular_values: Sequence[Vector], slice_precisions: Sequence[Vector]
) -> tuple[int, ...]:
    """Return the number of data-dominated components of each mode, as a valid multilinear rank."""
    masks = _find_data_dominated(squared_singular_values, slice_precisions)
    shape = [len(precision) for precision in slice_precisions]
    return clip_multilinear_ranks([max(1, int(mask.sum())) for mask in masks], shape)


def extract_constant(components: Components, slice_precisions: Sequence[Vector]) -> tuple[Components, float]:
    """Subtract a constant that occupies one component in every mode, and return it. It is 0 if there is none.

    If the factors span a constant, Gibbs sweeps barely move it between the core and the intercept. By
    Wedderburn's theorem, subtracting 1 / (1' pinv(X) 1) from every cell lowers the rank of the unfolding X.
    """
    components, squared_singular_values = components.compute_hosvd(slice_precisions)
    total_precision = slice_precisions[0].sum()
    mean_squares = np.maximum(squared_singular_values[0] / total_precision, _MIN_MEAN_SQUARE)
    column_means = [
        precision @ factor / total_precision
        for factor, precision in zip(components.factors, slice_precisions, strict=True)
    ]
    other_modes = get_other_modes(components.core.ndim, 0)
    component_means = np.sum(components.core * compute_outer_product(column_means), axis=other_modes)
    inverse_constant = np.sum(component_means / mean_squares)
    if abs(inverse_constant) < 1 / _MAX_INTERCEPT_SHIFT or min(components.ranks) == 1:
        return components, 0.0

    constant = 1 / inverse_constant
    shifted, shifted_singular_values = _add_constant(components, -constant).compute_hosvd(slice_precisions)
    thresholds = compute_detection_thresholds(squared_singular_values, components.shape)
    max_remainder = _MAX_ABSORBED_REMAINDER * max(thresholds)
    # `shifted` has one more component in each mode, so its index -2 corresponds to the original index -1.
    lowers_all_ranks = all(
        shifted_values[-2] < min(original_values[-1] / 2, max_remainder)
        for original_values, shifted_values in zip(
            squared_singular_values, shifted_singular_values, strict=True
        )
    )
    if not lowers_all_ranks:
        return components, 0.0
    ranks = clip_multilinear_ranks([rank - 1 for rank in components.ranks], components.shape)
    return shifted.truncate_to_ranks(ranks), constant


def compute_variance_floors(components: Components, slice_precisions: Sequence[Vector]) -> list[Vector]:
    """Return lower limits on the column variances that keep every component above the detection threshold.

    `components` must be in the basis of `Components.reparameterize`.
    """
    total_precision = slice_precisions[0].sum()
    column_mean_squares = _compute_column_mean_squares(components, slice_precisions)
    threshold_variances = _compute_threshold_variances(components, column_mean_squares, total_precision)
    weak_column_floors = _compute_weak_column_floors(components, column_mean_squares, total_precision)
    return [
        np.maximum(_COMMON_FLOOR_MARGIN * threshold_variance, floors)
        for threshold_variance, floors in zip(threshold_variances, weak_column_floors, strict=True)
    ]


def _compute_threshold_variances(
    components: Components, column_mean_squares: Sequence[Vector], total_precision: float
) -> list[float]:
    """Return, for each mode, the column variance at which a component reaches the detection threshold."""
    signal_squares = total_precision * prod(mean_squares.sum() for mean_squares in column_mean_squares)
    thresholds = compute_detection_thresholds(column_mean_squares, components.shape)
    return [
        threshold * mean_squares.sum() / signal_squares
        for threshold, mean_squares in zip(thresholds, column_mean_squares, strict=True)
    ]


def _compute_weak_column_floors(
    components: Components, column_mean_squares: Sequence[Vector], total_precision: float
) -> list[Vector]:
    """Return a larger variance for each column below `_WEAK_COLUMN_MARGIN` thresholds, and 0 for the others.

    In a matrix, a weak column is multiplied only by weak ones, so the threshold variance alone would let it
    collapse. The square root leaves half of the correction, on a log scale, to those other columns.
    """
    contributions = _compute_core_contributions(components, column_mean_squares, total_precision)
    order = contributions.ndim
    component_squares = [contributions.sum(get_other_modes(order, mode)) for mode in range(order)]
    thresholds = compute_detection_thresholds(component_squares, components.shape)
    floors = []
    for mean_squares, squares, threshold in zip(
        column_mean_squares, component_squares, thresholds, strict=True
    ):
        target = _WEAK_COLUMN_MARGIN * threshold
        floors.append(np.where(squares < target, mean_squares * np.sqrt(target / squares), 0))
    return floors


def _find_data_dominated(
    squared_singular_values: Sequence[Vector], slice_precisions: Sequence[Vector]
) -> list[Bool[np.ndarray, " _rank"]]:
    """Return the masks of the components whose sum of squares exceeds the effective number of slices."""
    return [
        squares > precision.sum() ** 2 / (precision @ precision)
        for squares, precision in zip(squared_singular_values, slice_precisions, strict=True)
    ]


def _compute_column_mean_squares(components: Components, slice_precisions: Sequence[Vector]) -> list[Vector]:
    """Return the mean square of every column, with the slices weighted by their precisions."""
    return [
        precision @ factor**2 / precision.sum()
        for factor, precision in zip(components.factors, slice_precisions, strict=True)
    ]


def _compute_core_contributions(
    components: Components, column_mean_squares: Sequence[Vector], total_precision: float
) -> Float[np.ndarray, "*ranks"]:
    """Return what each core entry adds to the signal's sum of squares, assuming orthogonal columns."""
    return total_precision * components.core**2 * compute_outer_product(column_mean_squares)


def _add_constant(components: Components, constant: float) -> Components:
    """Add `constant` to the signal, as one more component in every mode."""
    core = np.pad(components.core, (0, 1))
    core.flat[-1] = constant
    factors = tuple(np.hstack([factor, np.ones((len(factor), 1))]) for factor in components.factors)
    return Components(core, factors)
