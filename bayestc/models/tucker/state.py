"""The unknowns of the Tucker model, and their prior.

signal = intercept + core x_0 factor_0 x_1 factor_1 ...
intercept ~ Normal(0, intercept_sd^2), and each entry of the core ~ Normal(0, 1)
each entry in column r of a factor ~ Normal(mean_r, variance_r)
mean_r ~ Normal(0, variance_r), variance_r ~ InverseGamma(leading_column if r = 0, else other_columns)
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.linalg.tensor import compute_outer_product
from bayestc.linalg.tensor_ops import Factors, TensorOps
from bayestc.models.gibbs import LogPrior
from bayestc.models.noise import InverseGamma


class TuckerPriors(NamedTuple):
    leading_column: InverseGamma
    other_columns: InverseGamma
    noise: InverseGamma
    intercept_sd: float

    def build_column_prior(self, column_count: int) -> InverseGamma:
        """Return the prior of a factor's column variances, with a vector for each parameter."""
        is_leading = (np.arange(column_count) == 0).astype(np.float32)
        parameter_pairs = zip(self.leading_column, self.other_columns, strict=True)
        return InverseGamma._make(
            is_leading * leading + (1 - is_leading) * other for leading, other in parameter_pairs
        )


class SweepConfig(NamedTuple):
    """The solver settings of a sweep."""

    tolerance: float  # of the solve for the core, in posterior standard deviations
    max_iterations: int
    # Adler's over-relaxation: a Gaussian block is sampled with this correlation to its current value. Any
    # value in (-1, 1) leaves the posterior invariant. A negative one offsets the autocorrelation that results
    # from alternating between blocks.
    correlation: float


EXACT_SWEEP = SweepConfig(tolerance=0.05, max_iterations=300, correlation=-0.55)


class TuckerState(NamedTuple):
    """The arrays may be padded beyond `ranks`, so that a change of rank triggers no compilation.

    In the padding, the core, the factors and the means are 0, and the variances are any positive number.
    """

    core: Float[Array, "*padded_ranks"]
    intercept: Float[Array, ""]
    factors: tuple[Float[Array, "_size _padded_rank"], ...]
    column_means: tuple[Float[Array, " _padded_rank"], ...]
    column_variances: tuple[Float[Array, " _padded_rank"], ...]
    ranks: Int[Array, " order"]
    # Traced rather than static, so that warm-up and sampling share one compiled sweep.
    sweep_config: SweepConfig = EXACT_SWEEP

    def get_ranks(self) -> tuple[int, ...]:
        """Return `ranks` as Python integers. The state must not be traced."""
        return tuple(np.asarray(self.ranks).tolist())

    def compute_active_masks(self) -> list[Bool[Array, " _padded_rank"]]:
        """Return, for each mode, the mask of the columns that are not padding."""
        return [jnp.arange(size) < self.ranks[mode] for mode, size in enumerate(self.core.shape)]


def reconstruct_signal(
    core: Float[Array, "*ranks"], factors: Factors, intercept: Float[Array, ""], ops: TensorOps = DENSE_OPS
) -> Float[Array, "*cells"]:
    return ops.reconstruct_tucker(core, factors) + intercept


reconstruct_signal_jit = jax.jit(reconstruct_signal)


def compute_log_prior(state: TuckerState, priors: TuckerPriors) -> LogPrior:
    """Return the log prior. Its top level consists of the intercept and the column variances."""
    active_masks = state.compute_active_masks()
    top_level = _compute_normal_log_density(state.intercept, priors.intercept_sd**2)
    latent = jnp.sum(compute_outer_product(active_masks) * _compute_normal_log_density(state.core, 1.0))
    for factor, means, variances, active_mask in zip(
        state.factors, state.column_means, state.column_variances, active_masks, strict=True
    ):
        variance_prior = priors.build_column_prior(len(variances))
        top_level += jnp.sum(active_mask * variance_prior.compute_log_density(variances))
        entry_log_densities = _compute_normal_log_density(factor - means[None], variances[None])
        mean_log_densities = _compute_normal_log_density(means, variances)
        latent += jnp.sum(active_mask * (entry_log_densities.sum(0) + mean_log_densities))
    return LogPrior(top_level, latent)


def _compute_normal_log_density(
    deviation: Float[Array, "*shape"], variance: Float[Array, "..."] | float
) -> Float[Array, "*shape"]:
    return -(deviation**2 / variance + jnp.log(2 * np.pi * variance)) / 2
