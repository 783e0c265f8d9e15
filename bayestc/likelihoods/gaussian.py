"""The Gaussian likelihood."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from bayestc.likelihoods.base import CellValues, ContinuousLikelihood, PseudoObservations
from bayestc.preprocessing.transforms import FloatArray

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True)
class Gaussian(ContinuousLikelihood):
    """Normal noise whose variance is the dispersion."""

    name = "gaussian"
    requires_pseudo_observations = False
    validation_error_bounds_noise = True

    def compute_log_density(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> FloatArray:
        return -(np.log(2 * np.pi * dispersion) + (values - signal) ** 2 / dispersion) / 2

    def sample(self, rng: np.random.Generator, signal: FloatArray, dispersion: FloatArray) -> FloatArray:
        return signal + np.sqrt(dispersion) * rng.standard_normal(signal.shape, np.float32)

    def build_numpyro_distribution(
        self, signal: Float[Array, "*shape"], noise_variance: Float[ArrayLike, "..."]
    ) -> Distribution:
        import numpyro.distributions as dist

        return dist.Normal(signal, jnp.sqrt(noise_variance))

    def sample_pseudo_observations(
        self, rng: np.random.Generator, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        return self.compute_irls_step(values, signal, dispersion)

    def compute_irls_step(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        return PseudoObservations(values, np.ones_like(values))

    def is_auto_candidate(self, observed_values: CellValues) -> bool:
        return True

    def describe_fit(self, values_description: str) -> str:
        return values_description
