"""The conditionals of the core's prior means and variances.

means of effect e ~ Normal(0, variances[1 + e])
column of the core ~ Normal(sum of the column's means, variances[0])
"""

from math import prod

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayestc.models.ibp.core import CorePosterior, CoreRegression
from bayestc.models.ibp.unfolding import Unfolding
from bayestc.models.noise import InverseGamma
from bayestc.runtime.random import sample_standard_gamma

_ROUND_COUNT = 2  # if columns have few cells, the core and its means mix slowly, and a round is cheap


def compute_mean_conditional(
    effect: int,
    core: Float[Array, "columns features"],
    means: Float[Array, "means features"],
    variances: Float[Array, " variances"],
    unfolding: Unfolding,
) -> tuple[Float[Array, "_slices features"], Float[Array, "..."]]:
    """Return the location and the variance of the means of `effect`, which are independent and normal."""
    mean_indices = unfolding.mean_indices[effect]
    effect_slice = unfolding.effect_slices[effect]
    partial_residuals = core - unfolding.compute_prior_mean(means) + means[mean_indices]
    variance = 1 / (unfolding.count_columns_per_mean(effect) / variances[0] + 1 / variances[1 + effect])
    residual_sums = jax.ops.segment_sum(
        partial_residuals, mean_indices - effect_slice.start, effect_slice.stop - effect_slice.start
    )
    return variance / variances[0] * residual_sums, variance


def compute_variance_conditionals(
    core: Float[Array, "columns features"],
    means: Float[Array, "means features"],
    active_mask: Bool[Array, " features"],
    unfolding: Unfolding,
    prior: InverseGamma,
) -> tuple[Float[Array, " variances"], Float[Array, " variances"]]:
    """Return the concentrations and the rates of the variances, which are independent and inverse gamma.

    The core and the means of inactive features are marginalized, as are means that no column references.
    """
    referenced_mask = unfolding.referenced_mean_mask
    deviations = [core - unfolding.compute_prior_mean(means)]
    deviations += [(referenced_mask[:, None] * means)[indices] for indices in unfolding.effect_slices]
    vector_counts = [len(core), *(referenced_mask[indices].sum() for indices in unfolding.effect_slices)]
    sample_sizes = active_mask.sum(dtype=core.dtype) * jnp.array(vector_counts, core.dtype)
    sums_of_squares = jnp.stack([jnp.sum(active_mask[None] * deviation**2) for deviation in deviations])
    return prior.concentration + sample_sizes / 2, prior.rate + sums_of_squares / 2


def sample_hierarchy(
    normal_key: PRNGKeyArray,
    gamma_key: PRNGKeyArray,
    regression: CoreRegression,
    posterior: CorePosterior,
    means: Float[Array, "means features"],
    variances: Float[Array, " variances"],
    unfolding: Unfolding,
    prior: InverseGamma,
) -> tuple[Float[Array, "columns features"], Float[Array, "means features"], Float[Array, " variances"]]:
    """Sample the core, its means and its variances. The core is valid only for the active features."""
    round_count = _ROUND_COUNT if unfolding.has_core_means else 1
    core_normal_shape = (round_count, regression.precision.size + regression.prior_mean.size)
    mean_normal_shape = (round_count + 1, *means.shape)  # the last set samples the marginalized means
    core_normal_count = prod(core_normal_shape)
    normals = jax.random.normal(normal_key, (core_normal_count + prod(mean_normal_shape),), jnp.float32)
    core_normals = normals[:core_normal_count].reshape(core_normal_shape)
    mean_normals = normals[core_normal_count:].reshape(mean_normal_shape)

    def sample_core_and_means(round_index: int, carry: tuple) -> tuple:
        _, means = carry
        prior_shift = (
            unfolding.compute_prior_mean(means) - regression.prior_mean
        ) / regression.prior_variance
        perturbation = regression.compute_perturbation(core_normals[round_index])
        core = posterior.compute_shifted_mean(prior_shift + perturbation).astype(means.dtype)
        for effect, indices in enumerate(unfolding.effect_slices):
            location, variance = compute_mean_conditional(effect, core, means, variances, unfolding)
            means = means.at[indices].set(location + jnp.sqrt(variance) * mean_normals[round_index][indices])
        return core, means

    initial_core = posterior.mean.astype(means.dtype)
    core, means = jax.lax.fori_loop(0, round_count, sample_core_and_means, (initial_core, means))
    active_mask = regression.features.any(0)
    concentrations, rates = compute_variance_conditionals(core, means, active_mask, unfolding, prior)
    variances = rates / sample_standard_gamma(gamma_key, concentrations)
    prior_draws = jnp.sqrt(variances[1 + unfolding.effect_ids])[:, None] * mean_normals[-1]
    means = jnp.where(unfolding.referenced_mean_mask[:, None] & active_mask[None], means, prior_draws)
    return core, means, variances
