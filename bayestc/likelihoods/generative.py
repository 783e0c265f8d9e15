"""The observed site that the NumPyro models share."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, ArrayLike, Float

from bayestc.likelihoods.registry import get_likelihood


def sample_observed_site(
    likelihood_name: str,
    signal: Float[Array, "*shape"],
    noise_variance: Float[ArrayLike, "..."],
    data: Float[ArrayLike, "*shape"] | None,
    weights: Float[ArrayLike, "..."] = 1.0,
    site_name: str = "data",
) -> None:
    """Condition a site on the observed cells of `data`, or sample the whole tensor if `data` is None.

    `weights` divides `noise_variance`. A cell is missing if its value is NaN or its weight is 0. The site is
    the vector of the observed cells in row-major order, because ArviZ counts each element as an observation.
    If `data` or `weights` is traced, that length is unknown, so the site is the masked tensor. Both forms
    have the same joint density.
    """
    build_distribution = get_likelihood(likelihood_name).build_numpyro_distribution
    has_weight = jnp.asarray(weights) > 0
    cell_variances = noise_variance / jnp.where(has_weight, jnp.asarray(weights), 1)
    if data is None:
        numpyro.sample(site_name, build_distribution(signal, cell_variances))
        return

    try:
        # Inside a JAX transformation, only NumPy keeps the mask of concrete arguments concrete.
        observed_mask = ~np.isnan(np.asarray(data)) & (np.asarray(weights) > 0)
    except jax.errors.TracerArrayConversionError:
        values = jnp.asarray(data)
        distribution = build_distribution(signal, cell_variances).mask(~jnp.isnan(values) & has_weight)
        numpyro.sample(site_name, distribution, obs=jnp.nan_to_num(values))
        return

    def select_observed_cells(array: ArrayLike) -> Float[Array, " cell"]:
        return jnp.broadcast_to(jnp.asarray(array), observed_mask.shape)[observed_mask]

    distribution = build_distribution(select_observed_cells(signal), select_observed_cells(cell_variances))
    numpyro.sample(site_name, distribution, obs=select_observed_cells(data))
