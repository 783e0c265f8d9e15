"""The warm-up of the pseudo-Bayesian model, as a sequence of immutable phases.

    InitialPhase -> PathPhase -> (RefitPhase, if there is no validation set) -> FinalPhase

Each `run_step` performs one descent step, except the last, which returns the estimate. The model accepts no
pseudo-observations, so the data is the same at every step.
"""

import logging
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.base import ValidationScorer
from bayestc.inference.empirical_bayes.pseudo_bayes_path import (
    ContinuationPath,
    OptimizerState,
    advance_optimizer,
    select_ranks,
    split_holdout,
)
from bayestc.linalg.tensor import compute_outer_product
from bayestc.models.noise import WEAK_NOISE_PRIOR, Noise
from bayestc.models.pseudo_bayes.descent import Parameters
from bayestc.models.pseudo_bayes.linearization import JacobianOperator
from bayestc.models.pseudo_bayes.model import PseudoBayes
from bayestc.models.pseudo_bayes.noise_estimation import estimate_noise
from bayestc.models.pseudo_bayes.truncation import truncate_to_ranks

logger = logging.getLogger(__name__)

_WARMUP_STEPS_PER_RESERVED_STEP = 10  # for the refit that follows an internal holdout
_MIN_REFIT_STEPS = 3
_PATH_STEPS_PER_REFIT_STEP = 6

type PseudoBayesAdaptation = InitialPhase | PathPhase | RefitPhase | FinalPhase


class LinearizedEstimate(NamedTuple):
    """The rank-truncated estimate, with everything that sampling requires."""

    ranks: tuple[int, ...]
    parameters: Parameters  # truncated to `ranks`, then padded
    jacobian: JacobianOperator
    noise: Noise
    degrees_of_freedom: float  # of the noise variance


class PseudoBayesState(NamedTuple):
    optimizer: OptimizerState
    estimate: LinearizedEstimate | None = None  # None until the descent has stopped

    def get_estimate(self) -> LinearizedEstimate:
        assert self.estimate is not None, "only the final state of a warm-up has an estimate"
        return self.estimate


@dataclass(frozen=True)
class InitialPhase:
    """A warm-up before its first step, which determines whether it has a validation set."""

    key: PRNGKeyArray
    term: PseudoBayes
    shape: tuple[int, ...]
    max_steps: int

    is_done: ClassVar[bool] = False

    @property
    def state(self) -> PseudoBayesState:
        return PseudoBayesState(OptimizerState(Parameters.from_shape(self.shape), self.term.initial_nu))

    def run_step(self, data: TrainingData, scorer: ValidationScorer | None) -> PseudoBayesAdaptation:
        observations = data.observations
        uses_holdout = scorer is None
        available_steps = self.max_steps - 1  # the last step returns the estimate
        if scorer is None:
            observations, scorer = split_holdout(observations)
            available_steps -= self.max_steps // _WARMUP_STEPS_PER_RESERVED_STEP
        # The noise multipliers of the slices are estimated from a first path, and reweight a second one.
        path_count = 2 if np.any(observations.noise_modes) else 1
        max_path_steps = available_steps // path_count

        phase = PathPhase(
            key=self.key,
            term=self.term,
            path=_start_path(self.term, self.shape, max_path_steps),
            observations=observations,
            reweighted_observations=observations,
            scorer=scorer,
            remaining_path_count=path_count - 1,
            max_refit_steps=self.max_steps - path_count * max_path_steps if uses_holdout else None,
        )
        return phase.run_step(data, scorer)


@dataclass(frozen=True, kw_only=True)
class PathPhase:
    """Descent along a continuation path, followed by the selection of the ranks."""

    key: PRNGKeyArray
    term: PseudoBayes
    path: ContinuationPath
    observations: WeightedObservations  # without the internal holdout
    reweighted_observations: WeightedObservations  # by the noise multipliers of the previous path
    scorer: ValidationScorer
    remaining_path_count: int  # after `path`
    max_refit_steps: int | None  # None if there is no internal holdout to restore

    is_done: ClassVar[bool] = False

    @property
    def state(self) -> PseudoBayesState:
        return PseudoBayesState(self.path.current)

    def run_step(self, data: TrainingData, scorer: ValidationScorer | None) -> PseudoBayesAdaptation:
        path = self.path.evaluate_step(self.scorer)
        if not path.is_finished:
            return replace(self, path=path.run_step(self.reweighted_observations))

        ranks = select_ranks(path.best, self.reweighted_observations, self.scorer)
        logger.info(
            "PseudoBayes selected iteration %d of %d (nu=%.3g) and ranks %s",
            len(path.best.costs),
            path.step_count,
            path.best.nu,
            ranks,
        )
        state = _finalize_state(self.key, path.best, ranks, self.observations, self.reweighted_observations)
        if self.remaining_path_count > 0:
            next_phase = replace(
                self,
                path=_start_path(self.term, data.shape, path.max_steps),
                reweighted_observations=_reweight_observations(self.observations, state.get_estimate().noise),
                remaining_path_count=self.remaining_path_count - 1,
            )
            return next_phase.run_step(data, scorer)
        if self.max_refit_steps is not None:
            return RefitPhase.from_state(self.key, state, data, self.max_refit_steps).run_step(data, scorer)
        return FinalPhase(state)


@dataclass(frozen=True, kw_only=True)
class RefitPhase:
    """A short descent on all observed cells, at the nu and the ranks that a path selected."""

    key: PRNGKeyArray
    optimizer: OptimizerState
    ranks: tuple[int, ...]
    reweighted_observations: WeightedObservations
    remaining_step_count: int  # of descent

    is_done: ClassVar[bool] = False

    @classmethod
    def from_state(
        cls, key: PRNGKeyArray, state: PseudoBayesState, data: TrainingData, max_steps: int
    ) -> Self:
        estimate = state.get_estimate()
        step_count = _MIN_REFIT_STEPS + len(state.optimizer.costs) // _PATH_STEPS_PER_REFIT_STEP
        return cls(
            key=key,
            optimizer=state.optimizer,
            ranks=estimate.ranks,
            reweighted_observations=_reweight_observations(data.observations, estimate.noise),
            remaining_step_count=min(max_steps - 1, step_count),
        )

    @property
    def state(self) -> PseudoBayesState:
        return PseudoBayesState(self.optimizer)

    def run_step(self, data: TrainingData, scorer: ValidationScorer | None) -> PseudoBayesAdaptation:
        if self.remaining_step_count > 0:
            optimizer = advance_optimizer(self.optimizer, self.reweighted_observations, self.optimizer.nu)
            return replace(self, optimizer=optimizer, remaining_step_count=self.remaining_step_count - 1)
        return FinalPhase(
            _finalize_state(
                self.key, self.optimizer, self.ranks, data.observations, self.reweighted_observations
            )
        )


@dataclass(frozen=True)
class FinalPhase:
    """A finished warm-up, whose state can be sampled."""

    state: PseudoBayesState

    is_done: ClassVar[bool] = True

    def run_step(self, data: TrainingData, scorer: ValidationScorer | None) -> Self:
        return self


def _start_path(term: PseudoBayes, shape: tuple[int, ...], max_steps: int) -> ContinuationPath:
    return ContinuationPath.from_shape(shape, term.initial_nu, term.decay, max_steps)


def _finalize_state(
    key: PRNGKeyArray,
    optimizer: OptimizerState,
    ranks: tuple[int, ...],
    observations: WeightedObservations,
    reweighted_observations: WeightedObservations,
) -> PseudoBayesState:
    """Truncate the parameters to `ranks`, linearize the model about them, and estimate the noise."""
    parameters = truncate_to_ranks(optimizer.parameters, ranks, reweighted_observations, optimizer.nu)
    jacobian = JacobianOperator.from_parameters(parameters, observations)
    noise, degrees_of_freedom = estimate_noise(key, jacobian, observations, WEAK_NOISE_PRIOR)
    estimate = LinearizedEstimate(ranks, parameters, jacobian, noise, degrees_of_freedom)
    return PseudoBayesState(optimizer, estimate)


def _reweight_observations(observations: WeightedObservations, noise: Noise) -> WeightedObservations:
    """Divide each weight by the noise multipliers of its cell's slices, preserving the total weight."""
    weights = np.asarray(observations.weights)
    cell_multipliers = compute_outer_product([np.asarray(multiplier) for multiplier in noise.multipliers])
    scaled_weights = weights / cell_multipliers
    normalized_weights = scaled_weights * (weights.sum() / scaled_weights.sum())
    return observations._replace(weights=jax.device_put(normalized_weights))
