"""Lower limits on the noise variance and the core's variance, with which warm-up removes redundant features.

High noise lets features change, and a wide prior on the core penalizes every active feature.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.state import IBPState


class VarianceFloors(NamedTuple):
    noise: Float[ArrayLike, ""] = 0.0
    core: Float[ArrayLike, ""] = 0.0


@jax.jit
def apply_floors(state: IBPState, floors: VarianceFloors) -> IBPState:
    conditioning = state.conditioning
    noise_floor, core_floor = jnp.asarray(floors, conditioning.variances.dtype)
    noise = conditioning.noise._replace(variance=jnp.maximum(conditioning.noise.variance, noise_floor))
    variances = conditioning.variances.at[0].max(core_floor)
    return state._replace(conditioning=conditioning._replace(variances=variances, noise=noise))


@jax.jit
def compute_mean_square(observations: WeightedObservations) -> Float[Array, ""]:
    return jnp.sum(observations.weights * observations.values**2) / jnp.count_nonzero(observations.weights)
