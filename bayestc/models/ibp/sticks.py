"""The conditionals of the sticks and of alpha given the features.

With K sticks in decreasing order, the joint density of the sticks pi and the features is proportional to

    alpha^K  min(pi)^alpha  prod_k pi_k^(count_k - 1) (1 - pi_k)^(row_count - count_k).

This is invariant to permutations of the features. The sticks are therefore sampled without an order
constraint and the features are sorted afterwards, which switches labels at no cost. The sticks are
conditionally independent given stick K + 1, the first that the truncation omits.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.runtime.random import sample_standard_gamma

_ROUND_COUNT = 8  # alpha and the shortest stick are strongly correlated, and a round has negligible cost
_SHRINKAGE_STEP_COUNT = 12


class Gamma(NamedTuple):
    concentration: float
    rate: float


def compute_log_complement(log_sticks: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(1 - stick)."""
    return jnp.log(jnp.maximum(-jnp.expm1(log_sticks), jnp.finfo(log_sticks.dtype).tiny))


def compute_feature_log_probability(
    log_sticks: Float[Array, " features"], feature_counts: Float[Array, " features"], row_count: int
) -> Float[Array, " features"]:
    """Return the log probability of each column of the features, given how many of its rows are 1.

    As a function of the log stick, this is also its unnormalized conditional log density.
    """
    return feature_counts * log_sticks + (row_count - feature_counts) * compute_log_complement(log_sticks)


def compute_alpha_conditional(log_sticks: Float[Array, " features"], prior: Gamma) -> tuple[Array, Array]:
    """Return the concentration and the rate of the gamma conditional of alpha."""
    concentration = jnp.asarray(prior.concentration + len(log_sticks), log_sticks.dtype)
    return concentration, prior.rate - log_sticks.min()


def sample_sticks(
    gamma_key: PRNGKeyArray,
    uniform_key: PRNGKeyArray,
    log_sticks: Float[Array, " features"],
    feature_counts: Float[Array, " features"],
    row_count: int,
    prior: Gamma,
) -> tuple[Float[Array, " features"], Float[Array, ""]]:
    """Sample the log sticks, in the order of `feature_counts`, and alpha."""
    dtype = log_sticks.dtype
    concentration, _ = compute_alpha_conditional(log_sticks, prior)
    gammas = sample_standard_gamma(gamma_key, jnp.full(_ROUND_COUNT, concentration))
    # In each round, row 0 samples stick K + 1, row 1 the slice heights, and the other rows the proposals.
    uniform_shape = (_ROUND_COUNT, _SHRINKAGE_STEP_COUNT + 2, len(feature_counts))
    uniforms = jax.random.uniform(uniform_key, uniform_shape, dtype, minval=jnp.finfo(dtype).tiny)

    def run_round(log_sticks: Array, variates: tuple) -> tuple:
        gamma, round_uniforms = variates
        _, rate = compute_alpha_conditional(log_sticks, prior)
        alpha = gamma / rate
        log_next_stick = log_sticks.min() + jnp.log(round_uniforms[0, 0]) / alpha
        log_density = compute_feature_log_probability(log_sticks, feature_counts, row_count)
        log_height = log_density + jnp.log(round_uniforms[1])

        # Slice sampling (Neal 2003), starting from the whole support. An accepted proposal collapses the
        # interval to that point.
        def shrink_interval(interval: tuple, uniform: Array) -> tuple:
            lower, upper = interval
            proposal = lower + uniform * (upper - lower)
            is_accepted = compute_feature_log_probability(proposal, feature_counts, row_count) >= log_height
            is_below = proposal < log_sticks
            lower = jnp.where(is_accepted | is_below, proposal, lower)
            upper = jnp.where(is_accepted | ~is_below, proposal, upper)
            return (lower, upper), None

        support = (jnp.full_like(log_sticks, log_next_stick), jnp.zeros_like(log_sticks))
        (lower, upper), _ = jax.lax.scan(shrink_interval, support, round_uniforms[2:])
        return jnp.where(lower == upper, lower, log_sticks), alpha

    alphas: Array
    log_sticks, alphas = jax.lax.scan(run_round, log_sticks, (gammas, uniforms))
    return log_sticks, alphas[-1]
