"""Geweke's joint distribution test: sweeps that alternate with resampled data must preserve the prior."""

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import Predictive

from bayestc.models.ibp.state import CoreConditioningState, IBPState
from bayestc.models.ibp.sweep import run_sweep, sample_core
from bayestc.models.noise import Noise

CHAIN_COUNT = 2500
SWEEP_COUNT = 4


def compute_statistics(state, core):
    features, means, variances, noise = state.conditioning
    sticks = jnp.exp(state.log_sticks)
    mean_variances = variances[np.array([1, 2, 2, 3, 3, 3])]
    return jnp.hstack(
        [
            jnp.log(jnp.hstack([state.alpha, variances, noise.variance, noise.multipliers[2]])),
            sticks,
            features.sum(0),
            features.any(0).sum(),
            jnp.sum((features.T @ features) ** 2),
            jnp.tanh(jnp.sum(features.T @ features * (means.T @ means)) / 50),
            features.sum(0) @ sticks,
            state.alpha * state.log_sticks[-1],
            jnp.sum(means**2, 1) / mean_variances,
            jnp.log(jnp.mean(core**2, 0)),
            jnp.tanh(means[0] @ core.mean(0)),
        ]
    )


def build_state(sites):
    noise = Noise(sites["noise_variance"], (jnp.ones(2), jnp.ones(5), sites["noise_multipliers_2"]))
    conditioning = CoreConditioningState(
        sites["features"].astype(float), sites["core_means"], sites["core_variances"], noise
    )
    return IBPState(conditioning, jnp.cumsum(jnp.log(sites["breaks"])), sites["alpha"])


def test_sweep_preserves_prior(problem):
    observations, unfolding, noise_modes, priors, _ = problem.target
    row_buckets = unfolding.build_row_buckets(observations.weights)

    def resample_data_and_state(carry, keys):
        state, _, signal = carry
        data_key, sweep_key, core_key = keys
        precision = state.conditioning.noise.compute_precision(observations)
        noise = jax.random.normal(data_key, unfolding.shape) / jnp.sqrt(precision)
        simulated = observations._replace(values=jnp.where(precision > 0, signal + noise, 0))
        posterior = sample_core(core_key, state.conditioning, simulated, unfolding).posterior
        state, _ = run_sweep(sweep_key, state, posterior, simulated, row_buckets, unfolding, priors)
        core, signal, _ = sample_core(core_key, state.conditioning, simulated, unfolding)
        return (state, core, signal), None

    def compute_drift(chain_inputs):
        sites, keys = chain_inputs
        initial_state = build_state(sites)
        (final_state, final_core, _), _ = jax.lax.scan(
            resample_data_and_state, (initial_state, sites["core"], sites["signal"]), keys
        )
        return compute_statistics(final_state, final_core) - compute_statistics(initial_state, sites["core"])

    sample_prior = Predictive(problem.model.numpyro_model, num_samples=CHAIN_COUNT)
    sites = sample_prior(jax.random.key(0), shape=unfolding.shape, noise_modes=noise_modes)
    assert sites["obs"].shape == (CHAIN_COUNT, *unfolding.shape)

    keys = jax.random.split(jax.random.key(1), (CHAIN_COUNT, SWEEP_COUNT, 3))
    drifts = np.asarray(jax.lax.map(compute_drift, (sites, keys)))
    z_scores = drifts.mean(0) / drifts.std(0) * np.sqrt(CHAIN_COUNT)
    assert np.max(np.abs(z_scores)) < 4, z_scores.round(1)
