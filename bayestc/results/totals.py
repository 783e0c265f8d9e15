"""Draws of totals over groups of cells."""

from math import ceil

import numpy as np
from jaxtyping import Float, Int

from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.aggregates import sum_by_group
from bayestc.results.reader import ResultReader

_MIN_DRAW_COUNT = 400  # over all chains, so that the ends of an interval are stable
_SIGNAL_BATCH_SIZE = 20_000_000  # draws x cells that are reconstructed at once
_SAMPLING_BATCH_SIZE = 500_000  # draws x cells to which noise is added at once, which fit in the CPU cache


def sample_totals(
    reader: ResultReader, flat_indices: IndexArray, group_ids: IndexArray
) -> Float[np.ndarray, "draw group"]:
    """Add calibrated joint draws of the missing cells of each group to its observed values.

    The draws are ordered chain by chain.
    """
    group_count = group_ids.max() + 1
    values = reader.get_values(flat_indices)
    missing_mask = np.isnan(values)
    observed_totals = np.bincount(group_ids[~missing_mask], values[~missing_mask], group_count)
    missing_totals = _sample_missing_totals(
        reader, flat_indices[missing_mask], group_ids[missing_mask], group_count
    )
    return observed_totals + missing_totals


def _sample_missing_totals(
    reader: ResultReader, flat_indices: IndexArray, group_ids: IndexArray, group_count: int
) -> Float[np.ndarray, "draw group"]:
    cell_count = len(flat_indices)
    distribution = reader.predict_cells(flat_indices)
    rng = np.random.default_rng(0)
    # If the fit has few draws, each is repeated with independent noise.
    repeat_count = ceil(_MIN_DRAW_COUNT / reader.total_draw_count)
    batch_totals = []
    for draw_indices in _split_into_batches(
        np.arange(reader.total_draw_count), cell_count, _SIGNAL_BATCH_SIZE
    ):
        signal = reader.sample_signal(flat_indices, draw_indices)
        repeated_rows = np.arange(len(signal)).repeat(repeat_count)
        for rows in _split_into_batches(repeated_rows, cell_count, _SAMPLING_BATCH_SIZE):
            samples = distribution.sample_observations(signal[rows], rng)
            batch_totals.append(sum_by_group(samples, group_ids, group_count))

    totals = reader.aggregate_calibration.apply(
        np.concatenate(batch_totals),
        distribution.compute_moments().predictive_sd,
        np.unravel_index(flat_indices, reader.shape),
        group_ids,
    )

    def sum_bounds(bounds: np.ndarray) -> Float[np.ndarray, " group"]:
        return np.bincount(group_ids, np.broadcast_to(bounds, cell_count), group_count)

    # Calibration may widen a total beyond what the bounds of its cells allow.
    return totals.clip(sum_bounds(distribution.transformer.lower), sum_bounds(distribution.transformer.upper))


def _split_into_batches(
    draw_indices: Int[np.ndarray, " draw"], cell_count: int, batch_size: int
) -> list[Int[np.ndarray, " _draw"]]:
    """Split the draws so that a batch has at most about `batch_size` values, and at least one draw."""
    batch_count = min(1 + len(draw_indices) * cell_count // batch_size, len(draw_indices))
    return np.array_split(draw_indices, batch_count)
