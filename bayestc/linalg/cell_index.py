"""The storage formats of a tensor's cells: dense, or a subset in coordinate (COO) format.

A *cell array* has one element per stored cell. A *storage index* is an index into a flattened cell array, and
a *flat index* is a row-major index into the full tensor. The two coincide in the dense format.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, Int

from bayestc.linalg.coo_ops import BLOCK_SIZE, COOOps
from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.linalg.tensor_ops import TensorOps

type IndexArray = Int[np.ndarray, " cell"]
type CellIndexer = slice | tuple[slice | int, ...] | IndexArray  # selects cells from a cell array


@dataclass(frozen=True, eq=False)
class CellIndex(ABC):
    """The stored cells of a tensor of the given `shape`, with the NumPy operations on their cell arrays."""

    shape: tuple[int, ...]
    is_sparse: ClassVar[bool]

    @property
    @abstractmethod
    def ops(self) -> TensorOps:
        """The traceable view of this index, for use in compiled code."""

    @abstractmethod
    def to_device(self, array: np.ndarray) -> jax.Array:
        """Transfer a cell array to the devices on which `ops` processes it."""

    @abstractmethod
    def to_multi_index(self, storage_indices: IndexArray) -> tuple[IndexArray, ...]:
        """Return, per mode, the indices of the given cells along that mode."""

    @abstractmethod
    def to_flat_indices(self, storage_indices: IndexArray) -> IndexArray:
        """Return the row-major indices of the given cells in the full tensor."""

    @abstractmethod
    def broadcast_to_cells(self, array: np.ndarray) -> np.ndarray:
        """Convert an array that broadcasts against the tensor to one that broadcasts against cell arrays."""

    @abstractmethod
    def reduce_groups(
        self, ufunc: np.ufunc, array: np.ndarray, modes: Sequence[int], initial: float = 0
    ) -> np.ndarray:
        """Reduce a cell array with `ufunc`, grouping the cells by their indices along `modes`.

        The result has length 1 along every other mode, so it broadcasts against the tensor.
        """

    @abstractmethod
    def iterate_slices(self, mode: int, slice_indices: IndexArray) -> Iterator[CellIndexer]:
        """Yield the indexer that selects each slice of `mode` from a cell array.

        `slice_indices` must be in ascending order.
        """


@dataclass(frozen=True)
class DenseIndex(CellIndex):
    """Every cell of a tensor. Cell arrays have the shape of the tensor."""

    is_sparse: ClassVar[bool] = False

    @property
    def ops(self) -> TensorOps:
        return DENSE_OPS

    def to_device(self, array: np.ndarray) -> jax.Array:
        return jax.device_put(array)

    def to_multi_index(self, storage_indices: IndexArray) -> tuple[IndexArray, ...]:
        return np.unravel_index(storage_indices, self.shape)

    def to_flat_indices(self, storage_indices: IndexArray) -> IndexArray:
        return storage_indices

    def broadcast_to_cells(self, array: np.ndarray) -> np.ndarray:
        return array

    def reduce_groups(
        self, ufunc: np.ufunc, array: np.ndarray, modes: Sequence[int], initial: float = 0
    ) -> np.ndarray:
        reduced_modes = tuple(mode for mode in range(len(self.shape)) if mode not in modes)
        return ufunc.reduce(array, reduced_modes, keepdims=True, initial=initial)

    def iterate_slices(self, mode: int, slice_indices: IndexArray) -> Iterator[CellIndexer]:
        return ((slice(None),) * mode + (slice_index,) for slice_index in slice_indices)


@dataclass(frozen=True, eq=False)
class COOIndex(CellIndex):
    """A subset of the cells of a tensor. Cell arrays are vectors, sharded across `mesh` if there is one."""

    columns: tuple[IndexArray, ...]  # per mode, the index of every stored cell along that mode
    mesh: Mesh | None = None
    is_sparse: ClassVar[bool] = True

    @classmethod
    def from_flat_indices(
        cls, flat_indices: IndexArray, shape: tuple[int, ...], mesh: Mesh | None = None
    ) -> Self:
        """Index the cells at `flat_indices`, padded with copies of cell 0 to whole blocks on every device."""
        cell_count = len(flat_indices)
        device_count = 1 if mesh is None else mesh.size
        blocks_per_device = max(ceil(cell_count / (BLOCK_SIZE * device_count)), 1)
        columns = np.zeros((len(shape), blocks_per_device * BLOCK_SIZE * device_count), np.int32)
        for mode, size in enumerate(shape):
            stride = prod(shape[mode + 1 :])
            columns[mode, :cell_count] = flat_indices // stride % size
        return cls(shape, tuple(columns), mesh)

    def __len__(self) -> int:
        """Return the number of stored cells, including padding."""
        return len(self.columns[0])

    @cached_property
    def ops(self) -> TensorOps:
        return COOOps(tuple(map(self.to_device, self.columns)), self.shape, self.mesh)

    def to_device(self, array: np.ndarray) -> jax.Array:
        if self.mesh is None:
            return jax.device_put(array)
        sharding = NamedSharding(self.mesh, PartitionSpec(self.mesh.axis_names))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def to_multi_index(self, storage_indices: IndexArray) -> tuple[IndexArray, ...]:
        return tuple(column[storage_indices] for column in self.columns)

    def to_flat_indices(self, storage_indices: IndexArray) -> IndexArray:
        return np.ravel_multi_index(self.to_multi_index(storage_indices), self.shape)

    def broadcast_to_cells(self, array: np.ndarray) -> np.ndarray:
        if array.size == 1:
            return array.ravel()
        return array.take(self._compute_group_indices(array.shape))

    def reduce_groups(
        self, ufunc: np.ufunc, array: np.ndarray, modes: Sequence[int], initial: float = 0
    ) -> np.ndarray:
        group_shape = [size if mode in modes else 1 for mode, size in enumerate(self.shape)]
        group_count = prod(group_shape)
        if group_count == 1:
            return ufunc.reduce(array, initial=initial).reshape(group_shape)
        results = np.full(group_count, initial, float)
        ufunc.at(results, self._compute_group_indices(group_shape), np.asarray(array, float))
        return results.reshape(group_shape)

    def iterate_slices(self, mode: int, slice_indices: IndexArray) -> Iterator[CellIndexer]:
        column = self.columns[mode]
        storage_indices = np.flatnonzero(np.isin(column, slice_indices, kind="table"))
        storage_indices = storage_indices[np.argsort(column[storage_indices], kind="stable")]
        slice_ends = np.searchsorted(column[storage_indices], slice_indices, "right")
        return iter(np.split(storage_indices, slice_ends)[:-1])

    def _compute_group_indices(self, group_shape: Sequence[int]) -> IndexArray:
        """Return each cell's flat index in an array of `group_shape`, which broadcasts against the tensor."""
        (group_indices, _), *other_modes = (
            (column, size) for column, size in zip(self.columns, group_shape, strict=True) if size > 1
        )
        for column, size in other_modes:
            # The flat indices can overflow the int32 of the columns.
            group_indices = group_indices * np.int64(size) + column
        return group_indices


class GroupStatistics(NamedTuple):
    """Statistics of the observed cells of each group, in arrays that broadcast against the tensor."""

    counts: np.ndarray
    means: np.ndarray
    sds: np.ndarray


def compute_group_statistics(
    values: Float[np.ndarray, "*cells"], modes: Sequence[int], cell_index: CellIndex
) -> GroupStatistics:
    """Summarize the cells that are not NaN, grouped by their indices along `modes`.

    The mean of an empty group is 0, as is the sample standard deviation of a group of fewer than two cells.
    """
    observed_mask = ~np.isnan(values)
    counts = cell_index.reduce_groups(np.add, observed_mask, modes)
    sums = cell_index.reduce_groups(np.add, np.where(observed_mask, values, 0), modes)
    means = sums / np.maximum(counts, 1)
    deviations = np.where(observed_mask, values - cell_index.broadcast_to_cells(means), 0)
    sums_of_squares = cell_index.reduce_groups(np.add, deviations**2, modes)
    return GroupStatistics(counts, means, np.sqrt(sums_of_squares / np.maximum(counts - 1, 1)))
