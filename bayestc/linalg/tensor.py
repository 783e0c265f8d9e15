"""Mode products and unfoldings, with TensorLy's names and its row-major column order."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

# Unbatched matrix products are faster than batched ones at up to this ratio of their multiplication counts.
_MAX_UNBATCHED_COST_RATIO = 1.2


def unfold(tensor: Float[Array, "*shape"], mode: int) -> Float[Array, "size rest"]:
    """Return the matrix with one row per slice of `mode`."""
    return jnp.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def unfold_on_host(tensor: Float[ArrayLike, "*shape"], mode: int) -> Float[np.ndarray, "size rest"]:
    """Apply `unfold` with NumPy, so that nothing is compiled."""
    transposed = np.moveaxis(np.asarray(tensor), mode, 0)
    return transposed.reshape(len(transposed), -1)


def fold(matrix: Float[Array, "size rest"], mode: int, shape: Sequence[int]) -> Float[Array, "*shape"]:
    """Invert `unfold`."""
    return jnp.moveaxis(matrix.reshape(shape[mode], *shape[:mode], *shape[mode + 1 :]), 0, mode)


def mode_dot(
    tensor: Float[Array, "..."], matrix: Float[Array, "output_size size"], mode: int
) -> Float[Array, "..."]:
    """Multiply every fibre along `mode` by `matrix`, without transposing the tensor in memory."""
    leading_shape = tensor.shape[:mode]
    size = tensor.shape[mode]
    trailing_shape = tensor.shape[mode + 1 :]
    if prod(leading_shape) == 1:
        product = matrix @ tensor.reshape(size, -1)
    elif prod(trailing_shape) == 1:
        product = tensor.reshape(-1, size) @ matrix.T
    else:
        product = jnp.matmul(matrix, tensor.reshape(prod(leading_shape), size, prod(trailing_shape)))
    return product.reshape(*leading_shape, len(matrix), *trailing_shape)


def multi_mode_dot(
    tensor: Float[Array, "..."], matrices: Sequence[Float[Array, "_ _"]], skip: int | None = None
) -> Float[Array, "..."]:
    """Multiply every mode except `skip` by its matrix."""
    matrix_shapes = {mode: matrix.shape for mode, matrix in enumerate(matrices) if mode != skip}
    # The greedy order starts with the product that shrinks the tensor most.
    greedy_order = sorted(matrix_shapes, key=lambda mode: matrix_shapes[mode][0] / matrix_shapes[mode][1])
    greedy_cost = _count_multiplications([matrix_shapes[mode] for mode in greedy_order])
    reverse_cost = _count_multiplications([matrix_shapes[mode] for mode in reversed(matrix_shapes)])
    if len(matrix_shapes) == tensor.ndim and reverse_cost <= _MAX_UNBATCHED_COST_RATIO * greedy_cost:
        # In reverse order, each product contracts the last axis and prepends its output axis: no batching.
        for matrix in reversed(matrices):
            tensor = jnp.tensordot(matrix, tensor.reshape(-1, matrix.shape[1]), (1, 1))
        return tensor.reshape([len(matrix) for matrix in matrices])
    for mode in greedy_order:
        tensor = mode_dot(tensor, matrices[mode], mode)
    return tensor


def _count_multiplications(matrix_shapes: Sequence[tuple[int, ...]]) -> float:
    """Count the multiplications per input cell of successive mode products with matrices of these shapes."""
    size_ratios = [output_size / input_size for output_size, input_size in matrix_shapes]
    return sum(output_size * prod(size_ratios[:step]) for step, (output_size, _) in enumerate(matrix_shapes))


def compute_outer_product[Vector](vectors: Sequence[Vector]) -> Vector:
    """Return the outer product of NumPy or JAX vectors."""
    return reduce(lambda product, vector: product[..., None] * vector, vectors)  # type: ignore[index]


def compute_mode_gram(tensor: Float[Array, "*shape"], mode: int) -> Float[Array, "size size"]:
    """Return the unfolding along `mode` times its transpose."""
    other_modes = get_other_modes(tensor.ndim, mode)
    return jnp.tensordot(tensor, tensor, (other_modes, other_modes))


def get_other_modes(order: int, mode: int) -> tuple[int, ...]:
    """Return all modes except `mode` of a tensor with `order` modes."""
    return tuple(other_mode for other_mode in range(order) if other_mode != mode)


def reshape_for_broadcast[Vector](vector: Vector, mode: int, order: int) -> Vector:
    """Reshape a NumPy or JAX vector to lie along `mode` of a tensor with `order` modes."""
    return vector.reshape([-1 if axis == mode else 1 for axis in range(order)])  # type: ignore[attr-defined]


def slice_rows[Tensor](array: Tensor, rows: slice) -> Tensor:
    """Return ``array[rows]``, or `array` itself if it broadcasts along the first axis."""
    return array if len(array) == 1 else array[rows]  # type: ignore[arg-type, index]
