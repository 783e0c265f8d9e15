"""The log densities that a draw reports."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import gamma, norm
from jaxtyping import Array, Float

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.state import IBPState, Priors
from bayestc.models.ibp.sticks import compute_feature_log_probability
from bayestc.models.ibp.unfolding import Unfolding
from bayestc.models.noise import compute_gaussian_log_likelihood


@jax.jit(static_argnames="priors")
def compute_log_densities(
    state: IBPState,
    core: Float[Array, "columns features"],
    observations: WeightedObservations,
    unfolding: Unfolding,
    priors: Priors,
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Return the log density of the top-level priors, and the log joint density.

    The joint is that of the NumPyro model's sites, with the core restricted to the explicit columns.
    """
    conditioning, log_sticks, alpha = state
    features, means, variances, noise = conditioning
    log_prior = (
        gamma.logpdf(alpha, priors.alpha.concentration, scale=1 / priors.alpha.rate)
        + priors.core.compute_log_density(variances).sum()
        + noise.compute_log_prior(observations, priors.noise)
    )
    latent_log_density = (
        state.truncation * jnp.log(alpha)
        + (alpha - 1) * log_sticks[-1]
        + compute_feature_log_probability(log_sticks, features.sum(0), unfolding.row_count).sum()
        + norm.logpdf(means, 0, jnp.sqrt(variances[1 + unfolding.effect_ids])[:, None]).sum()
        + norm.logpdf(core, unfolding.compute_prior_mean(means), jnp.sqrt(conditioning.core_variance)).sum()
    )
    residuals = observations.values - unfolding.compute_signal(features, core)
    log_likelihood = compute_gaussian_log_likelihood(residuals, noise.compute_precision(observations))
    return log_prior, log_prior + latent_log_density + log_likelihood
