"""The Gaussian conditional of one factor of a Tucker product, given the core and the other factors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.linalg.tensor_ops import Factors, TensorOps

_JITTER_PER_RANK = 4  # relative increase of the Gram diagonal, in machine epsilons


class FactorConditional(NamedTuple):
    """Independent Gaussian rows. Row i has precision U' U, where U = ``upper_cholesky[..., i]``."""

    current_factor: Float[Array, "size rank"]
    upper_cholesky: Float[Array, "rank rank size"]
    whitened_step: Float[Array, "rank size"]  # U (mean - current row)

    def transform_normals(
        self, normals: Float[Array, "size rank"], correlation: float = 0.0
    ) -> Float[Array, "size rank"]:
        """Map standard normal variates to a draw that has the given `correlation` with `current_factor`.

        With the default `correlation`, `normals` of 0 give the conditional mean.
        """
        whitened = (1 - correlation) * self.whitened_step + (1 - correlation**2) ** 0.5 * normals.T
        return self.current_factor + _solve_upper_triangular(self.upper_cholesky, whitened).T


def compute_factor_conditional(
    core: Float[Array, "*ranks"],
    factors: Factors,
    mode: int,
    precision: Float[Array, "*cells"],
    values: Float[Array, "*cells"],
    prior_mean: Float[Array, " rank"],
    prior_variance: Float[Array, " rank"],
    ops: TensorOps = DENSE_OPS,
) -> FactorConditional:
    """Return the conditional of the rows of ``factors[mode]``. The row of an empty slice follows the prior.

    With D the unfolded product of the core and the other factors, and P the precisions of a slice, a row has
    precision diag(1 / prior_variance) + D P D', and its mean solves the normal equations.
    """
    grams, gradient = ops.build_normal_equations(core, factors, mode, precision, values)
    current_factor = factors[mode]
    rank = current_factor.shape[1]
    # A slice with fewer observed cells than the rank and almost no noise is numerically singular.
    jitter = _JITTER_PER_RANK * rank * jnp.finfo(grams.dtype).eps * np.eye(rank, dtype=grams.dtype)
    row_precisions = grams * (1 + jitter)[None] + jnp.diag(1 / prior_variance)[None]
    # Solving for the step from the current rows keeps both rounding error and jitter from biasing the mean.
    gradient += (prior_mean[None] - current_factor) / prior_variance[None]
    augmented_systems = jnp.concatenate([row_precisions, gradient[..., None]], 2).transpose(1, 2, 0)
    factorized_systems = _factorize_augmented_systems(augmented_systems)
    return FactorConditional(current_factor, factorized_systems[:, :-1], factorized_systems[:, -1])


def _factorize_augmented_systems(
    systems: Float[Array, "rank rank+1 size"],
) -> Float[Array, "rank rank+1 size"]:
    """Reduce [A | b] to [U | inv(U') b] by Cholesky elimination, where A = U' U.

    Every step is vectorized over the systems, which lie along the last axis. LAPACK, called on one small
    matrix at a time, takes several times as long.
    """
    rank = len(systems)

    def eliminate_pivot(remainder: Array, pivot: Int[Array, ""]) -> tuple[Array, Array]:
        row = jnp.where(jnp.arange(rank + 1)[:, None] >= pivot, remainder[pivot], 0)
        row = jax.lax.optimization_barrier(row * jax.lax.rsqrt(row[pivot])[None])
        return remainder - row[:rank, None] * row[None], row

    _, rows = jax.lax.scan(eliminate_pivot, systems, jnp.arange(rank))
    return rows


def _solve_upper_triangular(
    upper: Float[Array, "rank rank size"], right_hand_side: Float[Array, "rank size"]
) -> Float[Array, "rank size"]:
    """Solve by back substitution, vectorized over the systems along the last axis."""
    upper = jnp.asarray(upper)
    right_hand_side = jnp.asarray(right_hand_side, upper.dtype)

    def substitute_pivot(remainder: Array, pivot: Int[Array, ""]) -> tuple[Array, Array]:
        unknown = remainder[pivot] / upper[pivot, pivot]
        return remainder - upper[:, pivot] * unknown[None], unknown

    pivots = jnp.arange(len(right_hand_side))
    _, solution = jax.lax.scan(substitute_pivot, right_hand_side, pivots, reverse=True)
    return solution
