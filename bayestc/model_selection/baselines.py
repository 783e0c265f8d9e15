"""Simple imputation methods, which a model should outperform on the validation cells."""

import numpy as np
from jaxtyping import Float, Int

from bayestc.data.observations import Observations
from bayestc.linalg.cell_index import CellIndex, compute_group_statistics
from bayestc.model_selection.validation import ValidationSet

type MultiIndex = tuple[Int[np.ndarray, " cell"], ...]


def compute_baseline_losses(validation: ValidationSet) -> dict[str, float]:
    """Return the loss of the best mode's slice means, and of linear interpolation if a mode is ordered."""
    if not validation.cell_count:
        return {}
    observations = validation.observations
    values = validation.get_fitted_values(include_validation=False)
    predictions_by_mode = [
        compute_group_statistics(values, [axis], observations.observed_index).means.ravel()[slice_indices]
        for axis, slice_indices in enumerate(validation.multi_index)
    ]
    slice_means = min(predictions_by_mode, key=validation.compute_loss)
    losses = {"slice mean": validation.compute_loss(slice_means)}

    if (axis := _find_interpolation_axis(observations)) is not None:
        interpolated = interpolate_fibres(
            values,
            observations.observed_index,
            axis,
            observations.modes[axis].positions,
            validation.multi_index,
        )
        interpolated = np.where(np.isnan(interpolated), slice_means, interpolated)
        losses["interpolation"] = validation.compute_loss(interpolated)
    return losses


def _find_interpolation_axis(observations: Observations) -> int | None:
    ordered_axes = [axis for axis, mode in enumerate(observations.modes) if mode.positions is not None]
    if observations.is_sparse or not ordered_axes:  # nearly all fibres of sparse data are empty
        return None
    series_axis = observations.series_axis
    return max(ordered_axes, key=observations.shape.__getitem__) if series_axis is None else series_axis


def interpolate_fibres(
    values: Float[np.ndarray, " cell"],
    index: CellIndex,
    axis: int,
    positions: Float[np.ndarray, " size"],
    query: MultiIndex,
) -> Float[np.ndarray, " query"]:
    """Interpolate linearly along `axis`, with constant extrapolation. An empty fibre gives NaN."""
    size = len(positions)
    position_ranks = np.argsort(np.argsort(positions))

    def compute_sort_keys(multi_index: MultiIndex) -> Int[np.ndarray, " cell"]:
        """Number the cells fibre by fibre, in the order of their positions."""
        fibre_index = (*multi_index[:axis], *multi_index[axis + 1 :])
        shape = (*np.delete(index.shape, axis), size)
        return np.ravel_multi_index((*fibre_index, position_ranks[multi_index[axis]]), shape)

    observed_indices = np.flatnonzero(~np.isnan(values))
    observed_keys = compute_sort_keys(index.to_multi_index(observed_indices))
    query_keys = compute_sort_keys(query)
    order = np.argsort(observed_keys)
    successors = np.searchsorted(observed_keys[order], query_keys)
    neighbors = order[np.clip([successors - 1, successors], 0, len(order) - 1)]

    neighbor_fibres, neighbor_ranks = np.divmod(observed_keys[neighbors], size)
    distances = np.abs(np.sort(positions)[neighbor_ranks] - positions[query[axis]])
    weights = (neighbor_fibres == query_keys // size) / (distances + 1e-30)
    total_weights = weights.sum(0)
    weights = weights / np.where(total_weights > 0, total_weights, np.nan)
    return np.sum(weights * values[observed_indices[neighbors]], 0)
