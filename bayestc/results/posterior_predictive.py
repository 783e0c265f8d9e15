"""Replicates of the observed cells, for posterior predictive checks."""

import xarray as xr

from bayestc.netcdf.schema import DRAW_DIMS, Dim, Group, ObservedKey
from bayestc.results.reader import ResultReader


def build_posterior_predictive_group(reader: ResultReader, seed: int) -> xr.Dataset:
    """Sample every observed cell once per posterior draw, from the uncalibrated likelihood."""
    flat_indices = reader.observed_flat_indices
    signal = reader.sample_signal(flat_indices).reshape(*reader.draw_shape, -1)
    replicates = reader.pointwise_likelihood.sample_posterior_predictive(signal, flat_indices, seed)
    # A thinned result keeps the original numbers of its draws.
    working = reader.get_group(Group.WORKING)
    coords = {Dim.OBSERVED_CELL: flat_indices, **{dim: working[dim].values for dim in DRAW_DIMS}}
    return xr.Dataset({ObservedKey.VALUE: ((*DRAW_DIMS, Dim.OBSERVED_CELL), replicates)}, coords)
