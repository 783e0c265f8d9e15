"""The Gaussian posterior of regression coefficients, by preconditioned conjugate gradients (PCG).

The signal is D x for a `LinearOperator` D and coefficients x with identity prior covariance. Each cell is
observed with its own precision, which is 0 if it is missing. With P the diagonal matrix of those precisions,
the posterior precision of x is I + D' P D. This whitened system is stable in float32, whereas the equivalent
observed x observed system is not when the noise is small.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from bayestc.linalg.operators import LinearOperator


class PCGResult(NamedTuple):
    solution: Float[Array, "*ranks"]
    iteration_count: Int[Array, ""]
    converged: Bool[Array, ""]


class _PCGState(NamedTuple):
    """The loop state. Its vectors are flat, because XLA vectorizes loops over a short last axis poorly."""

    solution: Float[Array, " coefficient"]
    residual: Float[Array, " coefficient"]
    direction: Float[Array, " coefficient"]
    squared_residual_norm: Float[Array, ""]  # r' inv(M) r, for the residual r and the preconditioner M
    max_step_size: Float[Array, ""]
    iteration_count: Int[Array, ""]


def solve_pcg(
    operator: LinearOperator,
    precision: Float[Array, "*cells"],
    values: Float[Array, "*cells"],
    x0: Float[Array, "*ranks"],
    tolerance: Float[Array, ""] | float,
    max_iterations: Int[Array, ""] | int,
    prior_mean: Float[Array, "*ranks"] | float = 0.0,
    preconditioner: Callable[[Float[Array, "*ranks"]], Float[Array, "*ranks"]] | None = None,
) -> PCGResult:
    """Solve (I + D' P D) x = prior_mean + D' P values for the posterior mean x, starting from `x0`.

    `preconditioner` applies an approximate inverse of I + D' P D. The default is the Jacobi preconditioner.

    `tolerance` is the admissible error in posterior standard deviations: the root mean square of the
    preconditioned residual over the directions that the data informs. Unlike a relative tolerance, it needs
    no rescaling when the noise decreases or the tensor grows.
    """
    diagonal = 1 + operator.compute_gram_diagonal(precision).ravel()
    degrees_of_freedom = jnp.minimum(jnp.sum(1 - 1 / diagonal), jnp.sum(precision > 0))
    threshold = tolerance**2 * degrees_of_freedom

    def apply_preconditioner(residual: Float[Array, " coefficient"]) -> Float[Array, " coefficient"]:
        if preconditioner is None:
            return residual / diagonal
        return preconditioner(residual.reshape(x0.shape)).ravel()

    def apply_posterior_precision(vector: Float[Array, " coefficient"]) -> Float[Array, " coefficient"]:
        # For values of 0, the gradient is -D' P D vector.
        gradient = operator.compute_gradient(vector.reshape(x0.shape), precision, jnp.zeros_like(values))
        return vector - gradient.ravel()

    def run_iteration(state: _PCGState) -> _PCGState:
        product = apply_posterior_precision(state.direction)
        step_size = state.squared_residual_norm / jnp.vdot(state.direction, product)
        residual = state.residual - step_size * product
        preconditioned_residual = apply_preconditioner(residual)
        squared_residual_norm = jnp.vdot(residual, preconditioned_residual)
        solution = state.solution + step_size * state.direction
        norm_ratio = squared_residual_norm / state.squared_residual_norm
        return _PCGState(
            solution=solution,
            residual=residual,
            direction=preconditioned_residual + norm_ratio * state.direction,
            squared_residual_norm=squared_residual_norm,
            max_step_size=jnp.maximum(state.max_step_size, step_size),
            iteration_count=state.iteration_count + 1,
        )

    def exceeds_threshold(state: _PCGState) -> Bool[Array, ""]:
        # A step size above 1 reveals a direction in which the preconditioned residual underestimates the
        # squared error by that factor.
        return state.squared_residual_norm * state.max_step_size > threshold

    def should_continue(state: _PCGState) -> Bool[Array, ""]:
        return exceeds_threshold(state) & (state.iteration_count < max_iterations)

    initial_residual = (prior_mean - x0 + operator.compute_gradient(x0, precision, values)).ravel()
    initial_direction = apply_preconditioner(initial_residual)
    initial_state = _PCGState(
        solution=x0.ravel(),
        residual=initial_residual,
        direction=initial_direction,
        squared_residual_norm=jnp.vdot(initial_residual, initial_direction),
        max_step_size=jnp.ones((), x0.dtype),
        iteration_count=jnp.int32(0),
    )
    final_state = jax.lax.while_loop(should_continue, run_iteration, initial_state)
    return PCGResult(
        solution=final_state.solution.reshape(x0.shape),
        iteration_count=final_state.iteration_count,
        converged=~exceeds_threshold(final_state) & jnp.isfinite(final_state.squared_residual_norm),
    )


def sample_perturbation(
    key: PRNGKeyArray, precision: Float[Array, "*cells"], template: Float[Array, "*ranks"]
) -> tuple[Float[Array, "*ranks"], Float[Array, "*cells"]]:
    """Return a prior draw with the shape and dtype of `template`, and a noise draw for the observed cells.

    `solve_pcg` returns a posterior draw if the first is its `prior_mean` and the second is added to `values`.
    """
    normals = jax.random.normal(key, (template.size + precision.size,), template.dtype)
    noise_sd = jnp.where(precision > 0, jax.lax.rsqrt(precision), 0)
    prior_draw = normals[: template.size].reshape(template.shape)
    noise = noise_sd * normals[template.size :].reshape(precision.shape)
    return prior_draw, noise
