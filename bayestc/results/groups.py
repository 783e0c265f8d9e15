"""Builds the groups that describe cells, which a fit and predicted slices have in common."""

import numpy as np
import xarray as xr
from jaxtyping import Bool, Int

from bayestc.data.imputation_type import to_stored_names
from bayestc.data.observations import Observations
from bayestc.netcdf import codecs
from bayestc.netcdf.schema import DRAW_DIMS, CompletionKey, Dim, ObservedKey, WorkingKey, get_mode_dims
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray

STATISTIC_KEYS = (
    CompletionKey.MEAN,
    CompletionKey.SIGNAL_SD,
    CompletionKey.PREDICTIVE_SD,
    CompletionKey.MEDIAN,
)

# A compressed character array. netCDF cannot compress variable-length strings.
_IMPUTATION_TYPE_ENCODING = {"dtype": "S1", "zlib": True}


def assign_draw_coords(group: xr.Dataset) -> xr.Dataset:
    """Number the chains and the draws from 0, as ArviZ expects."""
    return group.assign_coords({dim: np.arange(group.sizes[dim]) for dim in DRAW_DIMS if dim in group.dims})


def compute_cell_statistics(
    distribution: PredictiveDistribution, excluded_mask: Bool[np.ndarray, "*cells"]
) -> dict[str, FloatArray]:
    """Return the moments and the median under `STATISTIC_KEYS`, with NaN at the excluded cells."""
    arrays = distribution.map_chunks(lambda chunk: [*chunk.compute_moments(), chunk.compute_quantile(0.5)])
    statistics = dict(zip(STATISTIC_KEYS, arrays, strict=True))
    for key, values in statistics.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(
                f"The {key} of a cell overflowed in the data's unit. Rescale the data, or try another "
                "`transform`."
            )
        values[excluded_mask] = np.nan
    return statistics


def build_completion_group(
    encoded_array: xr.DataArray,
    observations: Observations,
    distribution: PredictiveDistribution,
    imputation_types: Int[np.ndarray, "*shape"],
) -> xr.Dataset:
    """Build the dense ``completion`` group, with the coordinates and attributes of `encoded_array`."""
    dims = encoded_array.dims
    statistics = compute_cell_statistics(distribution, observations.excluded_mask)
    variables = {key: (dims, values, encoded_array.attrs) for key, values in statistics.items()}
    group = xr.Dataset(variables, encoded_array.coords)
    group[CompletionKey.OBSERVED_MASK] = (dims, observations.observed_mask)
    group[CompletionKey.IMPUTATION_TYPE] = xr.Variable(
        dims, to_stored_names(imputation_types), encoding=_IMPUTATION_TYPE_ENCODING
    )
    return group


def build_observed_group(observations: Observations) -> xr.Dataset:
    storage_indices = np.flatnonzero(observations.observed_mask)
    return xr.Dataset(
        {ObservedKey.VALUE: (Dim.OBSERVED_CELL, observations.values.ravel()[storage_indices])},
        {Dim.OBSERVED_CELL: observations.index.to_flat_indices(storage_indices)},
    )


def build_working_group(
    distribution: PredictiveDistribution, outlier_mask: Bool[np.ndarray, "*shape"]
) -> xr.Dataset:
    """Build the part of the dense ``working`` group from which the reader restores `distribution`."""
    return xr.Dataset(
        {
            **codecs.encode_transformer(distribution.transformer),
            **codecs.encode_distribution(distribution),
            WorkingKey.OUTLIERS: (get_mode_dims(outlier_mask.ndim), outlier_mask),
            **codecs.encode_residual_map(distribution.residual_map),
        }
    )
