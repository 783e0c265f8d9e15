"""Independent draws from the linearized model. A PRNG key and an offset scale determine a draw.

The estimate differs from the posterior mean of the linearized model. Each draw adds that offset times a
standard normal scale, so that the draws are Gaussian, are centered on the estimate, and have its total
expected squared error as their variance.
"""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, UInt32

from bayestc.data.training import WeightedObservations
from bayestc.models.noise import Noise
from bayestc.models.pseudo_bayes.linearization import JacobianOperator, LinearizedSolution, solve_linearized

_EXTRA_DEGREES_OF_FREEDOM = 4  # keeps the variance of the noise variance finite when few cells are observed


def sample_offset_scale_and_noise_ratio(key: PRNGKeyArray, degrees_of_freedom: float) -> tuple[float, float]:
    """Sample the scale of a draw's offset, and the ratio of its noise variance to the estimated one."""
    rng = np.random.default_rng([*np.asarray(jax.random.key_data(key)), 1])
    degrees_of_freedom += _EXTRA_DEGREES_OF_FREEDOM
    noise_ratio = degrees_of_freedom / rng.chisquare(degrees_of_freedom)
    return rng.standard_normal(), noise_ratio


def recover_format_1_offset_scale(key_data: UInt32[np.ndarray, " 2"]) -> float:
    """Return the offset scale of a draw that is stored without one, which is a random sign."""
    return np.random.default_rng(key_data).choice([-1.0, 1.0]).item()


def solve_draw(
    key: PRNGKeyArray,
    offset_scale: float,
    jacobian: JacobianOperator,
    noise: Noise,
    observations: WeightedObservations,
) -> LinearizedSolution:
    """Solve for the draw of `key`, whose offset is multiplied by `offset_scale`."""
    return solve_linearized(
        key, jacobian, noise, observations, residual_scale=offset_scale, perturbation_scale=1.0
    )
