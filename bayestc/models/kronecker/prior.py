"""The prior of the signal in the eigenbases of the modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from bayestc.linalg.tensor import compute_outer_product, multi_mode_dot
from bayestc.models.kronecker.operators import Basis, SpectralOperator

_KNOT_RANK_SCALE = 1.5  # knots are equally spaced in log1p(rank / _KNOT_RANK_SCALE)


class SpectralPrior(NamedTuple):
    """The variance of a product of basis vectors is the product of their eigenvalues, times exp(interaction).

    The interaction is multilinear between knots, which lie near the ranks 1, 2, 4, ... of each spectrum.
    """

    bases: tuple[Basis, ...]
    spectra: tuple[Float[Any, " _rank"], ...]
    interpolation_bases: tuple[Float[Any, "_rank _knot"], ...]
    interaction: Float[Any, "*knots"]

    @classmethod
    def from_spectra(
        cls,
        bases: Sequence[Basis],
        spectra: Sequence[Float[np.ndarray, " _rank"]],
        interaction: Float[np.ndarray, "*knots"],
    ) -> SpectralPrior:
        interpolation_bases = tuple(
            _build_interpolation_basis(spectrum, knot_count)
            for spectrum, knot_count in zip(spectra, interaction.shape, strict=True)
        )
        return cls(tuple(bases), tuple(spectra), interpolation_bases, interaction)


def _build_interpolation_basis(
    spectrum: Float[np.ndarray, " rank"], knot_count: int
) -> Float[np.ndarray, "rank knot"]:
    """Return the weights that interpolate linearly from the knots to each eigenvalue."""
    ranks = np.argsort(np.argsort(-spectrum, kind="stable"))
    coordinates = np.log1p(ranks / _KNOT_RANK_SCALE)
    coordinates *= (knot_count - 1) / max(coordinates.max(), 1e-9)
    return np.maximum(1 - np.abs(coordinates[:, None] - np.arange(knot_count)), 0).astype(np.float32)


@jax.jit
def build_operator(prior: SpectralPrior) -> SpectralOperator:
    separable_sds = compute_outer_product([jnp.sqrt(spectrum) for spectrum in prior.spectra])
    log_multipliers = multi_mode_dot(prior.interaction, prior.interpolation_bases)
    return SpectralOperator(prior.bases, separable_sds * jnp.exp(log_multipliers / 2))
