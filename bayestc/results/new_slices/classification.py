"""The imputation type of each cell of new slices."""

import numpy as np
import xarray as xr
from jaxtyping import Int

from bayestc.data.imputation_type import ImputationType, find_empty_slices
from bayestc.data.modes import infer_ordering
from bayestc.data.observations import DenseObservations, Observations
from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.models.new_slices import NewSlices


def classify_new_cells(
    training_observations: Observations, new_observations: Observations, new_slices: NewSlices
) -> Int[np.ndarray, "*shape"]:
    """Return the `ImputationType` code that each new cell would have in a fit to all the data.

    The exception is an empty slice along the series axis, such as a forecast. In a series with training data
    it is interpolated or extrapolated, according to its position, instead of having no data.
    """
    axis = new_slices.axis
    template = training_observations.array
    new_dim = template.dims[axis]
    ordering = training_observations.ordering
    is_series_axis = ordering.series_axis == axis
    training_positions = training_observations.modes[axis].positions
    new_positions = new_slices.positions

    coords = {
        dim: template.get_index(dim) for dim in template.dims if dim != new_dim and dim in template.indexes
    }
    if is_series_axis and new_positions is not None and new_dim in template.indexes:
        coords[new_dim] = template.get_index(new_dim).append(new_observations.array.get_index(new_dim))
    values = np.concatenate([training_observations.values, new_observations.values], axis)
    combined_array = xr.DataArray(values, coords, template.dims)
    if is_series_axis and new_positions is None:  # the new slices have no known position in their series
        ordering = infer_ordering(combined_array)
    combined_codes = DenseObservations.from_array(combined_array, ordering=ordering).classify_cells()
    codes = combined_codes.take(template.shape[axis] + np.arange(new_slices.size), axis)

    if is_series_axis and training_positions is not None and new_positions is not None:
        is_interior = (training_positions.min() < new_positions) & (new_positions < training_positions.max())
        slice_codes = np.where(is_interior, ImputationType.INTERPOLATED, ImputationType.EXTRAPOLATED)
        is_empty_slice = find_empty_slices(new_observations.observed_mask, axis)
        has_training_data = training_observations.observed_mask.any(axis, keepdims=True)
        is_predicted_by_position = (
            reshape_for_broadcast(is_empty_slice, axis, values.ndim) & has_training_data
        )
        codes = np.where(
            is_predicted_by_position & (codes == ImputationType.NO_DATA),
            reshape_for_broadcast(slice_codes, axis, values.ndim),
            codes,
        )
    return np.select(
        [new_observations.excluded_mask, new_observations.observed_mask],
        [ImputationType.EXCLUDED.value, ImputationType.OBSERVED.value],
        codes,
    )
