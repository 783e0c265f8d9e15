"""Validated input data, in dense or COO format behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import Any, Self, override

import numpy as np
import xarray as xr
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import DTypeLike

from bayestc.data.imputation_type import ImputationType, classify_within_series, find_empty_slices
from bayestc.data.labels import format_cell
from bayestc.data.modes import Mode, ModeOrdering, describe_modes, infer_ordering
from bayestc.data.sparse import SparseTensor, make_shape_placeholder
from bayestc.data.splits import ValidationSplit, split_dense, split_sparse
from bayestc.linalg.cell_index import CellIndex, COOIndex, DenseIndex, IndexArray
from bayestc.linalg.tensor import reshape_for_broadcast

_MAX_DIAGNOSTIC_CELL_COUNT = 128


@dataclass(frozen=True, eq=False)
class Observations(ABC):
    """A private float64 copy of the data, in the user's units.

    Every array over the cells has the layout of `index`: the shape of the tensor in the dense format, and
    one entry per stored cell in the COO format. Each cell is either observed, missing or excluded.

    Attributes
    ----------
    array
        The dimensions and labels. In the dense format it also holds the values.
    index
        The cells that are stored.
    values
        The observed values, with NaN at the missing and the excluded cells.
    excluded_mask
        True at the cells that do not exist, which are neither fitted nor imputed.
    ordering
        The series axis, and the axes whose numeric labels are identifiers.
    exposure
        The exposure of each cell, if the user specified one.
    """

    array: xr.DataArray
    index: CellIndex
    values: Float[np.ndarray, "*cells"]
    excluded_mask: Bool[np.ndarray, "*cells"]
    ordering: ModeOrdering
    exposure: Float[np.ndarray, "*cells"] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def is_sparse(self) -> bool:
        """Whether the format is COO. For heuristics only: the methods cover both formats."""
        return self.index.is_sparse

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        return describe_modes(self.array, self.ordering)

    @property
    def series_axis(self) -> int | None:
        """The axis that series run along: the time axis, or else another axis with ordered labels."""
        return self.ordering.series_axis

    @cached_property
    def observed_mask(self) -> Bool[np.ndarray, "*cells"]:
        return ~np.isnan(self.values)

    @cached_property
    def missing_mask(self) -> Bool[np.ndarray, "*cells"]:
        return ~self.observed_mask & ~self.excluded_mask

    @cached_property
    def observed_counts(self) -> list[Int[np.ndarray, " _size"]]:
        """The number of observed cells in each slice, by mode."""
        return [
            self.index.reduce_groups(np.add, self.observed_mask, [axis]).ravel().astype(int)
            for axis in range(len(self.shape))
        ]

    @property
    @abstractmethod
    def observed_index(self) -> COOIndex:
        """A COO index that contains every observed cell, so that host code can skip the missing cells."""

    @property
    @abstractmethod
    def _observed_selector(self) -> IndexArray | slice:
        """The key that selects the cells of `observed_index` from a flattened array over the cells."""

    def gather_observed(self, array: Shaped[np.ndarray, "*cells"]) -> Shaped[np.ndarray, " cell"]:
        """Convert an array over `index` to one over `observed_index`."""
        return array.ravel()[self._observed_selector]

    def scatter_observed(
        self, values: Shaped[np.ndarray, " cell"], fill_value: float = np.nan, dtype: DTypeLike = np.float32
    ) -> Shaped[np.ndarray, "*cells"]:
        """Convert an array over `observed_index` to one over `index`, with `fill_value` elsewhere."""
        array = np.full(self.values.shape, fill_value, dtype)
        array.ravel()[self._observed_selector] = values
        return array

    def to_sparse(self, mesh: Mesh | None = None) -> SparseObservations:
        """Convert to the COO format, sharded over `mesh`. Exclusions and the exposure are dropped."""
        return self._select_cells(self.observed_mask, mesh)

    def _select_cells(self, mask: Bool[np.ndarray, "*cells"], mesh: Mesh | None) -> SparseObservations:
        storage_indices = np.flatnonzero(mask)
        tensor = SparseTensor(
            labels=self.array.copy(data=make_shape_placeholder(self.shape)),
            cells=self.index.to_flat_indices(storage_indices),
            values=self.values.ravel()[storage_indices],
        )
        return SparseObservations.from_sparse(tensor, mesh, self.ordering)

    def format_first_cell(self, mask: Bool[np.ndarray, "*cells"]) -> str:
        """Format the labels and the value of the first cell where `mask` is true, for a message."""
        storage_index = np.argmax(mask)
        labels = format_cell(self.array, self.index.to_multi_index(storage_index))
        return f"cell [{labels}] is {self.values.flat[storage_index]:g}"

    def classify_by_slice(self, index: CellIndex) -> Int[np.ndarray, "*cells"]:
        """Classify the cells of `index` as missing cells: NO_DATA in an empty slice, else INTERPOLATED."""
        in_empty_slice = [
            index.broadcast_to_cells(reshape_for_broadcast(counts == 0, axis, len(self.shape)))
            for axis, counts in enumerate(self.observed_counts)
        ]
        return np.where(
            reduce(np.logical_or, in_empty_slice),
            np.int8(ImputationType.NO_DATA),
            np.int8(ImputationType.INTERPOLATED),
        )

    @abstractmethod
    def classify_cells(self) -> Int[np.ndarray, "*cells"]:
        """Return the `ImputationType` code of each stored cell."""

    @abstractmethod
    def count_missing_of_type(self, imputation_type: ImputationType) -> int:
        """Count the missing cells of the full tensor that have `imputation_type`."""

    @abstractmethod
    def count_missing_per_slice(self, axis: int) -> Int[np.ndarray, " size"]:
        """Count the missing cells of the full tensor in each slice of `axis`."""

    @abstractmethod
    def find_empty_series(self, axis: int) -> Int[np.ndarray, "series other_modes"]:
        """Return the indices, on the other axes, of the series along `axis` to report as having no data."""

    @abstractmethod
    def split_validation(self, fraction: float, repeat: int = 0) -> ValidationSplit:
        """Hold out about `fraction` of the observed cells. `repeat` seeds the split of dense data."""

    @abstractmethod
    def drop_cells(self, mask: Bool[np.ndarray, "*cells"]) -> Observations:
        """Return a copy in which the cells where `mask` is true are missing."""

    @abstractmethod
    def crop_block(self, block: tuple[slice, ...]) -> Observations | None:
        """Return the observations in `block`, or None if the format does not support cropping."""

    @abstractmethod
    def get_fingerprint_data(self) -> tuple[Any, ...]:
        """Return the values that identify the data in a checkpoint."""


@dataclass(frozen=True, eq=False)
class DenseObservations(Observations):
    """Observations that store every cell of the tensor."""

    @classmethod
    def from_array(
        cls,
        array: xr.DataArray,
        excluded_mask: Bool[np.ndarray, "*shape"] | None = None,
        exposure: Float[np.ndarray, "*shape"] | None = None,
        ordering: ModeOrdering | None = None,
    ) -> Self:
        """Wrap a float64 array, without copying it. It must be NaN at the missing and the excluded cells."""
        if excluded_mask is None:
            excluded_mask = np.zeros(array.shape, bool)
        ordering = ordering or infer_ordering(array)
        return cls(array, DenseIndex(array.shape), array.values, excluded_mask, ordering, exposure)

    @cached_property
    @override
    def observed_index(self) -> COOIndex:
        multi_index = self.index.to_multi_index(self._observed_selector)
        return COOIndex(self.shape, tuple(column.astype(np.int32) for column in multi_index))

    @cached_property
    @override
    def _observed_selector(self) -> IndexArray:
        return np.flatnonzero(self.observed_mask)

    @override
    def classify_cells(self) -> Int[np.ndarray, "*shape"]:
        series_axis = self.series_axis
        if series_axis is None:
            codes = np.full(self.shape, ImputationType.INTERPOLATED, np.int8)
        else:
            codes = classify_within_series(self.observed_mask, series_axis, self.modes[series_axis].positions)
        for mode in range(len(self.shape)):
            np.moveaxis(codes, mode, 0)[find_empty_slices(self.observed_mask, mode)] = ImputationType.NO_DATA
        codes[self.observed_mask] = ImputationType.OBSERVED
        codes[self.excluded_mask] = ImputationType.EXCLUDED
        return codes

    @override
    def count_missing_of_type(self, imputation_type: ImputationType) -> int:
        return int(self._missing_counts_by_type[imputation_type])

    @cached_property
    def _missing_counts_by_type(self) -> Int[np.ndarray, " type"]:
        codes = self.classify_cells()[self.missing_mask]
        return np.array([np.count_nonzero(codes == code) for code in ImputationType])

    @override
    def count_missing_per_slice(self, axis: int) -> Int[np.ndarray, " size"]:
        return self.index.reduce_groups(np.add, self.missing_mask, [axis]).ravel()

    @override
    def find_empty_series(self, axis: int) -> Int[np.ndarray, "series other_modes"]:
        return np.argwhere(self.missing_mask.any(axis) & ~self.observed_mask.any(axis))

    @override
    def split_validation(self, fraction: float, repeat: int = 0) -> ValidationSplit:
        return split_dense(self.observed_mask, self.missing_mask, fraction, repeat)

    @override
    def drop_cells(self, mask: Bool[np.ndarray, "*shape"]) -> Self:
        values = np.where(mask, np.nan, self.values)
        return replace(self, array=self.array.copy(data=values), values=values)

    @override
    def crop_block(self, block: tuple[slice, ...]) -> Self:
        exposure = None if self.exposure is None else self.exposure[block]
        return self.from_array(self.array[block].copy(), self.excluded_mask[block], exposure, self.ordering)

    @override
    def get_fingerprint_data(self) -> tuple[Any, ...]:
        return self.values, self.excluded_mask, self.exposure, self.modes, self.ordering


@dataclass(frozen=True, eq=False)
class SparseObservations(Observations):
    """Observations in COO format.

    The stored cells are the observed cells in ascending order, then a few missing cells for convergence
    diagnostics, then the padding of `index`, which is marked as excluded.

    Nearly every series of sparse data is empty, so only its slices classify a missing cell, and no series
    is reported as empty.
    """

    index: COOIndex

    @classmethod
    def from_sparse(
        cls, tensor: SparseTensor, mesh: Mesh | None = None, ordering: ModeOrdering | None = None
    ) -> Self:
        """Build the observations of `tensor`, sharded over `mesh`."""
        flat_indices = np.append(tensor.cells, _sample_diagnostic_cells(tensor))
        index = COOIndex.from_flat_indices(flat_indices, tensor.shape, mesh)
        values = np.full(len(index), np.nan)
        values[: len(tensor.cells)] = tensor.values
        padding_mask = np.zeros(len(index), bool)
        padding_mask[len(flat_indices) :] = True
        return cls(tensor.labels, index, values, padding_mask, ordering or infer_ordering(tensor.labels))

    @property
    @override
    def observed_index(self) -> COOIndex:
        return self.index

    @property
    @override
    def _observed_selector(self) -> slice:
        return slice(None)

    @override
    def to_sparse(self, mesh: Mesh | None = None) -> SparseObservations:
        return self if mesh is self.index.mesh else super().to_sparse(mesh)

    @override
    def classify_cells(self) -> Int[np.ndarray, " cell"]:
        return np.where(
            self.observed_mask, np.int8(ImputationType.OBSERVED), self.classify_by_slice(self.index)
        )

    @override
    def count_missing_of_type(self, imputation_type: ImputationType) -> int:
        nonempty_cell_count = prod(int(np.count_nonzero(counts)) for counts in self.observed_counts)
        if imputation_type == ImputationType.NO_DATA:
            return prod(self.shape) - nonempty_cell_count
        if imputation_type == ImputationType.INTERPOLATED:
            return nonempty_cell_count - int(self.observed_mask.sum())
        return 0

    @override
    def count_missing_per_slice(self, axis: int) -> Int[np.ndarray, " size"]:
        return prod(self.shape) // self.shape[axis] - self.observed_counts[axis]

    @override
    def find_empty_series(self, axis: int) -> Int[np.ndarray, "series other_modes"]:
        return np.zeros((0, len(self.shape) - 1), int)

    @override
    def split_validation(self, fraction: float, repeat: int = 0) -> ValidationSplit:
        return split_sparse(self.observed_mask, self.index, fraction)

    @override
    def drop_cells(self, mask: Bool[np.ndarray, " cell"]) -> SparseObservations:
        return self._select_cells(self.observed_mask & ~mask, self.index.mesh)

    @override
    def crop_block(self, block: tuple[slice, ...]) -> None:
        return None

    @override
    def get_fingerprint_data(self) -> tuple[Any, ...]:
        return self.values, self.index.columns, self.exposure, self.modes, self.ordering


def _sample_diagnostic_cells(tensor: SparseTensor) -> IndexArray:
    """Return the flat indices of a few missing cells, each of which lies in nonempty slices only."""
    if not len(tensor.cells):
        return tensor.cells
    rng = np.random.default_rng(0)
    # Each mode takes its slice indices from a separate sample of the observed cells.
    samples = rng.choice(tensor.cells, (len(tensor.shape), _MAX_DIAGNOSTIC_CELL_COUNT))
    multi_index = [np.unravel_index(sample, tensor.shape)[mode] for mode, sample in enumerate(samples)]
    candidates = np.unique(np.ravel_multi_index(multi_index, tensor.shape))
    nearest_observed = tensor.cells[np.searchsorted(tensor.cells, candidates) % len(tensor.cells)]
    return candidates[nearest_observed != candidates]
