"""The NumPyro model, which defines the target distribution of the sampler."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float

from bayestc.likelihoods.gaussian import Gaussian
from bayestc.likelihoods.generative import sample_observed_site
from bayestc.models.ibp.state import count_active_features
from bayestc.models.ibp.target import Target
from bayestc.models.noise import SLICE_CONCENTRATION, Noise


def sample_model(
    target: Target, data: Float[ArrayLike, "*shape"] | None, weights: Float[ArrayLike, "*shape"] | None
) -> None:
    """Sample the sites of `IBPTucker.numpyro_model`, given its unconverted `data` and `weights`."""
    _, unfolding, noise_modes, priors, truncation = target

    alpha = _sample_site("alpha", dist.Gamma(*priors.alpha))
    sticks = jnp.cumprod(_sample_site("breaks", dist.Beta(alpha, 1), truncation))
    features = _sample_site("features", dist.Bernoulli(sticks), unfolding.row_count, truncation)
    numpyro.deterministic("n_features", count_active_features(features))

    sds = jnp.sqrt(_sample_site("core_variances", dist.InverseGamma(*priors.core), unfolding.variance_count))
    means = jnp.zeros((0, truncation))
    if unfolding.has_core_means:
        mean_prior = dist.Normal(0, sds[1 + unfolding.effect_ids, None])
        means = _sample_site("core_means", mean_prior, unfolding.mean_count, truncation)
    core_prior = dist.Normal(unfolding.compute_prior_mean(means), sds[0])
    core = _sample_site("core", core_prior, unfolding.column_count, truncation)
    signal = numpyro.deterministic("signal", unfolding.compute_signal(features, core))

    noise_variance = _sample_site("noise_variance", dist.InverseGamma(*priors.noise))
    multipliers = [jnp.ones(size) for size in unfolding.shape]
    for mode in noise_modes:
        multiplier_prior = dist.InverseGamma(SLICE_CONCENTRATION, SLICE_CONCENTRATION)
        multipliers[mode] = _sample_site(f"noise_multipliers_{mode}", multiplier_prior, unfolding.shape[mode])
    cell_variances = Noise(noise_variance, tuple(multipliers)).compute_cell_variances()
    cell_weights = 1.0 if weights is None else weights
    sample_observed_site(Gaussian.name, signal, cell_variances, data, cell_weights, site_name="obs")


def _sample_site(name: str, distribution: dist.Distribution, *shape: int) -> Array:
    return jnp.asarray(numpyro.sample(name, distribution.expand(shape).to_event()))
