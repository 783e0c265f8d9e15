"""The validated arguments of the NumPyro model, which the model and its kernel share."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from bayestc.data.modes import find_axis
from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.dense_unfolding import DenseUnfolding
from bayestc.models.ibp.state import Priors


class Target(NamedTuple):
    """Everything that defines the target distribution."""

    observations: WeightedObservations
    unfolding: DenseUnfolding
    noise_modes: tuple[int, ...]
    priors: Priors
    truncation: int


def get_tensor_shape(data: Float[ArrayLike, "*shape"] | None, shape: Sequence[int] | None) -> tuple[int, ...]:
    """Return the shape of `data`, or `shape` if there is no data."""
    if data is not None:
        shape = np.shape(data)
    if shape is None:
        raise ValueError(
            "`data` and `shape` are both None. Pass the tensor as `data`, or its `shape` to sample one."
        )
    if np.size(shape) < 2:
        raise ValueError(f"The tensor has shape {shape}. Pass a tensor with at least two dimensions.")
    return tuple(map(int, shape))


def resolve_axis(mode: int | str, order: int) -> int:
    """Return the index of `mode` in an unlabeled tensor, whose modes are named dim_0, dim_1, ..."""
    return find_axis([f"dim_{axis}" for axis in range(order)], mode)


def build_observations(
    data: Float[ArrayLike, "*shape"], weights: Float[ArrayLike, "*shape"] | None, noise_modes: Sequence[int]
) -> WeightedObservations:
    """Give the NaN cells of `data` the value 0 and the weight 0. `data` and `weights` may be traced."""
    values = jnp.asarray(data, float)
    weights = jnp.ones_like(values) if weights is None else jnp.asarray(weights, float)
    missing_mask = jnp.isnan(values)
    return WeightedObservations(
        values=jnp.where(missing_mask, 0, values),
        weights=jnp.where(missing_mask, 0, weights),
        noise_modes=jnp.asarray(np.isin(range(values.ndim), noise_modes)),
        learn_noise=jnp.asarray(True),
    )
