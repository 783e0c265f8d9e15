"""The observation noise that all models share: one variance times a multiplier per slice of each mode.

variance ~ InverseGamma(prior)
multiplier ~ InverseGamma(SLICE_CONCENTRATION, SLICE_CONCENTRATION) along `noise_modes`, and 1 otherwise
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.tensor import compute_outer_product
from bayestc.runtime.random import sample_standard_gamma

SLICE_CONCENTRATION = 2.0


class InverseGamma(NamedTuple):
    """A prior on a variance, for data that is standardized to a root mean square of 1."""

    concentration: float
    rate: float

    def compute_log_density(self, value: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        concentration, rate = self
        log_normalizer = concentration * jnp.log(rate) - gammaln(concentration)
        return log_normalizer - (concentration + 1) * jnp.log(value) - rate / value


WEAK_NOISE_PRIOR = InverseGamma(0.1, 1e-6)


class Noise(NamedTuple):
    """The noise variance of a cell is `variance` times the multipliers of its slices."""

    variance: Float[Any, ""]
    multipliers: tuple[Float[Any, " _size"], ...]

    @classmethod
    def from_variance(cls, variance: float, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Noise:
        """Return homoscedastic noise for a tensor of the given shape."""
        multipliers = tuple(jnp.asarray(np.ones(size, dtype)) for size in shape)
        return cls(jnp.asarray(np.asarray(variance, dtype)), multipliers)

    def compute_cell_variances(self) -> Float[Array, "*shape"]:
        return self.variance * compute_outer_product(self.multipliers)

    def compute_precision(self, observations: WeightedObservations) -> Float[Array, "*cells"]:
        """Return the precision of every cell, which is 0 at a missing cell."""
        slice_precisions = [1 / multiplier for multiplier in self.multipliers]
        return observations.weights * observations.ops.compute_outer_product(slice_precisions) / self.variance

    def compute_log_prior(self, observations: WeightedObservations, prior: InverseGamma) -> Float[Array, ""]:
        slice_prior = InverseGamma(SLICE_CONCENTRATION, SLICE_CONCENTRATION)
        log_prior = prior.compute_log_density(self.variance)
        for mode, multiplier in enumerate(self.multipliers):
            log_prior += observations.noise_modes[mode] * slice_prior.compute_log_density(multiplier).sum()
        return observations.learn_noise * log_prior


def sample_noise(
    key: PRNGKeyArray,
    noise: Noise,
    residuals: Float[Array, "*cells"],
    observations: WeightedObservations,
    prior: InverseGamma,
) -> Noise:
    """Sample each mode's multipliers in turn, then the variance. All conditionals are inverse gamma."""
    multiplier_key, variance_key = jax.random.split(key)
    ops = observations.ops
    observed_mask = (observations.weights > 0).astype(residuals.dtype)
    squared_residuals = observations.weights * residuals**2

    def sample_multipliers() -> tuple[list[Array], Array]:
        slice_counts = ops.sum_all_slices(observed_mask)
        gammas = sample_standard_gamma(
            multiplier_key, SLICE_CONCENTRATION + jnp.concatenate(slice_counts) / 2
        )
        mode_offsets = np.cumsum([len(counts) for counts in slice_counts[:-1]])
        multipliers = list(noise.multipliers)
        for mode, gamma in enumerate(jnp.split(gammas, mode_offsets)):
            other_precisions = [
                jnp.ones_like(multiplier) if other_mode == mode else 1 / multiplier
                for other_mode, multiplier in enumerate(multipliers)
            ]
            slice_rss = ops.sum_slices(squared_residuals * ops.compute_outer_product(other_precisions), mode)
            sampled = (SLICE_CONCENTRATION + slice_rss / (2 * noise.variance)) / gamma
            multipliers[mode] = jnp.where(observations.noise_modes[mode], sampled, 1)
        return multipliers, jnp.sum(slice_rss / multipliers[-1])

    def reset_multipliers() -> tuple[list[Array], Array]:
        multipliers = [jnp.ones_like(multiplier, squared_residuals.dtype) for multiplier in noise.multipliers]
        return multipliers, squared_residuals.sum()

    is_heteroscedastic = jnp.any(observations.noise_modes) & observations.learn_noise
    multipliers, rss = jax.lax.cond(is_heteroscedastic, sample_multipliers, reset_multipliers)
    gamma = sample_standard_gamma(variance_key, prior.concentration + observed_mask.sum() / 2)
    variance = (prior.rate + rss / 2) / gamma
    return Noise(jnp.where(observations.learn_noise, variance, 1), tuple(multipliers))


def compute_gaussian_log_likelihood(
    residuals: Float[Array, "*cells"], precision: Float[Array, "*cells"]
) -> Float[Array, ""]:
    """Return the log likelihood summed over the cells with a positive precision."""
    log_densities = jnp.log(precision / (2 * np.pi)) - precision * residuals**2
    return jnp.sum(jnp.where(precision > 0, log_densities, 0)) / 2
