"""The Kronecker Gaussian process as a NumPyro model, with fixed covariances."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import ArrayLike, Float

from bayestc.likelihoods.generative import sample_observed_site
from bayestc.linalg.tensor import multi_mode_dot


def sample_sites(
    covariances: Sequence[Float[ArrayLike, "_size _size"]],
    data: Float[ArrayLike, "*shape"] | None,
    noise_variance: float,
    likelihood_name: str,
) -> None:
    """Declare the sites of `Kronecker.numpyro_model`."""
    roots = [
        eigenvectors * jnp.sqrt(jnp.maximum(eigenvalues, 0))[None]
        for eigenvalues, eigenvectors in map(jnp.linalg.eigh, covariances)
    ]
    core = numpyro.sample("core", dist.Normal().expand([len(root) for root in roots]).to_event())
    signal = numpyro.deterministic("signal", multi_mode_dot(core, roots))
    sample_observed_site(likelihood_name, signal, noise_variance, data)
