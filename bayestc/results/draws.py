"""Draws of cells, of regions and of the whole tensor, in the data's unit."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from jaxtyping import Float

from bayestc.data.imputation_type import ImputationType
from bayestc.data.labels import format_cells
from bayestc.netcdf.schema import DRAW_DIMS, Dim, Group, PosteriorKey
from bayestc.results.groups import assign_draw_coords
from bayestc.results.reader import MAX_SIGNAL_SIZE, DenseResultReader, ResultReader
from bayestc.results.selection import find_cells, group_cells, select_region
from bayestc.results.totals import sample_totals

type Reduction = Literal["sum", "mean"]


def sample_cells(reader: ResultReader, index: Any) -> xr.DataTree:
    """Return the draws of the signal at the cells of `index`, with NaN at the excluded cells."""
    flat_indices = find_cells(reader.template, index)
    distribution = reader.predict_cells(flat_indices)
    signal = distribution.inverse_transform_signal(reader.sample_signal(flat_indices))
    signal[:, reader.get_imputation_types(flat_indices) == ImputationType.EXCLUDED] = np.nan
    return _build_draw_tree(reader, signal, {Dim.CELL: format_cells(reader.template, flat_indices)})


def sample_region(reader: ResultReader, where: Any, reduce: Reduction, by: Sequence[Hashable]) -> xr.DataTree:
    """Return draws of the sum or the mean of the cells that `where` selects, grouped by the names in `by`."""
    if reduce not in ("sum", "mean"):
        raise ValueError(f"Unknown reduce {reduce!r}. Set `reduce` to 'sum' or 'mean'.")
    flat_indices = select_region(reader.template, {} if where is None else where)
    flat_indices = flat_indices[reader.get_imputation_types(flat_indices) != ImputationType.EXCLUDED]
    if not len(flat_indices):
        raise ValueError("The region holds no cell that is not excluded. Widen `where`.")

    def sample_groups(group_ids: np.ndarray) -> Float[np.ndarray, "draw group"]:
        totals = sample_totals(reader, flat_indices, group_ids)
        return totals / np.bincount(group_ids) if reduce == "mean" else totals

    if not by:
        return _build_draw_tree(reader, sample_groups(np.zeros(len(flat_indices), int))[:, 0], {})
    group_ids, group_labels = group_cells(reader.template, flat_indices, by)
    region_names = [
        ", ".join(f"{name}={label}" for name, label in zip(by, labels, strict=True))
        for labels in group_labels.itertuples(index=False)
    ]
    return _build_draw_tree(reader, sample_groups(group_ids), {"region": np.array(region_names, object)})


def sample_imputations(reader: DenseResultReader, count: int, seed: int) -> xr.DataArray:
    """Return `count` copies of the data, each with one joint draw of measurements at its missing cells."""
    observations = reader.observations
    max_count = max(MAX_SIGNAL_SIZE // observations.values.size, 1)
    if not isinstance(count, int | np.integer) or not 1 <= count <= max_count:
        raise ValueError(f"`count` is {count!r}. Pass an integer from 1 to {max_count:,}.")

    rng = np.random.default_rng(seed)
    draw_count = reader.total_draw_count
    # Evenly spaced draws, with a random offset, have the least autocorrelation.
    draw_indices = (np.arange(count) * draw_count // count + rng.integers(draw_count)) % draw_count
    missing_indices = np.flatnonzero(observations.missing_mask)
    signal = reader.sample_signal(missing_indices, draw_indices)

    imputations = np.tile(observations.values.ravel(), (count, 1))
    imputations[:, missing_indices] = reader.predict_cells(missing_indices).sample_observations(signal, rng)
    return reader.to_data_array(imputations.reshape(count, *reader.shape), leading_dim="imputation")


def _build_draw_tree(
    reader: ResultReader, draws: Float[np.ndarray, "draw *labels"], coords: dict[str, np.ndarray]
) -> xr.DataTree:
    """Wrap `draws`, which are ordered chain by chain, as ``posterior["signal"]`` for ArviZ."""
    chain_count, _ = reader.draw_shape
    values = draws.reshape(chain_count, len(draws) // chain_count, *draws.shape[1:])
    posterior = xr.Dataset({PosteriorKey.SIGNAL: ((*DRAW_DIMS, *coords), values)}, coords)
    return xr.DataTree.from_dict({Group.POSTERIOR: assign_draw_coords(posterior)})
