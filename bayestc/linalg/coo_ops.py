"""`TensorOps` for cells in coordinate (COO) format.

Time and memory scale with the number of stored cells, not with the number of cells in the tensor.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import starmap
from math import ceil
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from bayestc.linalg.tensor_ops import Factors, NormalEquations, TensorOps, TuckerGradient
from bayestc.runtime.devices import BlockSize

BLOCK_SIZE = 512  # the number of stored cells is padded to a multiple of this
_CELLS_PER_ITERATION = BlockSize(cpu=BLOCK_SIZE, gpu=2**20)

type Columns = tuple[Int[Array, " cell"], ...]  # per mode, the index of every cell along that mode


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class COOOps(TensorOps):
    """Operations on cell arrays that are vectors, processed in blocks.

    With a `mesh`, the blocks are sharded equally across its devices. Cores and factors are replicated, and
    only sums over cells are communicated.
    """

    columns: Columns
    shape: tuple[int, ...] = field(metadata={"static": True})
    mesh: Mesh | None = field(default=None, metadata={"static": True})

    def compute_outer_product(self, vectors: Sequence[Float[Array, " _size"]]) -> Float[Array, " cell"]:
        return reduce(operator.mul, map(_gather_rows, vectors, self.columns, strict=True))

    def sum_slices(self, tensor: Float[Array, " cell"], mode: int) -> Float[Array, " size"]:
        def sum_shard(_: None, indices: Array, tensor: Array) -> Array:
            return _scatter_add(jnp.zeros(self.shape[mode], tensor.dtype), indices, tensor)

        return self._map_shards(sum_shard, None, (self.columns[mode], tensor), sum_results=True)

    def sum_all_slices(self, tensor: Float[Array, " cell"]) -> tuple[Float[Array, " _size"], ...]:
        return tuple(self.sum_slices(tensor, mode) for mode in range(len(self.shape)))

    def reconstruct_tucker(self, core: Float[Array, "*ranks"], factors: Factors) -> Float[Array, " cell"]:
        def reconstruct_shard(product: _PartialProduct, columns: Columns) -> Array:
            blocks = split_into_blocks(columns, _CELLS_PER_ITERATION.get_for_backend())
            padded_signal = jax.lax.map(product.evaluate_cells, blocks).ravel()
            return padded_signal[: len(columns[0])]

        product = _PartialProduct.from_tucker(core, factors)
        return self._map_shards(reconstruct_shard, product, (self.columns,), sum_results=False)

    def compute_gradient(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        precision: Float[Array, " cell"],
        values: Float[Array, " cell"],
    ) -> TuckerGradient:
        def project_shard(product: _PartialProduct, columns: Columns, weighted_residuals: Array) -> Array:
            expanded_mode = product.modes[0]

            def add_block(total: Array, block_columns: Columns, block_residuals: Array) -> Array:
                factor_rows = product.gather_factor_rows(block_columns)
                updates = reduce(_compute_batched_outer_product, factor_rows, block_residuals)
                return _scatter_add(total, block_columns[expanded_mode], updates)

            zeros = jnp.zeros_like(product.expanded_core)
            expanded_gradient = _reduce_blocks(add_block, zeros, (columns, weighted_residuals))
            permuted_gradient = jnp.tensordot(product.factors[expanded_mode].T, expanded_gradient, 1)
            return permuted_gradient.transpose(np.argsort(product.modes))

        weighted_residuals = precision * (values - self.reconstruct_tucker(core, factors))
        product = _PartialProduct.from_tucker(core, factors)
        core_gradient = self._map_shards(
            project_shard, product, (self.columns, weighted_residuals), sum_results=True
        )
        return TuckerGradient(core_gradient, weighted_residuals.sum())

    def build_normal_equations(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        mode: int,
        precision: Float[Array, " cell"],
        values: Float[Array, " cell"],
    ) -> NormalEquations:
        size, rank = factors[mode].shape

        def build_shard_equations(product: _PartialProduct, *cell_arrays: Columns | Array) -> Array:
            def add_block(total: Array, columns: Columns, precision: Array, values: Array) -> Array:
                design = product.evaluate_cells(columns)
                current_rows = optimization_barrier(_gather_rows(product.factors[mode], columns[mode]))
                # Appending the residual to the design gives the Gram matrix and the gradient in one scatter.
                weighted_design = precision[:, None] * jnp.column_stack(
                    [design, values - _contract_rank_axis(design, current_rows)]
                )
                updates = _compute_batched_outer_product(optimization_barrier(weighted_design), design)
                return _scatter_add(total, columns[mode], updates)

            return _reduce_blocks(add_block, jnp.zeros((size, rank + 1, rank), core.dtype), cell_arrays)

        product = _PartialProduct.from_tucker(core, factors, skip=mode)
        augmented_grams = self._map_shards(
            build_shard_equations, product, (self.columns, precision, values), sum_results=True
        )
        return NormalEquations(grams=augmented_grams[:, :-1], gradient=augmented_grams[:, -1])

    def localize_state[State](self, state: State) -> State:
        return state if self.mesh is None else jax.tree.map(np.asarray, state)

    def _map_shards(
        self, function: Callable[..., Array], replicated: object, cell_arrays: tuple, sum_results: bool
    ) -> Array:
        """Evaluate ``function(replicated, *cell_arrays)`` on the shard of every device.

        The results are summed across devices if `sum_results` is true, and otherwise remain sharded.
        """
        if self.mesh is None:
            return function(replicated, *cell_arrays)
        axis_names = self.mesh.axis_names

        def evaluate_shard(replicated: object, shard_arrays: tuple) -> Array:
            result = function(replicated, *shard_arrays)
            return jax.lax.psum(result, axis_names) if sum_results else result

        replicated_spec = PartitionSpec()
        sharded_spec = PartitionSpec(axis_names)
        return jax.shard_map(
            evaluate_shard,
            mesh=self.mesh,
            in_specs=(replicated_spec, sharded_spec),
            out_specs=replicated_spec if sum_results else sharded_spec,
            check_vma=False,
        )(replicated, cell_arrays)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _PartialProduct:
    """A Tucker product whose core is premultiplied by the factor of the shortest mode.

    This removes the rank of that mode from the cost per cell.
    """

    expanded_core: Float[Array, "size *ranks"]
    factors: Factors
    # The mode of each axis of `expanded_core`. A skipped mode is the last axis, and is omitted here.
    modes: tuple[int, ...] = field(metadata={"static": True})

    @classmethod
    def from_tucker(cls, core: Float[Array, "*ranks"], factors: Factors, skip: int | None = None) -> Self:
        """Prepare the product of `core` and every factor except that of the mode `skip`."""
        axis_order = sorted(range(core.ndim), key=lambda mode: (mode == skip, len(factors[mode])))
        expanded_core = jnp.tensordot(factors[axis_order[0]], core.transpose(axis_order), 1)
        return cls(expanded_core, factors, tuple(mode for mode in axis_order if mode != skip))

    def gather_factor_rows(self, columns: Columns) -> list[Float[Array, "cell _rank"]]:
        """Return, for the cells at `columns`, the rows of the factors that remain to be applied."""
        rows = [_gather_rows(self.factors[mode], columns[mode]) for mode in self.modes[1:]]
        # Without barriers, XLA repeats a gather for every product that uses its result.
        return optimization_barrier(rows)

    def evaluate_cells(self, columns: Columns) -> Float[Array, "cell *skipped_rank"]:
        """Return the product at `columns`: a scalar per cell, or a vector if a mode is skipped."""
        product = _gather_rows(self.expanded_core, columns[self.modes[0]])
        for rows in self.gather_factor_rows(columns):
            product = optimization_barrier(_contract_rank_axis(product, rows))
        return optimization_barrier(product)


def split_into_blocks[Arrays](arrays: Arrays, max_block_size: int = BLOCK_SIZE) -> Arrays:
    """Reshape a pytree of cell vectors to equal rows of at most `max_block_size`, padding with zeros."""

    def split_array(array: Array) -> Array:
        block_count = ceil(len(array) / max_block_size)
        padding_length = -len(array) % block_count
        return jnp.pad(array, (0, padding_length)).reshape(block_count, -1)

    return jax.tree.map(split_array, arrays)


def _reduce_blocks(add_block: Callable[..., Array], initial: Array, cell_arrays: tuple) -> Array:
    """Apply ``total = add_block(total, *block)`` to each block of `cell_arrays` in turn.

    On a CPU, XLA compiles a loop body of up to eight kernels into one. A longer body takes twice the time.
    """
    blocks = split_into_blocks(cell_arrays, _CELLS_PER_ITERATION.get_for_backend())
    total, _ = jax.lax.scan(lambda total, block: (add_block(total, *block), None), initial, blocks)
    return total


def _gather_rows(array: Array, indices: Int[Array, " cell"]) -> Array:
    return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _scatter_add(total: Array, indices: Int[Array, " cell"], updates: Array) -> Array:
    return total.at[indices].add(updates, mode="promise_in_bounds", wrap_negative_indices=False)


def _contract_rank_axis(
    tensors: Float[Array, "cell rank *rest"], rows: Float[Array, "cell rank"]
) -> Float[Array, "cell *rest"]:
    """Contract `tensors` with `rows` over the rank axis, per cell.

    The sum is unrolled, so that XLA fuses it into one loop. Its reductions and matrix products over a short
    axis are much slower.
    """
    rows = rows.reshape(*rows.shape, *[1] * (tensors.ndim - 2))
    operand_pairs = zip(jnp.unstack(tensors, axis=1), jnp.unstack(rows, axis=1), strict=True)
    return reduce(operator.add, starmap(operator.mul, operand_pairs))


def _compute_batched_outer_product(
    tensors: Float[Array, "cell *rest"], rows: Float[Array, "cell rank"]
) -> Float[Array, "cell *rest rank"]:
    return tensors[..., None] * rows.reshape(len(rows), *[1] * (tensors.ndim - 1), -1)
