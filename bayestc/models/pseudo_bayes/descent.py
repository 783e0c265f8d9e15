"""One descent step on the pseudo-Bayesian cost at a fixed trade-off nu. Equation numbers are Chen and Song's.

The covariance of each mode is represented as ``root @ root.T``, where the root has orthogonal columns. The
signal is a whitened core multiplied by every root. No covariance is inverted, so its eigenvalues can
approach 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from bayestc.linalg.operators import InterceptOperator, KroneckerOperator
from bayestc.linalg.pcg import solve_pcg
from bayestc.linalg.tensor import compute_mode_gram, mode_dot, multi_mode_dot

INTERCEPT_SD = 2.0
_PCG_TOLERANCE = 1e-3


class Parameters(NamedTuple):
    """The covariances and the signal. The arrays may be on the host or on the device."""

    roots: tuple[Float[Any, "_size _rank"], ...]  # columns in descending order of norm
    core: Float[Any, "*ranks"]
    intercept: Float[Any, ""]

    @classmethod
    def from_shape(cls, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Self:
        """Return identity covariances and a signal of 0."""
        roots = tuple(np.eye(size, dtype=dtype) for size in shape)
        return jax.device_put(cls(roots, np.zeros(shape, dtype), np.zeros((), dtype)))


@jax.jit
def reconstruct_signal(parameters: Parameters) -> Float[Array, "*shape"]:
    return multi_mode_dot(parameters.core, parameters.roots) + parameters.intercept


def compute_log_determinant_penalty(
    roots: Sequence[Float[Array, "_size _size"]], observed_fraction: Float[Array, ""], nu: float
) -> Float[Array, ""]:
    """Return the log determinant terms of the cost, divided by the number of cells in the tensor."""
    return jnp.log(nu) + sum(
        jnp.log1p(eigenvalues).mean()
        for eigenvalues in _compute_scaled_eigenvalues(roots, observed_fraction, nu)
    )


@jax.jit
def update_signal(
    parameters: Parameters,
    values: Float[Array, "*shape"],
    weights: Float[Array, "*shape"],
    nu: float,
    max_pcg_iterations: int,
) -> Parameters:
    """Move the core and the intercept toward their posterior mean given the covariances (equation 4)."""
    operator = InterceptOperator(KroneckerOperator(parameters.roots), INTERCEPT_SD)
    precision = weights / nu
    x0 = operator.pack_coefficients(parameters.core, parameters.intercept)
    result = solve_pcg(operator, precision, values, x0, _PCG_TOLERANCE, max_pcg_iterations)
    core, intercept = operator.unpack_coefficients(result.solution)
    return Parameters(parameters.roots, core, intercept)


@jax.jit
def run_descent_step(
    parameters: Parameters,
    values: Float[Array, "*shape"],
    weights: Float[Array, "*shape"],
    nu: float,
    max_pcg_iterations: int,
) -> tuple[Parameters, Float[Array, ""]]:
    """Update the signal, then each covariance (equations 20 and 22).

    Also returns the upper bound on the cost (equation 10) at the input `parameters`. At a fixed `nu`, no step
    increases this bound.
    """
    observed_fraction = weights.mean()
    data_term = jnp.sum(weights * (values - reconstruct_signal(parameters)) ** 2) / nu
    cost = data_term + values.size * compute_log_determinant_penalty(parameters.roots, observed_fraction, nu)
    cost += jnp.sum(parameters.core**2) + (parameters.intercept / INTERCEPT_SD) ** 2

    _, core, intercept = update_signal(parameters, values, weights, nu, max_pcg_iterations)
    scaled_eigenvalues = _compute_scaled_eigenvalues(parameters.roots, observed_fraction, nu)
    updated_roots = []
    for mode, (root, eigenvalues) in enumerate(zip(parameters.roots, scaled_eigenvalues, strict=True)):
        # The updated covariance is root @ update @ root.T.
        update = jnp.diag(1 / (1 + eigenvalues)) + compute_mode_gram(core, mode) * (len(root) / core.size)
        cholesky_factor = jax.lax.linalg.cholesky(update, symmetrize_input=False)
        unrotated_root = root @ cholesky_factor
        # Negating the Gram matrix sorts the orthogonalized columns by descending norm.
        rotation, _ = jax.lax.linalg.eigh(-unrotated_root.T @ unrotated_root, symmetrize_input=False)
        updated_roots.append(unrotated_root @ rotation)
        # The core receives the inverse transformation, so that the signal is unchanged.
        core = mode_dot(core, jax.lax.linalg.triangular_solve(cholesky_factor, rotation.T, lower=True), mode)
    return Parameters(tuple(updated_roots), core, intercept), cost


def _compute_scaled_eigenvalues(
    roots: Sequence[Float[Array, "_size _size"]], observed_fraction: Float[Array, ""], nu: float
) -> list[Float[Array, " _size"]]:
    """Return the eigenvalues of each covariance, scaled so that the penalty on each is ``log1p`` of it."""
    return [(observed_fraction / nu) ** (1 / len(roots)) * jnp.sum(root**2, axis=0) for root in roots]
