"""The interface through which the sampler accesses the cells: the tensor unfolded along one mode.

The prior mean of the core is a sum of *effects*: a global effect that all columns share, and one effect for
each other mode, which has one mean per slice. The means of all effects are stacked in one matrix.
The shape ``*entries`` denotes an array over the cells after `Unfolding.unfold`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.cell_index import CellIndex

# Maps (first column, batch size) to the column sums of that batch.
type ColumnSumReader = Callable[[Int[Array, ""], int], Float[Array, "batch n"]]
type Matrix = Any  # a NumPy array or a SciPy sparse array

_CHAIN_BYTES_PER_CELL = 100
_CHAIN_BYTES_PER_COVARIANCE_ENTRY = 24


class RowBucket(NamedTuple):
    """A group of rows. Each lists its observed cells, then cells of weight 0 up to a common width."""

    rows: Int[Any, " bucket"]
    columns: Int[Any, "bucket width"]
    storage_indices: Int[Any, "bucket width"]  # into the flattened entries; out of bounds means weight 0


class CorePrior(NamedTuple):
    """The prior of the columns whose core is marginalized.

    Their signal is computed from a prior draw, or from the prior mean if `key` is None.
    """

    means: Float[Array, "means features"]
    variance: Float[Array, ""]
    key: PRNGKeyArray | None = None


class Submatrix(NamedTuple):
    """A subset of the rows and columns of the unfolding, in host memory."""

    rows: Int[np.ndarray, " row"]
    values: Matrix
    weights: Matrix


@dataclass(frozen=True, eq=False)
class Unfolding(ABC):
    """A tensor of the given `shape`, viewed as a matrix whose rows are the slices of `mode`.

    The *explicit* columns are those whose core is instantiated. The core of any other is marginalized.
    """

    shape: tuple[int, ...] = field(metadata={"static": True})
    mode: int = field(metadata={"static": True})
    has_core_means: bool = field(metadata={"static": True})

    @property
    def row_count(self) -> int:
        return self.shape[self.mode]

    @property
    def column_shape(self) -> tuple[int, ...]:
        """The sizes of the other modes."""
        return self.shape[: self.mode] + self.shape[self.mode + 1 :]

    @property
    def effect_slices(self) -> list[slice]:
        """The range of each effect in the stacked means."""
        if not self.has_core_means:
            return []
        sizes = [1, *(self.column_shape[axis] for axis in self._effect_axes)]
        return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]

    @property
    def effect_ids(self) -> Int[np.ndarray, " means"]:
        """The effect to which each of the stacked means belongs."""
        sizes = np.array([effect_slice.stop - effect_slice.start for effect_slice in self.effect_slices], int)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    @property
    def mean_count(self) -> int:
        return len(self.effect_ids)

    @property
    def variance_count(self) -> int:
        """The core has one variance, and so has each effect."""
        return 1 + len(self.effect_slices)

    @property
    def mean_indices(self) -> list[Int[Any, " columns"]]:
        """For each effect, the index of each explicit column's mean in the stacked means."""
        return self._get_mean_indices(self.column_coordinates)

    @property
    def _effect_axes(self) -> list[int]:
        # An effect with one slice would duplicate the global effect, and one with a slice per column would
        # duplicate the core.
        return [axis for axis, size in enumerate(self.column_shape) if 1 < size < prod(self.column_shape)]

    def _get_mean_indices(self, coordinates: Sequence[Any]) -> list[Any]:
        slice_indices = [0 * coordinates[0], *(coordinates[axis] for axis in self._effect_axes)]
        return [
            effect_slice.start + indices
            for effect_slice, indices in zip(self.effect_slices, slice_indices, strict=False)
        ]

    def compute_prior_mean(
        self, means: Float[Array, "means features"], coordinates: Sequence[Array] | None = None
    ) -> Float[Array, "columns features"]:
        """Return the core's prior mean in the columns at `coordinates`, by default the explicit ones."""
        if coordinates is None:
            coordinates = self.column_coordinates
        zeros = jnp.zeros((len(coordinates[0]), means.shape[1]), means.dtype)
        return sum((means[indices] for indices in self._get_mean_indices(coordinates)), zeros)

    def estimate_sweep_flops(self, observed_count: int, truncation: int) -> float:
        """Return the approximate operation count of one sweep."""
        return truncation**2 * (observed_count + self.column_count * truncation / 2)

    def estimate_chain_bytes(self, truncation: int) -> int:
        """Return the approximate working memory of one chain."""
        covariance_bytes = _CHAIN_BYTES_PER_COVARIANCE_ENTRY * self.column_count * truncation**2
        return _CHAIN_BYTES_PER_CELL * self.entry_count + covariance_bytes

    @property
    @abstractmethod
    def entry_count(self) -> int:
        """The size of an array over the entries."""

    @property
    @abstractmethod
    def column_count(self) -> int:
        """The number of explicit columns."""

    @property
    @abstractmethod
    def column_coordinates(self) -> Sequence[Int[Any, " columns"]]:
        """The indices of the explicit columns along each of the other modes."""

    @property
    @abstractmethod
    def referenced_mean_mask(self) -> Bool[Any, " means"]:
        """Whether each mean contributes to at least one explicit column."""

    @abstractmethod
    def count_columns_per_mean(self, effect: int) -> int | Int[Array, "_slices 1"]:
        """Count the explicit columns to which each mean of `effect` contributes."""

    @abstractmethod
    def count_covered_cells(self, weights: Float[ArrayLike, "*cells"]) -> int:
        """Count the cells of the tensor whose row and whose column both contain an observation."""

    @abstractmethod
    def unfold(self, tensor: Float[Array, "*cells"]) -> Float[Array, "*entries"]: ...

    @abstractmethod
    def sum_columns(
        self, entries: Float[Array, "*entries"], row_vectors: Float[Array, "rows n"]
    ) -> Float[Array, "columns n"]:
        """Return ``entries.T @ row_vectors`` for the explicit columns."""

    @abstractmethod
    def build_column_sum_reader(
        self, entries: Float[Array, "*entries"], row_vectors: Float[Array, "rows n"]
    ) -> ColumnSumReader:
        """Return a function that gives `sum_columns` for a batch of consecutive columns."""

    @abstractmethod
    def split_normals(
        self, normals: Float[Array, " normals"]
    ) -> tuple[Float[Array, "*entries"], Float[Array, "columns features"]]:
        """Assign one variate to each entry, and the remaining ones to the core."""

    @abstractmethod
    def compute_signal(
        self,
        features: Float[Array, "rows features"],
        core: Float[Array, "columns features"],
        prior: CorePrior | None = None,
    ) -> Float[Array, "*cells"]:
        """Return the signal at the queried cells. Without `prior`, it is valid only in explicit columns."""

    @abstractmethod
    def with_query_index(self, index: CellIndex) -> Self:
        """Return a copy whose queried cells are those of `index`, instead of the training cells."""

    @abstractmethod
    def build_row_buckets(self, weights: Float[ArrayLike, "*cells"]) -> tuple[RowBucket, ...]:
        """Partition the rows into buckets, on the host."""

    @abstractmethod
    def sample_submatrix(self, rng: np.random.Generator, observations: WeightedObservations) -> Submatrix:
        """Return a submatrix that is large enough to initialize a chain."""
