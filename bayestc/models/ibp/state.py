"""The priors and the latent variables of the model."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.core import CoreRegression
from bayestc.models.ibp.sticks import Gamma
from bayestc.models.ibp.unfolding import Unfolding
from bayestc.models.noise import InverseGamma, Noise

# The limit on the ratio of a cell's precision to the core's prior precision. Without it, noise-free data
# would increase the ratio until the Cholesky factorization fails even in float64.
_MAX_PRECISION_RATIO = 1e9


class Priors(NamedTuple):
    alpha: Gamma
    core: InverseGamma
    noise: InverseGamma


class CoreConditioningState(NamedTuple):
    """The latent variables on which the conditional of the core depends."""

    features: Float[Array, "rows features"]  # 0 or 1
    means: Float[Array, "means features"]
    variances: Float[Array, " variances"]  # of the core about its prior mean, then of each effect
    noise: Noise

    @property
    def core_variance(self) -> Float[Array, ""]:
        return self.variances[0]

    def build_regression(self, observations: WeightedObservations, unfolding: Unfolding) -> CoreRegression:
        """Return the regression that defines the conditional of the core, in float64."""
        precision = jnp.minimum(
            self.noise.compute_precision(observations), _MAX_PRECISION_RATIO / self.core_variance
        )
        return CoreRegression(
            features=self.features.astype(jnp.float64),
            values=unfolding.unfold(observations.values).astype(jnp.float64),
            precision=unfolding.unfold(precision).astype(jnp.float64),
            prior_mean=unfolding.compute_prior_mean(self.means).astype(jnp.float64),
            prior_variance=self.core_variance.astype(jnp.float64),
            unfolding=unfolding,
        )


class IBPState(NamedTuple):
    """Every latent variable except the core."""

    conditioning: CoreConditioningState
    log_sticks: Float[Array, " features"]  # in decreasing order
    alpha: Float[Array, ""]

    @property
    def truncation(self) -> int:
        return len(self.log_sticks)


def count_active_features(features: Float[Any, "rows features"]) -> Int[Any, ""]:
    """Count the features that at least one row has. Accepts NumPy arrays and traced JAX arrays."""
    return features.any(0).sum()
