"""Terms that can sample their own conditional distribution, and the Gibbs sweep that adds noise to one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.linalg.cell_index import CellIndex
from bayestc.linalg.tensor_ops import TensorOps
from bayestc.models.base import State, Term
from bayestc.models.noise import (
    WEAK_NOISE_PRIOR,
    InverseGamma,
    Noise,
    compute_gaussian_log_likelihood,
    sample_noise,
)
from bayestc.models.posterior import DRAW_DIMS, Posterior, SignalSampler

type Stats = Mapping[str, Float[ArrayLike, ""]]


class LogPrior(NamedTuple):
    """The log prior density of a term's state, split by level."""

    top_level: Float[Array, ""]  # the priors that users set, which a sensitivity analysis scales
    latent: Float[Array, ""]


class GibbsPosterior(Posterior["GibbsTerm"]):
    """Stores every draw of a state that is a dictionary of arrays."""

    @classmethod
    def from_draws(cls, term: GibbsTerm, draws: Mapping[str, np.ndarray]) -> Self:
        """Build the posterior from `GibbsTerm.get_stored_variables`, stacked as (chain, draw, ...)."""
        variables = {
            name: ((*DRAW_DIMS, *(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))), values)
            for name, values in draws.items()
        }
        return cls(term, xr.Dataset(variables))

    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        draws = {name: variable.values for name, variable in self.dataset.data_vars.items()}
        compute_signal = jax.jit(self.term.compute_signal)

        def sample_signal(chain: int, draw: int) -> Float[Array, "*cells"]:
            return compute_signal({name: values[chain, draw] for name, values in draws.items()}, index.ops)

        return sample_signal


class GibbsTerm(Term, ABC):
    """Base class of a model that is fitted by Gibbs sampling.

    A subclass is a frozen, hashable dataclass with a class attribute ``name``. It implements `init_state`,
    `compute_signal` and `sample_conditional` on a state that is a dictionary of arrays. `bayestc.complete`
    supplies the noise, the likelihoods, sparse data, validation, calibration, saving and the report. The
    data is standardized to a median near 0 and a root mean square near 1.

    Examples
    --------
    A matrix whose rows each have a mean with a standard normal prior:

    >>> from dataclasses import dataclass
    >>> import jax
    >>> import numpy as np
    >>> import bayestc
    >>> @dataclass(frozen=True)
    ... class RowMeans(bayestc.GibbsTerm):
    ...     name = "row_means"
    ...
    ...     def init_state(self, key, data):
    ...         return {"means": jax.numpy.zeros(data.shape[0]), "ones": jax.numpy.ones(data.shape[1])}
    ...
    ...     def compute_signal(self, state, ops):
    ...         return ops.compute_outer_product([state["means"], state["ones"]])
    ...
    ...     def sample_conditional(self, key, state, values, precision, ops):
    ...         variance = 1 / (1 + ops.sum_slices(precision, 0))
    ...         mean = variance * ops.sum_slices(precision * values, 0)
    ...         return state | {"means": mean + variance**0.5 * jax.random.normal(key, mean.shape)}, {}
    >>> data = np.random.default_rng(0).normal([[1], [5]], 0.1, (2, 20))
    >>> data[1, 0] = np.nan
    >>> idata = bayestc.complete(data, RowMeans(), validation=0)
    >>> round(float(idata.bayestc.filled()[1, 0]))
    5
    """

    posterior_class: ClassVar[type[Posterior]] = GibbsPosterior

    @abstractmethod
    def init_state(self, key: PRNGKeyArray, data: TrainingData) -> State:
        """Return the initial state of a chain.

        Parameters
        ----------
        key : jax.Array
            PRNG key of the chain.
        data : TrainingData
            The standardized data, with its ``shape`` and ``modes``.

        Returns
        -------
        dict of str to jax.Array
            The unknowns of the term.
        """

    @abstractmethod
    def compute_signal(self, state: State, ops: TensorOps) -> Float[Array, "*cells"]:
        """Evaluate the noise-free signal. It must be traceable by JAX.

        Parameters
        ----------
        state : dict of str to jax.Array
            The unknowns of the term.
        ops : TensorOps
            Operations on the requested cells, which are a whole tensor or a list of coordinates.

        Returns
        -------
        jax.Array
            The signal at those cells.
        """

    @abstractmethod
    def sample_conditional(
        self,
        key: PRNGKeyArray,
        state: State,
        values: Float[Array, "*cells"],
        precision: Float[Array, "*cells"],
        ops: TensorOps,
    ) -> tuple[State, Stats]:
        """Update the state given ``values ~ Normal(signal, 1 / precision)``. It must be traceable by JAX.

        Parameters
        ----------
        key : jax.Array
            PRNG key of this update.
        state : dict of str to jax.Array
            The current unknowns.
        values, precision : jax.Array
            Observations, or pseudo-observations under a non-Gaussian likelihood. The precision of a
            missing cell is 0.
        ops : TensorOps
            Operations on the cells of `values`.

        Returns
        -------
        state : dict of str to jax.Array
            The result of a transition that leaves the conditional posterior invariant.
        stats : dict of str to jax.Array
            Scalars for the ``sample_stats`` group. It may be empty.
        """

    def get_noise_prior(self) -> InverseGamma:
        return WEAK_NOISE_PRIOR

    def compute_log_prior(self, state: State) -> LogPrior | None:
        """Return the log prior of `state`. With None, the result has no ``log_prior`` group and no ``lp``."""
        return None

    def get_stored_variables(self, state: State) -> Mapping[str, ArrayLike]:
        """Return the arrays from which `posterior_class` reconstructs the signal of `state`."""
        return state


class GibbsState(NamedTuple):
    term: State
    noise: Noise


class SweepInfo(NamedTuple):
    """Quantities of the state after a sweep."""

    signal: Float[Array, "*cells"]
    slice_precisions: tuple[Float[Array, " _size"], ...]  # the total precision of each slice, by mode
    weighted_rss: Float[Array, ""]
    stats: Stats


def run_sweep(
    term: GibbsTerm, key: PRNGKeyArray, state: GibbsState, observations: WeightedObservations
) -> tuple[GibbsState, SweepInfo]:
    """Sample the term given the noise, then the noise given the term."""
    term_key, noise_key = jax.random.split(key)
    ops = observations.ops
    precision = state.noise.compute_precision(observations)
    term_state, stats = term.sample_conditional(term_key, state.term, observations.values, precision, ops)

    signal = term.compute_signal(term_state, ops)
    residuals = observations.values - signal
    noise = sample_noise(noise_key, state.noise, residuals, observations, term.get_noise_prior())
    precision = noise.compute_precision(observations)

    if (log_prior := term.compute_log_prior(term_state)) is not None:
        top_level = log_prior.top_level + noise.compute_log_prior(observations, term.get_noise_prior())
        log_joint = top_level + log_prior.latent + compute_gaussian_log_likelihood(residuals, precision)
        stats = {**stats, "log_prior": top_level, "lp": log_joint}
    weighted_rss = noise.variance * jnp.sum(precision * residuals**2)
    return GibbsState(term_state, noise), SweepInfo(
        signal, ops.sum_all_slices(precision), weighted_rss, stats
    )
