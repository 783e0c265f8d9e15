"""The base class of all inference algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.models.base import State, Term
from bayestc.models.noise import Noise
from bayestc.models.posterior import Posterior


@dataclass(frozen=True, kw_only=True)
class Tags:
    """The capabilities of an algorithm."""

    # True: every chain adapts separately, and draws are autocorrelated. False: one adaptation estimates the
    # hyperparameters, and draws are independent given them.
    is_mcmc: bool
    supports_sparse: bool
    supports_pseudo_observations: bool  # required for any non-Gaussian likelihood
    supports_batching: bool
    pilot_fraction: float  # of the warm-up, after which candidates can be ranked
    # False if the noise is a regularization parameter, whose draws are not a posterior of the true noise.
    has_noise_posterior: bool = True


class SamplerConfig(NamedTuple):
    chain_count: int
    warmup_count: int
    draw_count: int  # per chain


class MemoryEstimate(NamedTuple):
    chain_bytes: int  # working memory of one running chain
    draw_bytes: int  # of `Draw.stored_variables`


class Draw(NamedTuple):
    """One posterior draw, in standardized units."""

    signal: Float[Array, "*cells"]
    noise: Noise
    stored_variables: Mapping[str, ArrayLike]  # from which the posterior reconstructs `signal`
    # Any of: lp (log joint), log_prior (of the top-level priors), solver_iterations, solver_failed.
    stats: Mapping[str, Float[ArrayLike, ""]]
    # Identified scalars for the `posterior` group. Scale parameters are converted to the data's unit.
    parameters: Mapping[str, Float[ArrayLike, ""]] = {}
    scale_parameters: Mapping[str, Float[ArrayLike, ""]] = {}


class ValidationScorer(Protocol):
    """Scores an estimate of the signal on the validation cells."""

    def compute_loss(self, signal: Float[ArrayLike, "*cells"]) -> float:
        """Return the logarithm of a typical error, so that a difference of 0.01 is 1%."""

    def compute_noise_bound(self, signal: Float[ArrayLike, "*cells"]) -> float | None:
        """Return the mean squared error if it bounds the noise variance under the likelihood, else None."""


class Adaptation(Protocol):
    """One chain's warm-up after some steps. It may hold a NumPy generator, so it is advanced only once."""

    @property
    def state(self) -> State:
        """The current estimate. Sampling can start from it once `is_done` is true."""

    @property
    def is_done(self) -> bool: ...


class Algorithm[TermT: Term, AdaptationT: Adaptation](ABC):
    """Fits a term to Gaussian observations with known relative weights.

    Methods are pure: the driver calls them from one thread per chain, and all randomness derives from the
    keys. `data` may hold different pseudo-observations at every call.
    """

    tags: Tags

    def __init__(self, term: TermT) -> None:
        self.term = term

    @abstractmethod
    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig: ...

    @abstractmethod
    def estimate_memory(self, data: TrainingData) -> MemoryEstimate: ...

    @abstractmethod
    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> AdaptationT:
        """Start a warm-up of at most `max_steps` steps."""

    @abstractmethod
    def resume_adaptation(
        self, key: PRNGKeyArray, state: State, data: TrainingData, max_steps: int
    ) -> AdaptationT:
        """Start a short warm-up from an adapted `state`, after the observations have changed."""

    @abstractmethod
    def adapt_step(
        self, adaptation: AdaptationT, data: TrainingData, scorer: ValidationScorer | None
    ) -> AdaptationT:
        """Advance an unfinished warm-up by one step. `scorer` is None if there is no validation set."""

    def align_chains(
        self, states: Sequence[State], data: TrainingData, scorer: ValidationScorer | None
    ) -> Sequence[State]:
        """Give the adapted states of all chains the same shapes."""
        return states

    @abstractmethod
    def compute_signal(self, state: State, data: TrainingData) -> Float[Array, "*cells"]:
        """Return the signal of `state`. If draws are independent, this is their exact mean."""

    def get_noise(self, state: State, data: TrainingData) -> Noise:
        """Return the noise of `state`. Required by `Tags.supports_pseudo_observations`."""
        raise NotImplementedError

    @abstractmethod
    def sample_step(self, key: PRNGKeyArray, state: State, data: TrainingData) -> tuple[State, Draw]: ...

    def sample_batch(
        self, keys: Sequence[PRNGKeyArray], states: list[State], data: TrainingData
    ) -> tuple[list[State], Draw]:
        """Run `sample_step` for every key in one compiled call. Required by `Tags.supports_batching`.

        The draws are stacked. Markov chains have one key per state; independent draws may have more.
        """
        raise NotImplementedError

    @abstractmethod
    def build_posterior(self, state: State, draws: Mapping[str, np.ndarray], data: TrainingData) -> Posterior:
        """Combine one final state with all `Draw.stored_variables`, stacked as (chain, draw, ...)."""

    def get_cost_trace(self, state: State) -> Float[np.ndarray, " iteration"] | None:
        """Return the objective at every iteration, if the algorithm minimizes one."""
        return None

    def get_warnings(self, state: State, data: TrainingData) -> Sequence[str]:
        """Return messages about limits that the fit reached, each with its remedy."""
        return []
