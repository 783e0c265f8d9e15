"""Running moments of every cell, accumulated on the device that produces the draws."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from bayestc.runtime.devices import to_numpy

_MIN_VARIANCE = 1e-14


class Moments(NamedTuple):
    """The mean and the standard deviation of the draws of every cell."""

    mean: Float[np.ndarray, "*cells"]
    sd: Float[np.ndarray, "*cells"]


class MomentAccumulator(NamedTuple):
    """Sums of the deviations of draws from a `center` near their mean, which avoids float32 cancellation."""

    center: Float[Array, "*cells"]
    deviation_sum: Float[Array, "*cells"]
    squared_deviation_sum: Float[Array, "*cells"]

    @classmethod
    def from_center(cls, center: Float[ArrayLike, "*cells"]) -> Self:
        """Create an accumulator that contains no draws."""
        center = jnp.asarray(center, np.float32)
        return cls(center, jnp.zeros_like(center), jnp.zeros_like(center))

    def add_draws(
        self, signal: Float[ArrayLike, "..."], trace_indices: Int[ArrayLike, " cell"] | None = None
    ) -> tuple[MomentAccumulator, Float[Array, "... cell"]]:
        """Add one draw, or a batch of draws along the leading axes of `signal`.

        Return the updated accumulator, and `signal` at the storage indices `trace_indices` (None without
        them). The buffers of this accumulator are donated, so it must not be used again.
        """
        deviation_sum, squared_deviation_sum, traced_signal = _accumulate_draws(
            self.deviation_sum, self.squared_deviation_sum, self.center, signal, trace_indices
        )
        return MomentAccumulator(self.center, deviation_sum, squared_deviation_sum), traced_signal


@jax.jit(donate_argnames=("deviation_sum", "squared_deviation_sum"))
def _accumulate_draws(
    deviation_sum: Array,
    squared_deviation_sum: Array,
    center: Array,
    signal: Array,
    trace_indices: Array | None,
) -> tuple[Array, Array, Array | None]:
    batch_shape = signal.shape[: signal.ndim - center.ndim]
    batch_axes = tuple(range(len(batch_shape)))
    deviations = (signal - center).astype(center.dtype)
    traced_signal = None
    if trace_indices is not None:
        traced_signal = signal.reshape(*batch_shape, -1).at[..., trace_indices].get(mode="promise_in_bounds")
    deviation_sum += deviations.sum(batch_axes)
    squared_deviation_sum += (deviations**2).sum(batch_axes)
    return deviation_sum, squared_deviation_sum, traced_signal


def compute_moments(
    accumulators: Sequence[MomentAccumulator], draw_count: int, center_is_mean: bool = False
) -> Moments:
    """Combine `accumulators` that have the same center and contain `draw_count` draws in total.

    If `center_is_mean`, the center is the exact mean, and the draws estimate only the standard deviation.
    """
    sums = [(accumulator.deviation_sum, accumulator.squared_deviation_sum) for accumulator in accumulators]
    mean, sd = _compute_mean_and_sd(accumulators[0].center, sums, draw_count, center_is_mean)
    return Moments(np.array(to_numpy(mean)), np.array(to_numpy(sd)))


@jax.jit
def _compute_mean_and_sd(
    center: Array, sums: Sequence[tuple[Array, Array]], draw_count: int, center_is_mean: bool
) -> tuple[Array, Array]:
    deviation_sums, squared_deviation_sums = zip(*sums, strict=True)
    mean_deviation = sum(deviation_sums) / draw_count
    mean_squared_deviation = sum(squared_deviation_sums) / draw_count
    mean_deviation = jnp.where(center_is_mean, 0, mean_deviation)
    mean = center + mean_deviation
    return mean, jnp.sqrt(jnp.maximum(mean_squared_deviation - mean_deviation**2, _MIN_VARIANCE))
