"""The continuation path of the pseudo-Bayesian model: descent under a decreasing trade-off nu.

The validation loss selects the iteration at which the path stops, and then the ranks.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from bayestc.data.splits import sample_validation_cells
from bayestc.data.training import WeightedObservations
from bayestc.inference.base import ValidationScorer
from bayestc.linalg.cell_index import IndexArray
from bayestc.linalg.ranks import clip_multilinear_ranks, compute_detection_thresholds
from bayestc.models.pseudo_bayes.descent import (
    Parameters,
    reconstruct_signal,
    run_descent_step,
    update_signal,
)
from bayestc.models.pseudo_bayes.truncation import rotate_to_singular_vectors

_MIN_NU = 1e-7
_PCG_ITERATION_COUNT = 2  # per descent step; each solve starts from the previous solution

# Below this nu the subspaces rotate slowly. They stall unless nu decays slower and each solve is more exact.
_STIFF_NU = 1e-3
_STIFF_DECAY_EXPONENT = 0.7
_STIFF_PCG_ITERATION_COUNT = 6

_STEPS_PER_EVALUATION = 5
_MIN_LOSS_IMPROVEMENT = 0.005
_MAX_STALLED_EVALUATIONS = 5  # consecutive evaluations without an improvement

# Each candidate of the rank search multiplies the cutoff on the strength of a component by this ratio.
_CUTOFF_RATIO = 0.6
_CUTOFF_COUNT = 50
_RANK_SEARCH_PCG_ITERATION_COUNT = 3

_HOLDOUT_FRACTION = 0.1
_MEAN_SQUARED_ERROR_JITTER = 1e-7


class OptimizerState(NamedTuple):
    parameters: Parameters
    nu: float
    costs: tuple[float, ...] = ()  # one for each step that led to `parameters`
    converged: bool = False


def advance_optimizer(
    optimizer: OptimizerState, observations: WeightedObservations, nu: float
) -> OptimizerState:
    """Run one descent step at `nu`, and record its cost."""
    pcg_iteration_count = _STIFF_PCG_ITERATION_COUNT if nu < _STIFF_NU else _PCG_ITERATION_COUNT
    parameters, cost = run_descent_step(
        optimizer.parameters, observations.values, observations.weights, nu, pcg_iteration_count
    )
    return optimizer._replace(parameters=parameters, nu=nu, costs=(*optimizer.costs, float(cost)))


@dataclass(frozen=True, kw_only=True)
class ContinuationPath:
    """A descent with early stopping. Call `evaluate_step` once after each `run_step`, until `is_finished`."""

    current: OptimizerState
    best: OptimizerState  # has the lowest validation loss; the result of a finished path
    next_nu: float
    decay: float
    max_steps: int
    best_loss: float = inf
    reference_loss: float = inf  # at the most recent improvement
    stalled_evaluation_count: int = 0

    @classmethod
    def from_shape(cls, shape: tuple[int, ...], initial_nu: float, decay: float, max_steps: int) -> Self:
        """Start a path at identity covariances."""
        optimizer = OptimizerState(Parameters.from_shape(shape), initial_nu)
        return cls(current=optimizer, best=optimizer, next_nu=initial_nu, decay=decay, max_steps=max_steps)

    @property
    def step_count(self) -> int:
        return len(self.current.costs)

    @property
    def is_finished(self) -> bool:
        return self.best.converged or self.step_count >= self.max_steps

    def run_step(self, observations: WeightedObservations) -> Self:
        nu = self.next_nu
        decay = self.decay**_STIFF_DECAY_EXPONENT if nu < _STIFF_NU else self.decay
        return replace(self, current=advance_optimizer(self.current, observations, nu), next_nu=nu * decay)

    def evaluate_step(self, scorer: ValidationScorer) -> Self:
        """Score the current estimate if an evaluation is due, and test for convergence."""
        is_due = self.step_count % _STEPS_PER_EVALUATION == 0 or self.step_count == self.max_steps
        if self.step_count == 0 or not is_due:
            return self

        loss = scorer.compute_loss(reconstruct_signal(self.current.parameters))
        path = replace(self, best=self.current, best_loss=loss) if loss <= self.best_loss else self
        if loss < path.reference_loss - _MIN_LOSS_IMPROVEMENT:
            path = replace(path, reference_loss=loss, stalled_evaluation_count=0)
        else:
            path = replace(path, stalled_evaluation_count=path.stalled_evaluation_count + 1)
        if path.stalled_evaluation_count == _MAX_STALLED_EVALUATIONS or path.next_nu < _MIN_NU:
            return replace(path, best=path.best._replace(converged=True))
        return path


def select_ranks(
    optimizer: OptimizerState, observations: WeightedObservations, scorer: ValidationScorer
) -> tuple[int, ...]:
    """Add the components of all modes in descending order of strength, until the validation loss stalls.

    The strength of a component is its squared singular value divided by its mode's detection threshold.
    """
    parameters, squared_singular_values = rotate_to_singular_vectors(optimizer.parameters)
    shape = parameters.core.shape
    thresholds = compute_detection_thresholds(squared_singular_values, shape)
    strengths = [
        spectrum / threshold for spectrum, threshold in zip(squared_singular_values, thresholds, strict=True)
    ]
    max_strength = max(mode_strengths[0] for mode_strengths in strengths)

    best_ranks = (1,) * len(shape)
    best_loss = inf
    previous_ranks = None
    stalled_evaluation_count = 0
    for cutoff in max_strength * _CUTOFF_RATIO ** np.arange(_CUTOFF_COUNT):
        component_counts = [max(1, int(np.sum(mode_strengths > cutoff))) for mode_strengths in strengths]
        ranks = clip_multilinear_ranks(component_counts, shape)
        if ranks == previous_ranks:
            continue
        previous_ranks = ranks
        # Zeroing columns keeps the shapes, so every candidate uses the same compiled code.
        masked_roots = tuple(
            root * (np.arange(len(root)) < rank) for root, rank in zip(parameters.roots, ranks, strict=True)
        )
        candidate = update_signal(
            parameters._replace(roots=masked_roots),
            observations.values,
            observations.weights,
            optimizer.nu,
            _RANK_SEARCH_PCG_ITERATION_COUNT,
        )
        loss = scorer.compute_loss(reconstruct_signal(candidate))
        if loss < best_loss - _MIN_LOSS_IMPROVEMENT:
            best_ranks = ranks
            best_loss = loss
            stalled_evaluation_count = 0
        else:
            stalled_evaluation_count += 1
        if stalled_evaluation_count == _MAX_STALLED_EVALUATIONS:
            break
    return best_ranks


@dataclass(frozen=True)
class HoldoutScorer:
    """The `ValidationScorer` for a fit without a validation set: the log of the weighted RMS error."""

    flat_indices: IndexArray
    values: Float[np.ndarray, " cell"]
    weights: Float[np.ndarray, " cell"]

    def compute_loss(self, signal: Float[ArrayLike, "*shape"]) -> float:
        errors = np.asarray(signal).flat[self.flat_indices] - self.values
        return float(np.log(np.average(errors**2, weights=self.weights) + _MEAN_SQUARED_ERROR_JITTER) / 2)

    def compute_noise_bound(self, signal: Float[ArrayLike, "*shape"]) -> None:
        """Return no bound, because the scored cells can also be training cells."""


def split_holdout(observations: WeightedObservations) -> tuple[WeightedObservations, HoldoutScorer]:
    """Hold out a fixed random subset of the cells, and return the remaining cells and a scorer.

    If the subset is empty (under 10 observed cells), all cells are used for both training and scoring.
    """
    values = np.asarray(observations.values)
    weights = np.asarray(observations.weights)
    holdout_indices = sample_validation_cells(weights > 0, _HOLDOUT_FRACTION)
    scored_indices = holdout_indices if len(holdout_indices) else np.flatnonzero(weights)
    scorer = HoldoutScorer(scored_indices, values.flat[scored_indices], weights.flat[scored_indices])

    training_weights = weights.copy()
    training_weights.flat[holdout_indices] = 0
    return observations._replace(weights=jax.device_put(training_weights)), scorer
