"""The conditional distributions of the Tucker model, given the ranks and the noise."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.linalg.factor_conditional import FactorConditional, compute_factor_conditional
from bayestc.linalg.operators import InterceptOperator, KroneckerOperator
from bayestc.linalg.pcg import PCGResult, solve_pcg
from bayestc.linalg.tensor import compute_outer_product, multi_mode_dot
from bayestc.linalg.tensor_ops import TensorOps
from bayestc.models.noise import InverseGamma
from bayestc.models.tucker.state import TuckerPriors, TuckerState
from bayestc.runtime.random import sample_standard_gamma


class ColumnConditional(NamedTuple):
    """The normal-inverse-gamma conditional of the mean and the variance of each column of a factor.

    variance ~ variance_marginal, and mean | variance ~ Normal(center, variance / pseudo_count)
    """

    variance_marginal: InverseGamma
    center: Float[Array | np.ndarray, " rank"]
    pseudo_count: int  # the number of rows, plus 1 for the prior of the mean


def compute_mode_conditional(
    state: TuckerState,
    mode: int,
    values: Float[Array, "*cells"],
    precision: Float[Array, "*cells"],
    ops: TensorOps,
) -> FactorConditional:
    """Return the conditional of the factor of `mode`."""
    return compute_factor_conditional(
        state.core,
        state.factors,
        mode,
        precision,
        values - state.intercept,
        state.column_means[mode],
        state.column_variances[mode],
        ops,
    )


def compute_column_conditional(
    factor: Float[Array | np.ndarray, "size rank"], priors: TuckerPriors
) -> ColumnConditional:
    """Return the conditional of the column means and variances of a NumPy or JAX factor."""
    size, rank = factor.shape
    prior = priors.build_column_prior(rank)
    center = factor.sum(0) / (size + 1)
    sum_of_squares = ((factor - center[None]) ** 2).sum(0) + center**2
    variance_marginal = InverseGamma._make((prior.concentration + size / 2, prior.rate + sum_of_squares / 2))
    return ColumnConditional(variance_marginal, center, size + 1)


def update_core(
    state: TuckerState,
    prior_normals: Float[Array, " coefficient"],
    cell_normals: Float[Array, "*cells"],
    values: Float[Array, "*cells"],
    precision: Float[Array, "*cells"],
    ops: TensorOps,
    priors: TuckerPriors,
) -> tuple[TuckerState, PCGResult]:
    """Sample the core and the intercept jointly: perturb the prior and the data, and solve for the mean.

    The prior of the core is invariant under rotations, so the solve uses the basis in which the columns of
    each factor are orthogonal. That basis suits the diagonal preconditioner.
    """
    bases = [
        jax.lax.linalg.eigh((factor.T * slice_precision[None]) @ factor, symmetrize_input=False)[0]
        for factor, slice_precision in zip(state.factors, ops.sum_all_slices(precision), strict=True)
    ]
    rotated_factors = tuple(factor @ basis for factor, basis in zip(state.factors, bases, strict=True))
    operator = InterceptOperator(KroneckerOperator(rotated_factors, ops), priors.intercept_sd)
    rotated_core = multi_mode_dot(state.core, [basis.T for basis in bases])
    current = operator.pack_coefficients(rotated_core, state.intercept)

    # The casts keep a float64 `sweep_config` from promoting a float32 state.
    config = state.sweep_config
    relaxation = jnp.asarray(1 - config.correlation, current.dtype)
    perturbation_scale = jnp.sqrt((1 + config.correlation) / (1 - config.correlation)).astype(current.dtype)
    noise = cell_normals * jnp.where(precision > 0, perturbation_scale * jax.lax.rsqrt(precision), 0)
    result = solve_pcg(
        operator,
        precision,
        values + noise,
        current,
        config.tolerance,
        config.max_iterations,
        prior_mean=perturbation_scale * prior_normals,
    )
    rotated_core, intercept = operator.unpack_coefficients(current + relaxation * (result.solution - current))
    core = multi_mode_dot(rotated_core, bases) * compute_outer_product(state.compute_active_masks())
    return state._replace(core=core, intercept=intercept), result


def sample_blocks(
    key: PRNGKeyArray,
    state: TuckerState,
    values: Float[Array, "*cells"],
    precision: Float[Array, "*cells"],
    ops: TensorOps,
    priors: TuckerPriors,
) -> tuple[TuckerState, PCGResult]:
    """Sample each factor, then the core with the intercept, then the column means and variances."""
    parameter_key, cell_key, gamma_key = jax.random.split(key, 3)
    prior_normals, *mode_normals = _sample_parameter_normals(parameter_key, state)
    cell_normals = jax.random.normal(cell_key, values.shape, state.core.dtype)

    state = _update_factors(state, [normals[:-1] for normals in mode_normals], values, precision, ops)
    state, result = update_core(state, prior_normals, cell_normals, values, precision, ops, priors)
    state = _update_column_parameters(gamma_key, state, [normals[-1] for normals in mode_normals], priors)
    return state, result


def _sample_parameter_normals(key: PRNGKeyArray, state: TuckerState) -> list[Float[Array, "..."]]:
    """Return standard normal variates for the core with the intercept, and then for each mode.

    A mode has a row for each slice, and a last row for its column means. Every call of the generator is
    slow to compile, so all variates come from one call.
    """
    shapes = [(state.core.size + 1,), *((len(factor) + 1, factor.shape[1]) for factor in state.factors)]
    sizes = [prod(shape) for shape in shapes]
    normals = jax.random.normal(key, (sum(sizes),), state.core.dtype)
    return list(map(jnp.reshape, jnp.split(normals, np.cumsum(sizes[:-1])), shapes, strict=True))


def _update_factors(
    state: TuckerState,
    factor_normals: Sequence[Float[Array, "_size _padded_rank"]],
    values: Float[Array, "*cells"],
    precision: Float[Array, "*cells"],
    ops: TensorOps,
) -> TuckerState:
    factors = list(state.factors)
    for mode, active_mask in enumerate(state.compute_active_masks()):
        conditional = compute_mode_conditional(state, mode, values, precision, ops)
        factor = conditional.transform_normals(factor_normals[mode], state.sweep_config.correlation)
        factors[mode] = factor * active_mask[None]
        state = state._replace(factors=tuple(factors))
    return state


def _update_column_parameters(
    key: PRNGKeyArray,
    state: TuckerState,
    mean_normals: Sequence[Float[Array, " _padded_rank"]],
    priors: TuckerPriors,
) -> TuckerState:
    conditionals = [compute_column_conditional(factor, priors) for factor in state.factors]
    concentrations = jnp.concatenate(
        [conditional.variance_marginal.concentration for conditional in conditionals], dtype=state.core.dtype
    )
    mode_gammas = jnp.split(sample_standard_gamma(key, concentrations), np.cumsum(state.core.shape[:-1]))

    column_means, column_variances = [], []
    for conditional, gammas, normals, active_mask in zip(
        conditionals, mode_gammas, mean_normals, state.compute_active_masks(), strict=True
    ):
        variances = conditional.variance_marginal.rate / gammas
        means = conditional.center + jnp.sqrt(variances / conditional.pseudo_count) * normals
        column_means.append(active_mask * means)
        column_variances.append(variances)
    return state._replace(column_means=tuple(column_means), column_variances=tuple(column_variances))
