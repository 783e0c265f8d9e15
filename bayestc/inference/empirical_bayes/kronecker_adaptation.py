"""The warm-up of one block of a Kronecker model: a schedule of fixed-point updates with early stopping.

The first updates fit the kernel weights, and the later ones fit full covariances. Those soon overfit the
noise, so the validation loss selects the iterate to keep, and decides whether to increase the noise.
"""

import logging
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.inference.base import ValidationScorer
from bayestc.models.kronecker.fixed_point import (
    FixedPointIterate,
    UpdateKind,
    double_noise_ratio,
    init_fixed_point,
    iterate_fixed_point,
)
from bayestc.models.kronecker.state import HyperparameterState

logger = logging.getLogger(__name__)

_KERNEL_UPDATE_FRACTION = 0.37  # of the warm-up steps
_UPDATE_COUNT_WITHOUT_INTERACTION = 2
_SOLVE_ONLY_STEP_COUNT = 2  # the first step and the last
_MAX_UNVALIDATED_FULL_UPDATE_COUNT = 3
_MIN_LOSS_IMPROVEMENT = 1e-3
_MAX_STALL_COUNT = 2
_MAX_NOISE_DOUBLING_COUNT = 4
_MIN_NOISE_FACTOR = 0.3  # per update
_UNCONVERGED_NOISE_FACTOR = 2.0

# A small tensor averages the gradient of the evidence over several probes, up to this total number of cells.
_PROBE_CELL_BUDGET = 100_000
# If most missing cells are in empty fibres, few statistics determine their values, which needs more probes.
_PROBE_CELL_BUDGET_WITH_EMPTY_FIBRES = 500_000
_MAX_PROBE_COUNT = 8


@dataclass(frozen=True)
class UpdateSchedule:
    kernel_update_count: int
    full_update_count: int

    @classmethod
    def from_max_steps(cls, max_steps: int, has_validation: bool) -> UpdateSchedule:
        kernel_update_count = round(_KERNEL_UPDATE_FRACTION * max_steps)
        remaining_count = max_steps - kernel_update_count
        if has_validation:
            return cls(kernel_update_count, max(remaining_count - _SOLVE_ONLY_STEP_COUNT, 0))
        return cls(kernel_update_count, min(remaining_count, _MAX_UNVALIDATED_FULL_UPDATE_COUNT))

    @property
    def update_count(self) -> int:
        return self.kernel_update_count + self.full_update_count

    def get_update_kind(self, update_index: int) -> UpdateKind:
        if update_index >= self.kernel_update_count:
            return UpdateKind.FULL_COVARIANCES_AND_INTERACTION
        if update_index >= _UPDATE_COUNT_WITHOUT_INTERACTION:
            return UpdateKind.KERNEL_WEIGHTS_AND_INTERACTION
        return UpdateKind.KERNEL_WEIGHTS


@dataclass(frozen=True)
class BlockScorer:
    """A `ValidationScorer` for one of several independent blocks."""

    tensor_scorer: ValidationScorer
    tensor_shape: tuple[int, ...]
    independent_mode: int
    block_index: int

    def compute_loss(self, signal: Float[ArrayLike, "*block_shape"]) -> float:
        # The loss is a mean over the blocks, so zeros in the other blocks add only a constant.
        block_count = self.tensor_shape[self.independent_mode]
        tensor = np.zeros(self.tensor_shape, np.float32)
        np.split(tensor, block_count, self.independent_mode)[self.block_index][...] = signal
        return block_count * self.tensor_scorer.compute_loss(tensor)

    def compute_noise_bound(self, signal: Float[ArrayLike, "*block_shape"]) -> None:
        """Return None, because the mean squared error of the tensor does not bound the noise of a block."""


class Phase(Enum):
    """What the next step does."""

    UPDATE = auto()  # apply one fixed-point update
    FINALIZE = auto()  # solve accurately at the best hyperparameters, and select the noise ratio
    REFIT = auto()  # solve for the mean given different observations
    DONE = auto()


@dataclass(frozen=True)
class BlockAdaptation:
    phase: Phase
    best_state: HyperparameterState
    # The remaining fields are used only in `Phase.UPDATE`.
    iterate: FixedPointIterate | None = None
    update_count: int = 0  # that led to `iterate`
    best_loss: float = np.inf
    stall_count: int = 0  # consecutive full-covariance updates that did not improve on `best_loss`


def count_probes(state: HyperparameterState, tensor_cell_count: int) -> int:
    empty_fibre_fraction = state.hyperparameters.missingness.empty_fibres.mean()
    missing_fraction = np.mean(np.asarray(state.observations.weights) == 0)
    if empty_fibre_fraction > missing_fraction / 2:
        cell_budget = _PROBE_CELL_BUDGET_WITH_EMPTY_FIBRES
    else:
        cell_budget = _PROBE_CELL_BUDGET
    return int(np.clip(cell_budget // tensor_cell_count, 1, _MAX_PROBE_COUNT))


def start_block(
    state: HyperparameterState, probe_count: int, schedule: UpdateSchedule, scorer: ValidationScorer | None
) -> BlockAdaptation:
    """Take the first step, which solves for the mean at the initial hyperparameters."""
    adaptation = BlockAdaptation(Phase.UPDATE, state)
    return _record_iterate(adaptation, init_fixed_point(state, probe_count), 0, schedule, scorer)


def advance_block(
    key: PRNGKeyArray,
    adaptation: BlockAdaptation,
    observations: WeightedObservations,
    shrinkage: float,
    schedule: UpdateSchedule,
    scorer: ValidationScorer | None,
) -> BlockAdaptation:
    """Take any step after the first."""
    match adaptation.phase:
        case Phase.UPDATE:
            assert adaptation.iterate is not None
            update_kind = schedule.get_update_kind(adaptation.update_count)
            min_noise_factor = _compute_min_noise_factor(adaptation.iterate.state, update_kind, scorer)
            iterate = iterate_fixed_point(
                key, adaptation.iterate, observations, update_kind, shrinkage, min_noise_factor
            )
            return _record_iterate(adaptation, iterate, adaptation.update_count + 1, schedule, scorer)
        case Phase.FINALIZE:
            state = adaptation.best_state.solve_to_final_tolerance()
            if scorer is not None and observations.learn_noise:
                state = _select_noise_ratio(state, scorer)
            return BlockAdaptation(Phase.DONE, state)
        case Phase.REFIT:
            state = adaptation.best_state.with_observations(observations)
            return BlockAdaptation(Phase.DONE, state.solve_to_final_tolerance())
        case Phase.DONE:
            return adaptation


def _record_iterate(
    adaptation: BlockAdaptation,
    iterate: FixedPointIterate,
    update_count: int,
    schedule: UpdateSchedule,
    scorer: ValidationScorer | None,
) -> BlockAdaptation:
    """Score `iterate`, keep it if it is the best, and decide whether to stop."""
    # Without validation, every iterate counts as an improvement.
    loss = -update_count if scorer is None else scorer.compute_loss(iterate.state.signal)
    is_stalled = (
        update_count > schedule.kernel_update_count and loss > adaptation.best_loss - _MIN_LOSS_IMPROVEMENT
    )
    stall_count = adaptation.stall_count + 1 if is_stalled else 0
    # The first half of the kernel updates is accepted whatever the loss.
    if loss < adaptation.best_loss or update_count <= schedule.kernel_update_count // 2:
        adaptation = replace(adaptation, best_state=iterate.state, best_loss=loss)

    if stall_count == _MAX_STALL_COUNT or update_count >= schedule.update_count:
        logger.info("Stopped after %d of %d hyperparameter updates", update_count, schedule.update_count)
        return BlockAdaptation(Phase.FINALIZE, adaptation.best_state)
    return replace(adaptation, iterate=iterate, update_count=update_count, stall_count=stall_count)


def _compute_min_noise_factor(
    state: HyperparameterState, update_kind: UpdateKind, scorer: ValidationScorer | None
) -> float:
    """Return the smallest factor by which the next update may multiply the noise variance."""
    if not state.converged:
        # The noise is too small for the solver, and the moments of an unconverged solve are biased.
        return _UNCONVERGED_NOISE_FACTOR
    if update_kind is not UpdateKind.FULL_COVARIANCES_AND_INTERACTION:
        return _MIN_NOISE_FACTOR
    # Full covariances can absorb the noise, so its variance may decrease only to the validation error.
    noise_bound = None if scorer is None else scorer.compute_noise_bound(state.signal)
    if noise_bound is None:
        return 1.0
    noise = state.hyperparameters.noise
    mean_variance = noise.variance * np.prod([np.mean(multipliers) for multipliers in noise.multipliers])
    return float(np.clip(noise_bound / mean_variance, _MIN_NOISE_FACTOR, 1))


def _select_noise_ratio(state: HyperparameterState, scorer: ValidationScorer) -> HyperparameterState:
    """Double the noise-to-signal ratio for as long as that improves the validation loss."""
    for _ in range(_MAX_NOISE_DOUBLING_COUNT):
        candidate = double_noise_ratio(state)
        if scorer.compute_loss(candidate.signal) > scorer.compute_loss(state.signal) - _MIN_LOSS_IMPROVEMENT:
            break
        logger.info("Doubled the noise-to-signal ratio, which improved the validation loss")
        state = candidate
    return state
