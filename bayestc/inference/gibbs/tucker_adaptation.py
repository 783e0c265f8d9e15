"""The warm-up of a Tucker chain: select the rank of each mode, and converge to the posterior at those ranks.

A true component that shrinks early does not recover. Each round therefore first constrains every column
variance to stay above the detection threshold, until the fit stops improving. It then releases the variances,
and prunes the components that have shrunk. A mode is saturated if its components are all data-dominated, and
it then has more components in the next round.

    CONSTRAINED -> RELEASED -> (next round, or) UNCONSTRAINED -> FINAL

A warm-up at fixed ranks skips RELEASED, and a resumed one starts at UNCONSTRAINED.
"""

import logging
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import Enum, auto

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.gibbs.base import run_compiled_sweep
from bayestc.models.gibbs import GibbsState
from bayestc.models.tucker.components import Components, Vector
from bayestc.models.tucker.model import Tucker
from bayestc.models.tucker.rank_budget import RankBudget
from bayestc.models.tucker.rank_selection import (
    compute_variance_floors,
    count_data_dominated,
    extract_constant,
    prune_components,
)
from bayestc.models.tucker.state import SweepConfig

logger = logging.getLogger(__name__)

WARMUP_SWEEP = SweepConfig(tolerance=0.3, max_iterations=8, correlation=-0.4)
_ANNEALING_RATE = 0.85  # the smallest ratio of the noise variance after a constrained sweep to that before it
_PLATEAU_TOLERANCE = 0.02  # on the relative decrease of the weighted RSS over one window
_FINAL_SWEEP_COUNT = 4
_MIN_WINDOW_SIZE = 8
_MAX_WINDOW_COUNT = 60  # a longer warm-up has longer windows
# Pseudo-observations that change at every sweep hide the progress of the fit in the weighted RSS.
_PSEUDO_OBSERVATION_WINDOW_SCALE = 3
_DENSE_RESUME_WINDOW_SCALE = 2
_RESERVED_WINDOW_COUNT = 2  # left by the constrained phase of a round for the later phases
_MIN_ROUND_WINDOW_COUNT = 5  # required to start another round
_SATURATION_TOLERANCE_PERIOD = 24  # a saturated mode may have one component in 24 that is not data-dominated
# Relative to the weakest component. Smaller new ones would not grow enough before the next pruning.
_NEW_COMPONENT_SCALE = 1


class Phase(Enum):
    CONSTRAINED = auto()  # floors on the column variances and annealed noise, until a plateau
    RELEASED = auto()  # one window without constraints, before the ranks are updated
    UNCONSTRAINED = auto()  # at the selected ranks, until a plateau
    FINAL = auto()  # plain Gibbs sweeps, which remove the effect of the reparameterizations


@dataclass(frozen=True, kw_only=True, eq=False)
class TuckerAdaptation:
    """A snapshot of one chain's warm-up, which consists of windows of sweeps with a decision after each."""

    key: PRNGKeyArray
    max_steps: int
    window_size: int
    budget: RankBudget | None  # None if the ranks are fixed

    state: GibbsState
    rng: np.random.Generator  # for new components
    phase: Phase
    pending_sweep_count: int = 0  # in the current window
    weighted_rss_history: tuple[float, ...] = ()
    slice_precisions: tuple[Vector, ...]  # after the last sweep
    previous_ranks: tuple[int, ...]  # after the pruning of the previous round

    @property
    def step_count(self) -> int:
        return len(self.weighted_rss_history)

    @property
    def remaining_step_count(self) -> int:
        return self.max_steps - self.step_count

    @property
    def is_done(self) -> bool:
        is_final_window_done = self.phase is Phase.FINAL and self.pending_sweep_count == 0
        return is_final_window_done or self.remaining_step_count <= 0


def start_adaptation(
    key: PRNGKeyArray,
    rng: np.random.Generator,
    state: GibbsState,
    data: TrainingData,
    max_steps: int,
    budget: RankBudget | None,
    *,
    is_resumed: bool,
) -> TuckerAdaptation:
    """Start a warm-up from `state`. A resumed one may lower the ranks, but never increases them."""
    if not data.observations.learn_noise:
        window_scale = _PSEUDO_OBSERVATION_WINDOW_SCALE
    elif is_resumed and not data.is_sparse:
        window_scale = _DENSE_RESUME_WINDOW_SCALE
    else:
        window_scale = 1
    adaptation = TuckerAdaptation(
        key=key,
        max_steps=max_steps,
        window_size=window_scale * max(_MIN_WINDOW_SIZE, max_steps // _MAX_WINDOW_COUNT),
        budget=budget,
        state=state,
        rng=rng,
        phase=Phase.UNCONSTRAINED if is_resumed else Phase.CONSTRAINED,
        slice_precisions=tuple(np.ones(size) / size for size in data.shape),
        previous_ranks=(0,) * len(data.shape),
    )
    return _start_window(adaptation, adaptation.phase)


def advance_adaptation(
    adaptation: TuckerAdaptation, term: Tucker, observations: WeightedObservations
) -> TuckerAdaptation:
    """Make the decisions that are due, and run one sweep."""
    while adaptation.pending_sweep_count == 0:
        adaptation = _finish_window(adaptation, term)
    return _run_warmup_sweep(adaptation, term, observations)


def _start_window(adaptation: TuckerAdaptation, phase: Phase) -> TuckerAdaptation:
    """Schedule one window of `phase`. It is shorter, or empty, if the later phases need the steps."""
    if phase is Phase.FINAL:
        sweep_count = min(_FINAL_SWEEP_COUNT, adaptation.remaining_step_count)
    else:
        available_count = adaptation.remaining_step_count - _FINAL_SWEEP_COUNT
        if phase is Phase.CONSTRAINED and adaptation.budget is not None:
            available_count -= _RESERVED_WINDOW_COUNT * adaptation.window_size
        sweep_count = min(adaptation.window_size, max(available_count, 0))
    return replace(adaptation, phase=phase, pending_sweep_count=sweep_count)


def _finish_window(adaptation: TuckerAdaptation, term: Tucker) -> TuckerAdaptation:
    """Repeat the phase, or update the ranks and start the next phase."""
    phase, budget = adaptation.phase, adaptation.budget
    if phase in (Phase.CONSTRAINED, Phase.UNCONSTRAINED) and not _has_plateaued(adaptation):
        repeated = _start_window(adaptation, phase)
        if repeated.pending_sweep_count > 0:
            return repeated
    match phase:
        case Phase.CONSTRAINED:
            return _start_window(adaptation, Phase.UNCONSTRAINED if budget is None else Phase.RELEASED)
        case Phase.RELEASED if budget is not None:
            return _finish_round(adaptation, term, budget)
        case Phase.UNCONSTRAINED:
            if budget is not None and adaptation.step_count > 0:
                adaptation = _replace_components(adaptation, *_prune_state(adaptation), term, budget)
                logger.info("Tucker warm-up selected the ranks %s", adaptation.state.term.get_ranks())
            return _start_window(adaptation, Phase.FINAL)
    raise ValueError(f"`adaptation` has no step after its phase {phase.name}. Check `is_done` first.")


def _has_plateaued(adaptation: TuckerAdaptation) -> bool:
    """Compare the weighted RSS of the last half window with that of one window earlier."""
    history, window_size = adaptation.weighted_rss_history, adaptation.window_size
    recent_rss = history[-window_size // 2 :]
    earlier_rss = history[-3 * window_size // 2 : -window_size]
    if not earlier_rss:
        return False
    return bool(np.mean(recent_rss) > (1 - _PLATEAU_TOLERANCE) * np.mean(earlier_rss))


def _finish_round(adaptation: TuckerAdaptation, term: Tucker, budget: RankBudget) -> TuckerAdaptation:
    """Prune, and start another round if a saturated mode that gained rank in this one may grow."""
    initial_ranks = np.array(adaptation.state.term.get_ranks())
    components, intercept = _prune_state(adaptation)
    components, squared_singular_values = components.compute_hosvd(adaptation.slice_precisions)
    pruned_ranks = components.ranks

    data_dominated_counts = count_data_dominated(squared_singular_values, adaptation.slice_precisions)
    min_counts = initial_ranks - initial_ranks // _SATURATION_TOLERANCE_PERIOD
    saturated_mask = np.greater_equal(data_dominated_counts, min_counts)
    saturated_mask &= np.greater(pruned_ranks, adaptation.previous_ranks)
    next_ranks = budget.grow_ranks(pruned_ranks, saturated_mask.tolist())

    has_enough_steps = adaptation.remaining_step_count >= _MIN_ROUND_WINDOW_COUNT * adaptation.window_size
    next_phase = Phase.UNCONSTRAINED
    if next_ranks != pruned_ranks and has_enough_steps:
        logger.info("Tucker warm-up increases the ranks from %s to %s", pruned_ranks, next_ranks)
        rng = deepcopy(adaptation.rng)  # earlier snapshots keep their own generator state
        components = components.extend_to_ranks(next_ranks, rng, _NEW_COMPONENT_SCALE)
        adaptation = replace(adaptation, rng=rng, previous_ranks=pruned_ranks)
        next_phase = Phase.CONSTRAINED
    return _start_window(_replace_components(adaptation, components, intercept, term, budget), next_phase)


def _prune_state(adaptation: TuckerAdaptation) -> tuple[Components, float]:
    """Return the significant components, and the intercept after it has absorbed any constant among them."""
    term_state = adaptation.state.term
    components = prune_components(Components.from_state(term_state), adaptation.slice_precisions)
    components, constant = extract_constant(components, adaptation.slice_precisions)
    return components, float(term_state.intercept) + constant


def _replace_components(
    adaptation: TuckerAdaptation, components: Components, intercept: float, term: Tucker, budget: RankBudget
) -> TuckerAdaptation:
    padded_ranks = budget.get_padded_ranks(components.ranks, adaptation.state.term.core.shape)
    device_intercept = jax.device_put(np.float32(intercept))
    term_state = components.reparameterize().to_state(device_intercept, padded_ranks, term.priors)
    return replace(adaptation, state=adaptation.state._replace(term=term_state))


def _run_warmup_sweep(
    adaptation: TuckerAdaptation, term: Tucker, observations: WeightedObservations
) -> TuckerAdaptation:
    term_state, noise = adaptation.state
    is_constrained = adaptation.phase is Phase.CONSTRAINED
    if adaptation.phase is not Phase.FINAL:
        components = Components.from_state(term_state).reparameterize()
        floors = compute_variance_floors(components, adaptation.slice_precisions) if is_constrained else []
        term_state = components.to_state(term_state.intercept, term_state.core.shape, term.priors, floors)

    state = GibbsState(term_state._replace(sweep_config=WARMUP_SWEEP), noise)
    state, info = run_compiled_sweep(term, adaptation.key, adaptation.step_count, state, observations)
    if is_constrained:
        variance = np.maximum(state.noise.variance, _ANNEALING_RATE * np.asarray(noise.variance))
        state = state._replace(noise=state.noise._replace(variance=jax.device_put(variance)))
    return replace(
        adaptation,
        state=state,
        pending_sweep_count=adaptation.pending_sweep_count - 1,
        weighted_rss_history=(*adaptation.weighted_rss_history, float(info.weighted_rss)),
        slice_precisions=tuple(np.asarray(precision, float) for precision in info.slice_precisions),
    )
