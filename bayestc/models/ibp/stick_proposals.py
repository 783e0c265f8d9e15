"""Proposals of sticks, for the Metropolis-Hastings moves that change the number of rows of a feature.

Given stick K + 1, the sticks are independent (see `sticks`). Each is proposed from an approximation to its
conditional, so that a move is accepted almost as if the sticks were marginalized.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.scipy.special import logit
from jax.scipy.stats import logistic
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.models.ibp.sticks import compute_feature_log_probability, compute_log_complement

_LOGISTIC_SCALE = 0.7  # relative to the approximate standard deviation of the logit of the stick


def sample_uniforms(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Return positive standard uniform variates in float64.

    They are generated in float32, because NumPyro's MCMC lowers the sweep outside of `jax.enable_x64`.
    """
    return jax.random.uniform(key, shape, jnp.float32, minval=jnp.finfo(jnp.float32).tiny).astype(jnp.float64)


class StickProposal(NamedTuple):
    """The logit of an active feature's stick is logistic, and the log of an inactive one's is uniform."""

    log_lower_bound: Float[Array, ""]  # the log of stick K + 1
    row_count: int

    @classmethod
    def from_sticks(
        cls,
        uniform: Float[Array, ""],
        log_sticks: Float[Array, " features"],
        alpha: Float[Array, ""],
        row_count: int,
    ) -> Self:
        """Sample stick K + 1 from its conditional."""
        return cls(log_sticks.min() + jnp.log(uniform) / alpha, row_count)

    def sample_log_sticks(
        self, uniforms: Float[Array, "*shape"], feature_counts: Float[Array, "*shape"]
    ) -> Float[Array, "*shape"]:
        location, scale = self._compute_logistic_parameters(feature_counts)
        active_log_sticks = log_sigmoid(location + scale * logit(uniforms))
        return jnp.where(feature_counts > 0, active_log_sticks, uniforms * self.log_lower_bound)

    def compute_log_weights(
        self, log_sticks: Float[Array, "*shape"], feature_counts: Float[Array, "*shape"]
    ) -> Float[Array, "*shape"]:
        """Return the log of the prior density of each feature and its stick over the proposal density."""
        location, scale = self._compute_logistic_parameters(feature_counts)
        log_complement = compute_log_complement(log_sticks)
        active_log_density = logistic.logpdf(log_sticks - log_complement, location, scale) - log_complement
        log_proposal = jnp.where(feature_counts > 0, active_log_density, -jnp.log(-self.log_lower_bound))
        log_prior = compute_feature_log_probability(log_sticks, feature_counts, self.row_count)
        return jnp.where(log_sticks >= self.log_lower_bound, log_prior - log_proposal, -jnp.inf)

    def _compute_logistic_parameters(self, feature_counts: Float[Array, "*shape"]) -> tuple[Array, Array]:
        """Approximate the logit of Beta(count, row_count - count + 1)."""
        successes = jnp.maximum(feature_counts, 1)
        failures = self.row_count - feature_counts + 1
        return jnp.log(successes / failures), _LOGISTIC_SCALE * jnp.sqrt(1 / successes + 1 / failures)
