"""The relation of each cell to the observed cells, which results store as ``support``."""

from enum import IntEnum

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from bayestc.linalg.tensor import get_other_modes


class ImputationType(IntEnum):
    """The information that a cell's value is based on. Arrays hold the integer codes."""

    OBSERVED = 0
    INTERPOLATED = 1  # any missing cell that is of no other type
    EXTRAPOLATED = 2  # before the first observed cell of its series, or after the last
    NO_DATA = 3  # in a slice or a series with no observed cell
    EXCLUDED = 4


# These strings are part of the result format.
STORED_NAMES = {
    ImputationType.OBSERVED: "observed",
    ImputationType.INTERPOLATED: "interpolated",
    ImputationType.EXTRAPOLATED: "extrapolated",
    ImputationType.NO_DATA: "no data",
    ImputationType.EXCLUDED: "excluded",
}
_NAMES_BY_CODE = np.array([STORED_NAMES[code] for code in ImputationType], object)


def to_stored_names(codes: Int[np.ndarray, "*cells"]) -> Shaped[np.ndarray, "*cells"]:
    """Convert `ImputationType` codes to an object array of their stored strings."""
    return _NAMES_BY_CODE[codes]


def from_stored_names(names: Shaped[np.ndarray, " cell"]) -> Int[np.ndarray, " cell"]:
    """Convert stored strings to `ImputationType` codes."""
    return pd.Index(_NAMES_BY_CODE).get_indexer(names)


def find_empty_slices(observed_mask: Bool[np.ndarray, "*shape"], mode: int) -> Bool[np.ndarray, " size"]:
    """Return a mask of the slices of `mode` that have no observed cell."""
    return ~np.any(observed_mask, get_other_modes(observed_mask.ndim, mode))


def classify_within_series(
    observed_mask: Bool[np.ndarray, "*shape"], axis: int, positions: Float[np.ndarray, " size"]
) -> Int[np.ndarray, "*shape"]:
    """Return the type that each missing cell has in its series along `axis`, ordered by `positions`.

    The codes at observed cells have no meaning.
    """
    sort_order = np.argsort(positions)
    cumulative_counts = np.cumsum(observed_mask.take(sort_order, axis), axis, np.int32)
    cumulative_counts = cumulative_counts.take(np.argsort(sort_order), axis)
    total_counts = observed_mask.sum(axis, keepdims=True)

    codes = np.full(observed_mask.shape, ImputationType.INTERPOLATED, np.int8)
    codes[(cumulative_counts == 0) | (cumulative_counts == total_counts)] = ImputationType.EXTRAPOLATED
    codes[np.broadcast_to(total_counts == 0, codes.shape)] = ImputationType.NO_DATA
    return codes
