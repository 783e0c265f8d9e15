"""The public sparse tensor, and the choice between dense and sparse storage of input data."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float, Int
from scipy.sparse import issparse

MAX_DENSE_CELL_COUNT = 200_000_000
SPARSE_OBSERVED_FRACTION = 0.03  # below this fraction of observed cells, the COO format is faster
_ALWAYS_DENSE_CELL_COUNT = 5_000_000
_BYTES_PER_CELL = 8


@dataclass(frozen=True, eq=False, repr=False)
class SparseTensor:
    """A labeled tensor that stores only its observed cells.

    `bayestc.from_table` returns one for a tensor of over 5 million cells of which under 3% are observed,
    and for any tensor of over 200 million cells. `bayestc.complete` accepts it as `data`.

    Parameters
    ----------
    labels : xarray.DataArray
        The dimensions, coordinates and name of the tensor. Its values are ignored, so they can be a
        broadcast scalar that takes no memory.
    cells : numpy.ndarray of int, shape (n,)
        Row-major flat indices of the observed cells, in strictly ascending order.
    values : numpy.ndarray of float, shape (n,)
        The observed values, in the order of `cells`.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from bayestc import SparseTensor
    >>> labels = xr.DataArray(np.broadcast_to(np.nan, (9000, 2000)), dims=("user", "item"))
    >>> SparseTensor(labels, cells=np.array([1, 5]), values=np.array([4.0, 2.0]))
    <bayestc.SparseTensor (user: 9,000, item: 2,000), 2 cells observed>
    """

    labels: xr.DataArray
    cells: Int[np.ndarray, " cell"]
    values: Float[np.ndarray, " cell"]

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension of the full tensor."""
        return self.labels.shape

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim}: {size:,}" for dim, size in self.labels.sizes.items())
        return f"<bayestc.SparseTensor ({sizes}), {len(self.cells):,} cells observed>"

    def to_dense(self) -> xr.DataArray:
        """Convert to a dense array.

        Returns
        -------
        xarray.DataArray
            The full tensor in float64, with NaN at the missing cells.

        Raises
        ------
        ValueError
            If the tensor has over 200 million cells.

        Examples
        --------
        >>> import numpy as np
        >>> import xarray as xr
        >>> from bayestc import SparseTensor
        >>> labels = xr.DataArray(np.broadcast_to(np.nan, (2, 3)), dims=("user", "item"))
        >>> SparseTensor(labels, np.array([1, 5]), np.array([4.0, 2.0])).to_dense().values
        array([[nan,  4., nan],
               [nan, nan,  2.]])
        """
        if self.labels.size > MAX_DENSE_CELL_COUNT:
            raise make_densify_error(
                self.shape, f"The limit is {MAX_DENSE_CELL_COUNT:,} cells; keep it sparse."
            )
        return _build_dense(self.labels, self.cells, self.values)


def make_shape_placeholder(shape: tuple[int, ...]) -> Float[np.ndarray, "*shape"]:
    """Return a read-only array of NaN that takes no memory, for a DataArray that only carries labels."""
    if prod(shape) >= 2**60 or max(shape) >= 2**31:
        raise ValueError(
            f"The shape {shape} has too many cells to index: the limits are 2^60 in total and 2^31 along a "
            "dimension. Drop a dimension, or use coarser labels."
        )
    return np.broadcast_to(np.nan, shape)


def make_densify_error(shape: tuple[int, ...], remedy: str) -> ValueError:
    """Return the error for an operation that needs the dense form of a sparse tensor."""
    cell_count = prod(shape)
    gigabytes = _BYTES_PER_CELL * cell_count / 1e9
    return ValueError(
        f"The dense tensor has {cell_count:,} cells, and would take {gigabytes:,.2f} GB. {remedy}"
    )


def build_dense_or_sparse(
    labels: xr.DataArray, flat_indices: Int[np.ndarray, " cell"], values: Float[np.ndarray, " cell"]
) -> xr.DataArray | SparseTensor:
    """Build a tensor in the format that suits its size and its fraction of observed cells.

    `flat_indices` are distinct, and in any order. A NaN in `values` marks a missing cell.
    """
    observed_mask = ~np.isnan(values)
    dense_cell_limit = max(_ALWAYS_DENSE_CELL_COUNT, observed_mask.sum() / SPARSE_OBSERVED_FRACTION)
    if labels.size <= min(dense_cell_limit, MAX_DENSE_CELL_COUNT):
        return _build_dense(labels, flat_indices, values)
    sort_order = np.argsort(flat_indices)
    sort_order = sort_order[observed_mask[sort_order]]
    return SparseTensor(labels, flat_indices[sort_order], values[sort_order].astype(float, copy=False))


def is_sparse_array(data: Any) -> bool:
    """Return whether `data` is a SciPy or pydata/sparse array, or a DataArray that wraps one."""
    raw_array = data.data if isinstance(data, xr.DataArray) else data
    return issparse(raw_array) or hasattr(raw_array, "asformat")


def from_sparse_array(data: Any) -> xr.DataArray | SparseTensor:
    """Convert a SciPy or pydata/sparse array. Its stored entries, zeros included, are the observed cells."""
    raw_array = data.data if isinstance(data, xr.DataArray) else data
    coo_array = raw_array.asformat("coo")
    _check_zeros_are_stored(coo_array)
    placeholder = make_shape_placeholder(coo_array.shape)
    labels = data.copy(data=placeholder) if isinstance(data, xr.DataArray) else xr.DataArray(placeholder)
    flat_indices = np.ravel_multi_index(tuple(coo_array.coords), coo_array.shape)
    _check_distinct_cells(flat_indices, coo_array.shape)
    return build_dense_or_sparse(labels, flat_indices, coo_array.data)


def _build_dense(
    labels: xr.DataArray, flat_indices: Int[np.ndarray, " cell"], values: Float[np.ndarray, " cell"]
) -> xr.DataArray:
    dense_values = np.full(labels.shape, np.nan)
    dense_values.ravel()[flat_indices] = values
    return labels.copy(data=dense_values)


def _check_zeros_are_stored(coo_array: Any) -> None:
    """Reject the sparse copy of a dense array with NaN at its missing cells: the copy omits the zeros."""
    cell_count = prod(coo_array.shape)
    omits_zeros = getattr(coo_array, "fill_value", 0) == 0 and coo_array.data.all()
    if not omits_zeros or coo_array.nnz >= cell_count:
        return
    nan_count = np.isnan(coo_array.data).sum()
    if nan_count > SPARSE_OBSERVED_FRACTION * cell_count:
        raise ValueError(
            f"The sparse array stores {nan_count:,} NaN entries and no zeros, so observed zeros would be "
            "treated as missing. Pass the dense array, or store only the observed cells, including zeros."
        )


def _check_distinct_cells(flat_indices: Int[np.ndarray, " cell"], shape: tuple[int, ...]) -> None:
    sorted_indices = np.sort(flat_indices)
    duplicates = sorted_indices[1:][np.diff(sorted_indices) == 0]
    if len(duplicates):
        multi_index = tuple(map(int, np.unravel_index(duplicates[0], shape)))
        raise ValueError(
            f"The sparse array stores cell {multi_index} more than once. Keep one entry, or call "
            "`sum_duplicates()` to add them."
        )
