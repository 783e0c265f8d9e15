"""The unfolding of a dense tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from bayestc.data.training import WeightedObservations
from bayestc.linalg.cell_index import CellIndex, COOIndex
from bayestc.linalg.tensor import fold, unfold, unfold_on_host
from bayestc.models.ibp.unfolding import ColumnSumReader, CorePrior, RowBucket, Submatrix, Unfolding

_MAX_SUBMATRIX_COLUMNS = 4096


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DenseUnfolding(Unfolding):
    """An unfolding whose entries form a matrix, and whose columns are all explicit."""

    query_coordinates: tuple[Int[Any, " cell"], ...] | None = None  # None queries the whole tensor

    @property
    def entry_count(self) -> int:
        return prod(self.shape)

    @property
    def column_count(self) -> int:
        return prod(self.column_shape)

    @property
    def column_coordinates(self) -> Sequence[Int[np.ndarray, " columns"]]:
        return list(np.indices(self.column_shape, np.int32).reshape(len(self.column_shape), -1))

    @property
    def referenced_mean_mask(self) -> Bool[np.ndarray, " means"]:
        return np.ones(self.mean_count, bool)

    def count_columns_per_mean(self, effect: int) -> int:
        effect_slice = self.effect_slices[effect]
        return self.column_count // (effect_slice.stop - effect_slice.start)

    def count_covered_cells(self, weights: Float[ArrayLike, "*shape"]) -> int:
        observed_mask = unfold_on_host(weights, self.mode) > 0
        return int(observed_mask.any(1).sum()) * int(observed_mask.any(0).sum())

    def unfold(self, tensor: Float[Array, "*shape"]) -> Float[Array, "rows columns"]:
        return unfold(tensor, self.mode)

    def sum_columns(
        self, entries: Float[Array, "rows columns"], row_vectors: Float[Array, "rows n"]
    ) -> Float[Array, "columns n"]:
        return entries.T @ row_vectors

    def build_column_sum_reader(
        self, entries: Float[Array, "rows columns"], row_vectors: Float[Array, "rows n"]
    ) -> ColumnSumReader:
        transposed = entries.T
        return lambda start, size: jax.lax.dynamic_slice_in_dim(transposed, start, size) @ row_vectors

    def split_normals(
        self, normals: Float[Array, " normals"]
    ) -> tuple[Float[Array, "rows columns"], Float[Array, "columns features"]]:
        column_normals = normals.reshape(self.column_count, -1)
        return column_normals[:, : self.row_count].T, column_normals[:, self.row_count :]

    def compute_signal(
        self,
        features: Float[Array, "rows features"],
        core: Float[Array, "columns features"],
        prior: CorePrior | None = None,
    ) -> Float[Array, "*cells"]:
        signal = fold(features @ core.T, self.mode, self.shape)
        return signal if self.query_coordinates is None else signal[self.query_coordinates]

    def with_query_index(self, index: CellIndex) -> Self:
        return replace(self, query_coordinates=index.columns if isinstance(index, COOIndex) else None)

    def build_row_buckets(self, weights: Float[ArrayLike, "*shape"]) -> tuple[RowBucket, ...]:
        return (self.build_single_bucket(find_observed_columns(weights, self.mode)),)

    def build_single_bucket(self, columns: Int[Any, "rows width"]) -> RowBucket:
        """Return the bucket of all rows, given each row's `columns` with the observed ones first."""
        rows = np.arange(self.row_count, dtype=np.int32)
        return RowBucket(rows, columns, columns + self.column_count * rows[:, None])

    def sample_submatrix(self, rng: np.random.Generator, observations: WeightedObservations) -> Submatrix:
        columns = rng.permutation(self.column_count)[:_MAX_SUBMATRIX_COLUMNS]
        values = unfold_on_host(observations.values, self.mode)[:, columns].astype(float)
        weights = unfold_on_host(observations.weights, self.mode)[:, columns].astype(float)
        return Submatrix(np.arange(self.row_count), values, weights)


def find_observed_columns(weights: Float[ArrayLike, "*shape"], mode: int) -> Int[np.ndarray, "rows width"]:
    """Return each row's observed columns, padded to a common width with unobserved ones."""
    missing_mask = unfold_on_host(weights, mode) == 0
    width = np.sum(~missing_mask, 1).max(initial=1)
    return np.argsort(missing_mask, axis=1, kind="stable")[:, :width].astype(np.int32)
