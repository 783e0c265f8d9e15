"""Prediction of new slices: for each stored draw, a new row in the factor of the extended mode."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.linalg.factor_conditional import compute_factor_conditional
from bayestc.models.new_slices import NewSlices
from bayestc.models.tucker.conditionals import compute_column_conditional
from bayestc.models.tucker.state import TuckerPriors, reconstruct_signal

_DRAW_COUNT = 64


class TuckerDraws(NamedTuple):
    """Posterior draws without padding, with the chains concatenated."""

    core: Float[np.ndarray, "draw *ranks"]
    factors: tuple[Float[np.ndarray, "draw _size _rank"], ...]
    intercept: Float[np.ndarray, " draw"]


class NewRowPrior(NamedTuple):
    """Draws of all that the new rows depend on. The factor of the extended mode holds their prior mean."""

    draws: TuckerDraws
    column_variances: Float[Array | np.ndarray, "draw rank"]


@dataclass(frozen=True)
class TuckerNewSlicePosterior:
    """The `NewSlicePosterior` of a Tucker model. Its slices are exchangeable, so it has no covariates."""

    prior: NewRowPrior
    axis: int
    covariates: Float[np.ndarray, "slice 0"]

    @classmethod
    def from_draws(cls, draws: TuckerDraws, priors: TuckerPriors, new_slices: NewSlices) -> Self:
        """Thin `draws`, and resample the column means and variances, which are not stored."""
        axis = new_slices.axis
        draw_indices = np.linspace(0, len(draws.intercept) - 1, _DRAW_COUNT).round().astype(int)
        draws = jax.tree.map(lambda values: values[draw_indices], draws)
        means, variances = _sample_column_parameters(np.random.default_rng(0), draws.factors[axis], priors)
        covariates = np.zeros((draws.factors[axis].shape[1] + new_slices.size, 0))

        factors = list(draws.factors)
        factors[axis] = np.repeat(means[:, None], new_slices.size, 1)
        prior = NewRowPrior(draws._replace(factors=tuple(factors)), variances)
        return cls(jax.device_put(jax.tree.map(np.float32, prior)), axis, covariates)

    def compute_mean(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "*shape"]:
        return np.asarray(_sample_new_signal(key, 0.0, self.prior, self.axis, values, precision)).mean(0)

    def sample_signal(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "draw *shape"]:
        return np.asarray(_sample_new_signal(key, 1.0, self.prior, self.axis, values, precision))


def _sample_column_parameters(
    rng: np.random.Generator, factor_draws: Float[np.ndarray, "draw size rank"], priors: TuckerPriors
) -> tuple[Float[np.ndarray, "draw rank"], Float[np.ndarray, "draw rank"]]:
    """Sample the column means and variances, given each draw of a factor."""
    conditionals = [compute_column_conditional(factor, priors) for factor in factor_draws]
    marginals = [conditional.variance_marginal for conditional in conditionals]
    variances = np.array([marginal.rate / rng.gamma(marginal.concentration) for marginal in marginals])
    centers = np.array([conditional.center for conditional in conditionals])
    return rng.normal(centers, np.sqrt(variances / conditionals[0].pseudo_count)), variances


@jax.jit(static_argnames="axis")
def _sample_new_signal(
    key: PRNGKeyArray,
    normal_scale: float,
    prior: NewRowPrior,
    axis: int,
    values: Float[Array, "*shape"],
    precision: Float[Array, "*shape"],
) -> Float[Array, "draw *shape"]:
    """Return each draw's conditional mean if `normal_scale` is 0, or a conditional sample if it is 1."""

    def condition_draw(arguments: tuple) -> Float[Array, "*shape"]:
        ((core, factors, intercept), column_variances), normals = arguments
        column_means = factors[axis][0]
        conditional = compute_factor_conditional(
            core, factors, axis, precision, values - intercept, column_means, column_variances
        )
        new_rows = conditional.transform_normals(normal_scale * normals)
        return reconstruct_signal(core, (*factors[:axis], new_rows, *factors[axis + 1 :]), intercept)

    normals = jax.random.normal(key, prior.draws.factors[axis].shape, jnp.float32)
    return jax.lax.map(condition_draw, (prior, normals))
