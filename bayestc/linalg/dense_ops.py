"""`TensorOps` for tensors that store every cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayestc.linalg.tensor import (
    compute_outer_product,
    get_other_modes,
    multi_mode_dot,
    reshape_for_broadcast,
    unfold,
)
from bayestc.linalg.tensor_ops import Factors, NormalEquations, TensorOps, TuckerGradient
from bayestc.runtime.devices import BlockSize

# Elements in the largest temporary array of a chunk: its cells, or the pairwise products of design rows.
_CHUNK_SIZE = BlockSize(cpu=2**19, gpu=2**26)
# An axis of this length can be split finely enough. Among such axes the earliest is the fastest to slice.
_SUFFICIENT_AXIS_LENGTH = 32


@jax.tree_util.register_static
@dataclass(frozen=True)
class DenseOps(TensorOps):
    """Operations on cell arrays that have the shape of the tensor."""

    def compute_outer_product(self, vectors: Sequence[Float[Array, " _size"]]) -> Float[Array, "*shape"]:
        return compute_outer_product(vectors)

    def sum_slices(self, tensor: Float[Array, "*shape"], mode: int) -> Float[Array, " size"]:
        return tensor.sum(get_other_modes(tensor.ndim, mode))

    def sum_all_slices(self, tensor: Float[Array, "*shape"]) -> tuple[Float[Array, " _size"], ...]:
        return tuple(self.sum_slices(tensor, mode) for mode in range(tensor.ndim))

    def reconstruct_tucker(self, core: Float[Array, "*ranks"], factors: Factors) -> Float[Array, "*shape"]:
        return multi_mode_dot(core, factors)

    def compute_gradient(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        precision: Float[Array, "*shape"],
        values: Float[Array, "*shape"],
    ) -> TuckerGradient:
        weighted_residuals = precision * (values - multi_mode_dot(core, factors))
        core_gradient = multi_mode_dot(weighted_residuals, [factor.T for factor in factors])
        return TuckerGradient(core_gradient, weighted_residuals.sum())

    def build_normal_equations(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        mode: int,
        precision: Float[Array, "*shape"],
        values: Float[Array, "*shape"],
    ) -> NormalEquations:
        rank = core.shape[mode]
        other_modes = get_other_modes(core.ndim, mode)
        chunk_axis = max(other_modes, key=lambda axis: min(values.shape[axis], _SUFFICIENT_AXIS_LENGTH))
        axis_order = (mode, chunk_axis, *(axis for axis in other_modes if axis != chunk_axis))
        # The Gram matrices are symmetric, so only their lower triangles are computed, in packed form.
        lower_rows, lower_columns = np.tril_indices(rank)

        def build_packed_equations(
            chunk_factor: Array, chunk_precision: Array, chunk_values: Array
        ) -> tuple[Array, Array]:
            matrices = [chunk_factor if axis == chunk_axis else factors[axis] for axis in axis_order]
            design = unfold(multi_mode_dot(core.transpose(axis_order), matrices, skip=0), 0)
            # Without the barrier, XLA repeats the transposition at every use of these tensors.
            weights, targets = jax.lax.optimization_barrier(
                [unfold(tensor.transpose(axis_order), 0) for tensor in (chunk_precision, chunk_values)]
            )
            residuals = targets - factors[mode] @ design
            packed_grams = weights @ (design[lower_rows] * design[lower_columns]).T
            return packed_grams, (weights * residuals) @ design.T

        packed_size = len(lower_rows)
        cells_per_slice = values.size // values.shape[mode]
        temporary_size = cells_per_slice * max(packed_size, values.shape[mode])
        chunk_count = ceil(temporary_size / _CHUNK_SIZE.get_for_backend())
        packed_grams, gradient = _sum_over_chunks(
            build_packed_equations, chunk_count, chunk_axis, factors[chunk_axis], precision, values
        )
        packed_indices = np.empty((rank, rank), np.int32)
        packed_indices[lower_rows, lower_columns] = np.arange(packed_size)
        packed_indices[lower_columns, lower_rows] = np.arange(packed_size)
        return NormalEquations(packed_grams[:, packed_indices], gradient)


DENSE_OPS = DenseOps()


def _sum_over_chunks[Sums](
    function: Callable[[Array, Array, Array], Sums],
    max_chunk_count: int,
    axis: int,
    factor: Float[Array, "size rank"],
    precision: Float[Array, "*shape"],
    values: Float[Array, "*shape"],
) -> Sums:
    """Sum ``function(factor, precision, values)`` over equal chunks along `axis`, the mode of `factor`."""
    if max_chunk_count == 1:
        return function(factor, precision, values)
    axis_length = len(factor)
    chunk_length = ceil(axis_length / max_chunk_count)

    def evaluate_chunk(chunk_index: Array | int) -> Sums:
        # The last chunk may overlap the previous one. The repeated slices get a precision of 0.
        start = jnp.minimum(chunk_index * chunk_length, axis_length - chunk_length)
        is_new_slice = start + jnp.arange(chunk_length) >= chunk_index * chunk_length
        mask = reshape_for_broadcast(is_new_slice, axis, values.ndim)
        slice_chunk = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=chunk_length)
        return function(
            slice_chunk(factor), mask * slice_chunk(precision, axis=axis), slice_chunk(values, axis=axis)
        )

    def add_chunk(chunk_index: Array, totals: Sums) -> Sums:
        return jax.tree.map(jnp.add, totals, evaluate_chunk(chunk_index))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate_chunk, 0))
    return jax.lax.fori_loop(0, ceil(axis_length / chunk_length), add_chunk, zeros)
