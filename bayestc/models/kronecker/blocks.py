"""Independent blocks of a tensor, each with its own hyperparameters.

There is one block for each slice of `independent_mode`, and it keeps that mode with size 1. If
`independent_mode` is None, the whole tensor is the only block.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bayestc.data.modes import Mode
from bayestc.data.training import WeightedObservations
from bayestc.models.noise import Noise


def get_block_modes(modes: Sequence[Mode], independent_mode: int | None) -> list[Mode]:
    return [
        replace(mode, size=1, positions=None) if axis == independent_mode else mode
        for axis, mode in enumerate(modes)
    ]


def split_observations(
    observations: WeightedObservations, independent_mode: int | None
) -> list[WeightedObservations]:
    if independent_mode is None:
        return [observations]
    block_count = observations.values.shape[independent_mode]
    block_values = np.split(np.asarray(observations.values), block_count, independent_mode)
    block_weights = np.split(np.asarray(observations.weights), block_count, independent_mode)
    return [
        jax.device_put(observations._replace(values=values, weights=weights))
        for values, weights in zip(block_values, block_weights, strict=True)
    ]


def merge_signals(signals: Sequence[Float[Any, "..."]], independent_mode: int | None) -> Float[Any, "*shape"]:
    return signals[0] if independent_mode is None else jnp.concatenate(signals, independent_mode)


def merge_noises(noises: Sequence[Noise], independent_mode: int | None) -> Noise:
    return noises[0] if independent_mode is None else _pool_noises(noises, independent_mode)


@jax.jit(static_argnames="independent_mode")
def _pool_noises(noises: Sequence[Noise], independent_mode: int) -> Noise:
    """Express the block variances as multipliers of `independent_mode`, and average all other multipliers."""
    geometric_mean = jax.tree.map(lambda *leaves: jnp.exp(jnp.log(jnp.stack(leaves)).mean(axis=0)), *noises)
    block_variances = jnp.concatenate(
        [noise.variance * noise.multipliers[independent_mode] for noise in noises]
    )
    multipliers = list(geometric_mean.multipliers)
    multipliers[independent_mode] = block_variances / geometric_mean.variance
    return Noise(geometric_mean.variance, tuple(multipliers))
