"""One Gibbs sweep. Every function in this module requires `jax.enable_x64`.

The blocks are compiled separately, so that another mode or truncation recompiles only those that it affects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.core import CorePosterior, CoreRegression
from bayestc.models.ibp.flips import sample_features
from bayestc.models.ibp.hierarchy import sample_hierarchy
from bayestc.models.ibp.recombination import recombine_features
from bayestc.models.ibp.split_merge import split_and_merge_features
from bayestc.models.ibp.state import CoreConditioningState, IBPState, Priors
from bayestc.models.ibp.sticks import compute_log_complement, sample_sticks
from bayestc.models.ibp.unfolding import CorePrior, RowBucket, Unfolding
from bayestc.models.noise import InverseGamma, Noise, sample_noise


class CoreDraw(NamedTuple):
    core: Float[Array, "columns features"]
    signal: Float[Array, "*cells"]
    posterior: CorePosterior  # the input of the next sweep


@jax.jit
def sample_core(
    key: PRNGKeyArray,
    conditioning: CoreConditioningState,
    observations: WeightedObservations,
    unfolding: Unfolding,
) -> CoreDraw:
    """Sample the core from its conditional, and compute the signal at the queried cells."""
    regression = conditioning.build_regression(observations, unfolding)
    normals = jax.random.normal(key, regression.prior_mean.shape, jnp.float32)
    posterior, core = regression.solve_posterior(normals)
    prior = CorePrior(conditioning.means, conditioning.core_variance, key)
    signal = unfolding.compute_signal(regression.features, core, prior)
    dtype = conditioning.features.dtype
    return CoreDraw(core.astype(dtype), signal.astype(dtype), posterior)


def run_sweep(
    key: PRNGKeyArray,
    state: IBPState,
    posterior: CorePosterior,
    observations: WeightedObservations,
    row_buckets: Sequence[RowBucket],
    unfolding: Unfolding,
    priors: Priors,
    is_warmup: Bool[Array, ""] | bool = False,
) -> tuple[IBPState, Float[Array, "*cells"]]:
    """Return the next state, and the mean of the signal given its features.

    `posterior` is that of `sample_core` for `state`. Its buffers are donated, so it cannot be used again.
    The sweep leaves the posterior invariant unless `is_warmup` is true.
    """
    # Keys are split once, outside the blocks, because every call to jax.random adds to their compile time.
    keys = jax.random.split(key, 8)
    feature_key, merge_key, normal_key, variance_key, noise_key, recombination_key, alpha_key, stick_key = (
        keys
    )
    # The flips scan the features in order, so they precede every block that leaves the sticks unsorted.
    regression, posterior = _update_features(
        feature_key, state, posterior, observations, row_buckets, unfolding
    )
    features, posterior, log_sticks = _split_and_merge_features(
        merge_key, regression, posterior, state.log_sticks, state.alpha
    )
    regression = regression._replace(features=features)
    conditioning, core, signal, signal_mean = _update_hierarchy(
        normal_key, variance_key, state.conditioning, regression, posterior, unfolding, priors.core
    )
    noise = _update_noise(noise_key, conditioning.noise, signal, observations, priors.noise)
    state = IBPState(conditioning._replace(noise=noise), log_sticks, state.alpha)
    conditioning, log_sticks, _ = _recombine_features(recombination_key, state, core, unfolding, is_warmup)
    log_sticks, alpha = _update_sticks(
        alpha_key, stick_key, log_sticks, conditioning.features.sum(0), unfolding.row_count, priors.alpha
    )
    return _sort_features(IBPState(conditioning, log_sticks, alpha)), signal_mean


@jax.jit(donate_argnames="posterior")
def _update_features(
    key: PRNGKeyArray,
    state: IBPState,
    posterior: CorePosterior,
    observations: WeightedObservations,
    row_buckets: Sequence[RowBucket],
    unfolding: Unfolding,
) -> tuple[CoreRegression, CorePosterior]:
    regression = state.conditioning.build_regression(observations, unfolding)
    prior_log_odds = state.log_sticks - compute_log_complement(state.log_sticks)
    features, posterior = sample_features(key, regression, posterior, row_buckets, prior_log_odds)
    return regression._replace(features=features), posterior


@jax.jit
def _update_hierarchy(
    normal_key: PRNGKeyArray,
    gamma_key: PRNGKeyArray,
    conditioning: CoreConditioningState,
    regression: CoreRegression,
    posterior: CorePosterior,
    unfolding: Unfolding,
    prior: InverseGamma,
) -> tuple[
    CoreConditioningState, Float[Array, "columns features"], Float[Array, "*cells"], Float[Array, "*cells"]
]:
    """Return the updated variables, draws of the core and the signal, and the signal's conditional mean."""
    core, means, variances = sample_hierarchy(
        normal_key,
        gamma_key,
        regression,
        posterior,
        conditioning.means,
        conditioning.variances,
        unfolding,
        prior,
    )
    features = regression.features.astype(core.dtype)
    # `posterior` is conditioned on the means from before this update.
    previous_prior = CorePrior(conditioning.means, conditioning.core_variance)
    signal_mean = unfolding.compute_signal(regression.features, posterior.mean, previous_prior)
    signal_mean = signal_mean.astype(core.dtype)
    signal = unfolding.compute_signal(features, core)
    return CoreConditioningState(features, means, variances, conditioning.noise), core, signal, signal_mean


@jax.jit
def _update_noise(
    key: PRNGKeyArray,
    noise: Noise,
    signal: Float[Array, "*cells"],
    observations: WeightedObservations,
    prior: InverseGamma,
) -> Noise:
    return sample_noise(key, noise, observations.values - signal, observations, prior)


_split_and_merge_features = jax.jit(split_and_merge_features, donate_argnames="posterior")
_recombine_features = jax.jit(recombine_features)
_update_sticks = jax.jit(sample_sticks)


@jax.jit
def _sort_features(state: IBPState) -> IBPState:
    conditioning, log_sticks, alpha = state
    order = jnp.argsort(-log_sticks)
    conditioning = conditioning._replace(
        features=conditioning.features[:, order], means=conditioning.means[:, order]
    )
    return IBPState(conditioning, log_sticks[order], alpha)
