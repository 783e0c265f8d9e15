"""The unfolding of a tensor in COO format. Its cost depends on the stored cells and the mode sizes only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from scipy.sparse import csr_array

from bayestc.data.training import WeightedObservations
from bayestc.linalg.cell_index import CellIndex, COOIndex
from bayestc.linalg.coo_ops import BLOCK_SIZE, split_into_blocks
from bayestc.linalg.tensor import fold
from bayestc.models.ibp.unfolding import ColumnSumReader, CorePrior, RowBucket, Submatrix, Unfolding

# The ratio of a bucket's longest row to its shortest. Every bucket is compiled, and all padding is processed.
_MAX_ROW_LENGTH_RATIO = 4
_MIN_SPLITTABLE_BUCKET_SIZE = 2**14  # in cells, including padding
_MAX_SUBMATRIX_COLUMNS = 2**16
_INDEX_BYTES_PER_CELL = 60
_BYTES_PER_FEATURE_PAIR = 4  # float64, for one triangle of a symmetric matrix
_MARGINALIZED = -1  # in place of the index of a column that is not explicit


class QueryIndex(NamedTuple):
    """The cells at which the signal is computed, padded to whole blocks.

    If `rows` is None, the other fields list every column of the unfolding in order, and all rows are queried.
    """

    rows: Int[Any, " cell"] | None
    columns: Int[Any, " cell"]  # index among the explicit columns, or _MARGINALIZED
    coordinates: tuple[Int[Any, " cell"], ...]  # along the other modes


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class SparseUnfolding(Unfolding):
    """An unfolding whose entries are the stored cells. A column is explicit if it contains an observation."""

    explicit_coordinates: tuple[Int[Any, " columns"], ...]  # in lexicographic order
    cell_rows: Int[Any, " cell"]
    cell_columns: Int[Any, " cell"]  # arbitrary in a marginalized column, all of whose cells have weight 0
    query: QueryIndex

    @classmethod
    def from_index(
        cls, index: COOIndex, weights: Float[ArrayLike, " cell"], mode: int, has_core_means: bool
    ) -> Self:
        """Return the unfolding of the cells of `index`. Its arrays are in host memory."""
        column_shape = index.shape[:mode] + index.shape[mode + 1 :]
        rows = index.columns[mode]
        coordinates = (*index.columns[:mode], *index.columns[mode + 1 :])
        flat_columns = np.unique(np.ravel_multi_index(coordinates, column_shape)[np.asarray(weights) > 0])
        explicit_coordinates = _unravel_columns(flat_columns, column_shape)
        columns = _find_explicit_columns(explicit_coordinates, coordinates, column_shape)
        return cls(
            index.shape,
            mode,
            has_core_means,
            explicit_coordinates=explicit_coordinates,
            cell_rows=rows,
            cell_columns=np.maximum(columns, 0),
            query=QueryIndex(rows, columns, coordinates),
        )

    @property
    def entry_count(self) -> int:
        return len(self.cell_rows)

    @property
    def column_count(self) -> int:
        return len(self.explicit_coordinates[0])

    @property
    def column_coordinates(self) -> Sequence[Int[Any, " columns"]]:
        return self.explicit_coordinates

    @property
    def referenced_mean_mask(self) -> Bool[Array, " means"]:
        return self._count_mean_references() > 0

    def count_columns_per_mean(self, effect: int) -> Int[Array, "_slices 1"]:
        return self._count_mean_references()[self.effect_slices[effect], None]

    def _count_mean_references(self) -> Int[Array, " means"]:
        counts = jnp.zeros(self.mean_count, jnp.int32)
        for indices in self.mean_indices:
            counts = counts.at[indices].add(1)
        return counts

    def count_covered_cells(self, weights: Float[ArrayLike, " cell"]) -> int:
        observed_rows = np.unique(np.asarray(self.cell_rows)[np.asarray(weights) > 0])
        return len(observed_rows) * self.column_count

    def estimate_sweep_flops(self, observed_count: int, truncation: int) -> float:
        # The slices, each of which has a feature vector or a mean, may outnumber the cells.
        return super().estimate_sweep_flops(observed_count, truncation) + truncation**2 * sum(self.shape)

    def estimate_chain_bytes(self, truncation: int) -> int:
        # The indices, the rows' feature pairs and all Gram matrices are in memory at the same time.
        index_bytes = _INDEX_BYTES_PER_CELL * self.entry_count
        pair_bytes = _BYTES_PER_FEATURE_PAIR * (self.column_count + self.row_count) * truncation**2
        return super().estimate_chain_bytes(truncation) + index_bytes + pair_bytes

    def unfold(self, tensor: Float[Array, " cell"]) -> Float[Array, " cell"]:
        return tensor

    def sum_columns(
        self, entries: Float[Array, " cell"], row_vectors: Float[Array, "rows n"]
    ) -> Float[Array, "columns n"]:
        row_vectors = jnp.asarray(row_vectors)

        def add_block(sums: Array, block: tuple) -> tuple[Array, None]:
            rows, columns, block_entries = block
            products = block_entries[:, None] * row_vectors[rows]
            return sums.at[columns].add(products, mode="promise_in_bounds"), None

        zeros = jnp.zeros((self.column_count, row_vectors.shape[1]), jnp.result_type(entries, row_vectors))
        blocks = split_into_blocks((self.cell_rows, self.cell_columns, entries))
        sums, _ = jax.lax.scan(add_block, zeros, blocks)
        return sums

    def build_column_sum_reader(
        self, entries: Float[Array, " cell"], row_vectors: Float[Array, "rows n"]
    ) -> ColumnSumReader:
        sums = self.sum_columns(entries, row_vectors)
        return lambda start, size: jax.lax.dynamic_slice_in_dim(sums, start, size)

    def split_normals(
        self, normals: Float[Array, " normals"]
    ) -> tuple[Float[Array, " cell"], Float[Array, "columns features"]]:
        return normals[: self.entry_count], normals[self.entry_count :].reshape(self.column_count, -1)

    def compute_signal(
        self,
        features: Float[Array, "rows features"],
        core: Float[Array, "columns features"],
        prior: CorePrior | None = None,
    ) -> Float[Array, "*cells"]:
        def compute_block_signal(query: QueryIndex) -> Array:
            query_core = self._gather_core(core, prior, query)
            if query.rows is None:
                return (query_core @ features.T).astype(jnp.float32)
            return jnp.sum(query_core * features[query.rows], 1)

        signal = jax.lax.map(compute_block_signal, split_into_blocks(self.query))
        if self.query.rows is None:
            matrix = signal.reshape(-1, self.row_count)[: prod(self.column_shape)].T
            return fold(matrix, self.mode, self.shape)
        return signal.ravel()

    def _gather_core(
        self, core: Float[Array, "columns features"], prior: CorePrior | None, query: QueryIndex
    ) -> Float[Array, "cell features"]:
        """Return the core of each queried column, taking that of a marginalized one from `prior`."""
        explicit_mask = query.columns > _MARGINALIZED
        explicit_core = core[jnp.maximum(query.columns, 0)]
        if prior is None:
            return explicit_core

        def sample_column_normals(key: PRNGKeyArray, coordinates: tuple[Array, ...]) -> Array:
            # The key depends on the column alone, so that all queries give a cell the same value.
            for coordinate in coordinates:
                key = jax.random.fold_in(key, coordinate)
            return jax.random.normal(key, core.shape[1:], jnp.float32)

        def fill_from_prior() -> Array:
            prior_core = self.compute_prior_mean(prior.means, query.coordinates)
            if prior.key is not None:
                normals = jax.vmap(sample_column_normals, (None, 0))(prior.key, query.coordinates)
                prior_core += jnp.sqrt(prior.variance) * normals
            return jnp.where(explicit_mask[:, None], explicit_core, prior_core.astype(explicit_core.dtype))

        return jax.lax.cond(explicit_mask.all(), lambda: explicit_core, fill_from_prior)

    def with_query_index(self, index: CellIndex) -> Self:
        if isinstance(index, COOIndex):
            rows = index.columns[self.mode]
            coordinates = (*index.columns[: self.mode], *index.columns[self.mode + 1 :])
        else:
            rows = None
            coordinates = _list_all_columns(self.column_shape)
        columns = _find_explicit_columns(self.explicit_coordinates, coordinates, self.column_shape)
        return replace(self, query=QueryIndex(rows, columns, coordinates))

    def build_row_buckets(self, weights: Float[ArrayLike, " cell"]) -> tuple[RowBucket, ...]:
        """Group rows of similar length, so that one long row does not increase the padding of all others."""
        cell_rows = np.asarray(self.cell_rows)
        cell_columns = np.asarray(self.cell_columns)
        observed_indices = np.flatnonzero(np.asarray(weights) > 0)
        observed_indices = observed_indices[np.argsort(cell_rows[observed_indices], kind="stable")]
        row_lengths = np.bincount(cell_rows[observed_indices], minlength=self.row_count)
        row_starts = np.cumsum(row_lengths) - row_lengths

        def build_bucket(rows: Int[np.ndarray, " bucket"], width: int) -> RowBucket:
            offsets = np.arange(width)
            indices = observed_indices.take(row_starts[rows, None] + offsets, mode="clip")
            storage_indices = np.where(offsets < row_lengths[rows, None], indices, self.entry_count)
            return RowBucket(
                rows.astype(np.int32),
                cell_columns[indices].astype(np.int32),
                storage_indices.astype(np.int32),
            )

        max_unsplit_size = max(len(observed_indices) // 4, _MIN_SPLITTABLE_BUCKET_SIZE)
        remaining_rows = np.arange(self.row_count)
        buckets = []
        while len(remaining_rows):
            width = int(row_lengths[remaining_rows].max(initial=1))
            is_last = width <= _MAX_ROW_LENGTH_RATIO or len(remaining_rows) * width <= max_unsplit_size
            bucket_mask = is_last | (_MAX_ROW_LENGTH_RATIO * row_lengths[remaining_rows] >= width)
            buckets.append(build_bucket(remaining_rows[bucket_mask], width))
            remaining_rows = remaining_rows[~bucket_mask]
        return tuple(buckets)

    def sample_submatrix(self, rng: np.random.Generator, observations: WeightedObservations) -> Submatrix:
        """Select the columns with the most observations, and the rows that are observed in them.

        Those columns are the most informative about the rows. Ties are broken at random.
        """
        cell_columns = np.asarray(self.cell_columns)
        observed_mask = np.asarray(observations.weights) > 0
        column_lengths = np.bincount(cell_columns[observed_mask])
        columns = np.argsort(rng.random(len(column_lengths)) - column_lengths)[:_MAX_SUBMATRIX_COLUMNS]
        cell_mask = observed_mask & np.isin(cell_columns, columns, kind="table")
        rows, row_indices = np.unique(np.asarray(self.cell_rows)[cell_mask], return_inverse=True)
        _, column_indices = np.unique(cell_columns[cell_mask], return_inverse=True)

        def build_matrix(entries: Float[ArrayLike, " cell"]) -> csr_array:
            return csr_array((np.asarray(entries)[cell_mask].astype(float), (row_indices, column_indices)))

        return Submatrix(rows, build_matrix(observations.values), build_matrix(observations.weights))


def _unravel_columns(
    flat_columns: Int[np.ndarray, " columns"], column_shape: tuple[int, ...]
) -> tuple[Int[np.ndarray, " columns"], ...]:
    return tuple(indices.astype(np.int32) for indices in np.unravel_index(flat_columns, column_shape))


def _list_all_columns(column_shape: tuple[int, ...]) -> tuple[Int[np.ndarray, " columns"], ...]:
    """Return the coordinates of every column, padded to whole blocks by wrapping around."""
    column_count = prod(column_shape)
    block_size = min(column_count, BLOCK_SIZE)
    padded_count = column_count + -column_count % block_size
    return _unravel_columns(np.arange(padded_count) % column_count, column_shape)


def _find_explicit_columns(
    explicit_coordinates: Sequence[Int[ArrayLike, " columns"]],
    coordinates: Sequence[Int[np.ndarray, " cell"]],
    column_shape: tuple[int, ...],
) -> Int[np.ndarray, " cell"]:
    """Return the index of each column at `coordinates` among the explicit columns, or _MARGINALIZED."""
    explicit_columns = np.ravel_multi_index(tuple(map(np.asarray, explicit_coordinates)), column_shape)
    requested_columns = np.ravel_multi_index(tuple(map(np.asarray, coordinates)), column_shape)
    indices = np.searchsorted(explicit_columns, requested_columns) % len(explicit_columns)
    return np.where(explicit_columns[indices] == requested_columns, indices, _MARGINALIZED).astype(np.int32)
