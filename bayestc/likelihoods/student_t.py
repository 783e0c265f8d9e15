"""The Student's t likelihood, for noise with outliers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import gammaln, stdtrit

from bayestc.likelihoods.base import CellValues, ContinuousLikelihood, PseudoObservations
from bayestc.preprocessing.transforms import FloatArray

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

DEGREES_OF_FREEDOM = 4.0
_MAX_BOUND_FRACTION = 0.25  # of the values that repeat their minimum or maximum


@dataclass(frozen=True)
class StudentT(ContinuousLikelihood):
    """Student's t noise: a normal whose precision is multiplied by Gamma(df / 2, rate=df / 2)."""

    name = "student_t"
    information_fraction = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + 3)
    is_robust = True
    # Heavy tails discount true peaks as well as outliers, so they must improve the loss.
    max_loss_difference = -0.03
    # Outliers among the validation cells would hide every difference between two robust fits.
    trim_quantile = 0.85

    def compute_log_density(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> FloatArray:
        df = DEGREES_OF_FREEDOM
        log_normalizer = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi * dispersion) / 2
        return log_normalizer - (df + 1) / 2 * np.log1p((values - signal) ** 2 / (df * dispersion))

    def sample(self, rng: np.random.Generator, signal: FloatArray, dispersion: FloatArray) -> FloatArray:
        return signal + np.sqrt(dispersion) * rng.standard_t(DEGREES_OF_FREEDOM, signal.shape)

    def build_numpyro_distribution(
        self, signal: Float[Array, "*shape"], noise_variance: Float[ArrayLike, "..."]
    ) -> Distribution:
        import numpyro.distributions as dist

        return dist.StudentT(DEGREES_OF_FREEDOM, signal, jnp.sqrt(noise_variance))

    def compute_noise_quantiles(self, probabilities: FloatArray) -> FloatArray:
        return stdtrit(DEGREES_OF_FREEDOM, probabilities)

    def sample_pseudo_observations(
        self, rng: np.random.Generator, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        concentration = (DEGREES_OF_FREEDOM + 1) / 2
        expected_weights = self.compute_irls_step(values, signal, dispersion).weights
        weights = expected_weights * rng.standard_gamma(concentration, values.shape) / concentration
        return PseudoObservations(values, weights)

    def compute_irls_step(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        weights = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + (values - signal) ** 2 / dispersion)
        return PseudoObservations(values, weights)

    def is_auto_candidate(self, observed_values: CellValues) -> bool:
        # With a mass on a bound, a robust fit would follow the mass and discount the other values.
        extremes = (observed_values.min(), observed_values.max())
        repeat_count = np.isin(observed_values, extremes).sum() - len(extremes)
        return bool(repeat_count <= _MAX_BOUND_FRACTION * len(observed_values))

    def describe_fit(self, values_description: str) -> str:
        return f"{values_description}, with heavy-tailed noise that discounts outliers"
