"""The Gibbs sampler as a NumPyro kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.annealing import VarianceFloors, apply_floors, compute_mean_square
from bayestc.models.ibp.initialization import init_state
from bayestc.models.ibp.state import CoreConditioningState, IBPState, count_active_features
from bayestc.models.ibp.sweep import run_sweep, sample_core
from bayestc.models.ibp.target import Target
from bayestc.models.noise import Noise
from bayestc.models.numpyro_kernel import GibbsKernel, Sites

_ANNEALING_FRACTION = 0.4  # of the warm-up
_FINAL_NOISE_FLOOR = 1e-3  # relative to the mean square of the data


class JointState(NamedTuple):
    """A value of every latent variable, including the core."""

    gibbs_state: IBPState
    core: Float[Array, "columns features"]


def create_kernel(model: Callable[..., None], build_target: Callable[..., Target]) -> GibbsKernel:
    """Return the kernel for the NumPyro `model`. `build_target` takes the same arguments as `model`."""

    def prepare_target(data: Float[ArrayLike, "*shape"] | None = None, **kwargs: Any) -> Target:
        if data is None:
            raise ValueError(
                "`data` is None, but the kernel requires the observed tensor. Pass it as `data`, or use "
                "numpyro.infer.Predictive to sample from the prior."
            )
        return build_target(data, **kwargs)

    return GibbsKernel(model, prepare_target, _init_joint_state, _advance_joint_state, get_sites)


def get_sites(state: JointState, target: Target) -> Sites:
    """Return the value of every latent site of the NumPyro model, and `n_features`."""
    conditioning, log_sticks, alpha = state.gibbs_state
    features, means, variances, noise = conditioning
    breaks = jnp.exp(jnp.diff(log_sticks, prepend=0))
    return {
        "alpha": alpha,
        # A break that rounds to 1 would lie outside the support of the beta distribution.
        "breaks": jnp.minimum(breaks, 1 - jnp.finfo(state.core.dtype).eps),
        "features": features.astype(jnp.int32),
        "n_features": count_active_features(features),
        "core_variances": variances,
        **({"core_means": means} if target.unfolding.has_core_means else {}),
        "core": state.core,
        "noise_variance": noise.variance,
        **{f"noise_multipliers_{mode}": noise.multipliers[mode] for mode in target.noise_modes},
    }


def _init_joint_state(key: PRNGKeyArray, target: Target) -> JointState:
    def init_on_host(seed: Array, observations: WeightedObservations) -> IBPState:
        rng = np.random.default_rng(np.asarray(seed))
        return init_state(rng, jax.device_get(observations), target.unfolding, target.truncation)

    gibbs_state = jax.pure_callback(
        init_on_host,
        _build_state_shapes(target),
        jax.random.key_data(key),
        target.observations,
        vmap_method="sequential",
    )
    dtype = target.observations.values.dtype
    gibbs_state = jax.tree.map(lambda leaf: leaf.astype(dtype), gibbs_state)
    return JointState(gibbs_state, jnp.zeros((target.unfolding.column_count, target.truncation), dtype))


def _build_state_shapes(target: Target) -> IBPState:
    """Return the shapes and dtypes of the result of `init_state`."""

    def describe_array(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, np.float32)

    unfolding = target.unfolding
    conditioning = CoreConditioningState(
        features=describe_array(unfolding.row_count, target.truncation),
        means=describe_array(unfolding.mean_count, target.truncation),
        variances=describe_array(unfolding.variance_count),
        noise=Noise(describe_array(), tuple(map(describe_array, unfolding.shape))),
    )
    return IBPState(conditioning, log_sticks=describe_array(target.truncation), alpha=describe_array())


def _advance_joint_state(
    key: PRNGKeyArray, state: JointState, target: Target, warmup_fraction: Array
) -> JointState:
    observations, unfolding = target.observations, target.unfolding
    sweep_key, core_key = jax.random.split(key)
    # The weights may be traced, so the bucket has the full width of the unfolding.
    columns = jnp.argsort(unfolding.unfold(observations.weights) == 0, axis=1)
    row_buckets = [unfolding.build_single_bucket(columns)]
    gibbs_state = apply_floors(state.gibbs_state, _compute_floors(observations, warmup_fraction))
    with jax.enable_x64(True):
        posterior = sample_core(core_key, gibbs_state.conditioning, observations, unfolding).posterior
        gibbs_state, _ = run_sweep(
            sweep_key,
            gibbs_state,
            posterior,
            observations,
            row_buckets,
            unfolding,
            target.priors,
            warmup_fraction < 1,
        )
        core = sample_core(core_key, gibbs_state.conditioning, observations, unfolding).core
    return JointState(gibbs_state, core)


def _compute_floors(observations: WeightedObservations, warmup_fraction: Array) -> VarianceFloors:
    """Return floors that start at the mean square of the data, and are 0 after annealing."""
    progress = warmup_fraction / _ANNEALING_FRACTION
    core_floor = jnp.where(progress < 1, compute_mean_square(observations), 0)
    return VarianceFloors(noise=core_floor * _FINAL_NOISE_FLOOR**progress, core=core_floor)
