"""Duplicate keys and near-duplicate labels."""

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from bayestc.data.modes import ModeOrdering
from bayestc.data.observations import DenseObservations
from bayestc.data.sentinel_detection import detect_sentinels
from bayestc.tables.axes import Axis
from bayestc.tables.labels import LabelColumn
from bayestc.tables.reading import Table
from bayestc.tables.text import casefold_name

AGGREGATIONS = ("mean", "sum", "median", "min", "max")


def check_near_duplicate_labels(
    table: Table, dim: str, axis: Axis, indices_by_dim: dict[str, Int[np.ndarray, " row"]]
) -> None:
    """Reject labels such as Paris and PARIS, unless two keys that differ only in them prove them distinct."""
    comparison_keys = np.array([casefold_name(label).rstrip(".") for label in axis.coordinate], dtype=object)
    group_ids, groups = pd.factorize(comparison_keys)
    if len(groups) == len(group_ids):
        return
    row_keys = pd.DataFrame(indices_by_dim).drop_duplicates()
    merged_keys = row_keys.assign(**{dim: group_ids[row_keys[dim]]})
    colliding_groups = merged_keys.loc[merged_keys.duplicated(), dim]
    ambiguous_groups = np.setdiff1d(np.flatnonzero(np.bincount(group_ids) > 1), colliding_groups)
    if not len(ambiguous_groups):
        return

    row_counts = np.bincount(indices_by_dim[dim])
    group_indices = np.flatnonzero(group_ids == ambiguous_groups[0])
    rarest_index, *_, commonest_index = sorted(group_indices, key=lambda index: row_counts[index])
    row_index = int(np.argmax(indices_by_dim[dim] == rarest_index))
    raise ValueError(
        f"{table.format_row_location(row_index)}, column {dim!r}: {str(axis.coordinate[rarest_index])!r} "
        f"looks like another spelling of {str(axis.coordinate[commonest_index])!r}. Spell them identically, "
        "or list the column in `as_text` if they are distinct."
    )


def has_duplicate_keys(flat_indices: Int[np.ndarray, " row"]) -> bool:
    return not np.diff(np.sort(flat_indices)).all()


def make_duplicate_key_error(
    table: Table, label_columns: dict[str, LabelColumn], flat_indices: Int[np.ndarray, " row"]
) -> ValueError:
    """Return an error that identifies the first two rows of the smallest duplicate key."""
    duplicate_mask = pd.Index(flat_indices).duplicated()
    first_row, second_row = np.flatnonzero(flat_indices == flat_indices[duplicate_mask].min())[:2].tolist()
    key = ", ".join(
        f"{name}={column.format_categories()[column.codes[first_row]]!r}"
        for name, column in label_columns.items()
    )
    return ValueError(
        f"The key [{key}] is repeated, in {table.format_row_location(first_row)} and "
        f"{table.format_row_location(second_row)} ({duplicate_mask.sum():,} duplicate row(s) in total). "
        "Remove the duplicates, add the column that distinguishes them to `dims`, or pass combine='mean' or "
        "combine='sum'."
    )


def check_no_sentinels(table: Table, values: Float[np.ndarray, "variable row"]) -> None:
    """Reject a sentinel value before aggregation, after which it could no longer be detected."""
    observations = DenseObservations.from_array(xr.DataArray(values), ordering=ModeOrdering(series_axis=1))
    for code, sentinel_mask in detect_sentinels(observations):
        location = table.format_row_location(int(sentinel_mask.any(axis=0).argmax()))
        raise ValueError(
            f"{location}: {code:.10g} lies far outside the other values, in {sentinel_mask.sum():,} cell(s), "
            "and `combine` would aggregate it with them. List it in `missing`, or pass "
            "detect_sentinels=False if it is data."
        )


def aggregate_duplicate_keys(
    flat_indices: Int[np.ndarray, " row"], values: Float[np.ndarray, "variable row"], aggregation: str
) -> tuple[Int[np.ndarray, " key"], Float[np.ndarray, "variable key"]]:
    """Return the distinct `flat_indices` and their aggregated values, with NaN where all are missing."""
    order = np.lexsort(values)  # sorted so that the rounding error of a sum is independent of the row order
    groups = pd.DataFrame(values.T[order]).groupby(flat_indices[order])
    aggregated = groups.agg(aggregation).where(groups.count() > 0)
    return aggregated.index.to_numpy(), aggregated.to_numpy().T
