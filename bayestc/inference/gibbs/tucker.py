"""The Gibbs sampler of the Tucker model, with rank adaptation in place of a plain burn-in."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.base import Draw, MemoryEstimate, SamplerConfig, ValidationScorer
from bayestc.inference.gibbs.base import Gibbs, sample_chain_batch
from bayestc.inference.gibbs.tucker_adaptation import TuckerAdaptation, advance_adaptation, start_adaptation
from bayestc.linalg.ranks import clip_multilinear_ranks
from bayestc.models.gibbs import GibbsState
from bayestc.models.noise import Noise
from bayestc.models.tucker.components import Components
from bayestc.models.tucker.model import Tucker
from bayestc.models.tucker.posterior import TuckerPosterior
from bayestc.models.tucker.rank_budget import RankBudget
from bayestc.models.tucker.state import EXACT_SWEEP, reconstruct_signal_jit
from bayestc.runtime.devices import to_numpy
from bayestc.runtime.random import create_rng

logger = logging.getLogger(__name__)

# Many sparse cells determine the factors closely and make a sweep expensive, so they get fewer draws.
_SPARSE_CELL_DRAWS_PER_CHAIN = 100_000_000
_MIN_SPARSE_DRAW_COUNT = 25
_MAX_SPARSE_DRAW_COUNT = 100

_CHAIN_BYTES_PER_CELL = 40
_CHAIN_BYTES_PER_GRAM_ENTRY = 20
_FLOAT32_BYTES = 4

# A chain is restarted if its validation loss exceeds the best by this margin, plus a term for sampling error
# of `_RESTART_ERROR_SCALE` / sqrt(observed cells).
_RESTART_LOSS_MARGIN = 0.06
_RESTART_ERROR_SCALE = 5
_ALIGNMENT_COMPONENT_SCALE = 0.1  # relative to the weakest component of the chain


class TuckerGibbs(Gibbs[Tucker]):
    """Selects the ranks during warm-up, and keeps them fixed during sampling."""

    def __init__(self, term: Tucker) -> None:
        super().__init__(term)
        # The term is a static argument of the compiled sweep, which depends on the priors alone. Without
        # the rank settings, terms that differ only in those share the compiled code.
        self._sweep_sampler = Gibbs(replace(term, ranks=None, max_rank=None))

    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig:
        config = super().get_default_sampler_config(data)
        if not data.is_sparse:
            return config
        draw_count = _SPARSE_CELL_DRAWS_PER_CHAIN // data.observations.values.size
        return config._replace(
            draw_count=min(max(draw_count, _MIN_SPARSE_DRAW_COUNT), _MAX_SPARSE_DRAW_COUNT)
        )

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        cell_count = data.observations.values.size
        budget = self._get_adaptation_budget(data)
        ranks = (
            self.term.resolve_ranks(data.shape) if budget is None else budget.get_initial_ranks(cell_count)
        )
        gram_entry_count = int(np.dot(data.shape, np.square(ranks)))
        parameter_count = int(np.dot(data.shape, ranks)) + prod(ranks)
        return MemoryEstimate(
            chain_bytes=_CHAIN_BYTES_PER_CELL * cell_count + _CHAIN_BYTES_PER_GRAM_ENTRY * gram_entry_count,
            draw_bytes=_FLOAT32_BYTES * parameter_count,
        )

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> TuckerAdaptation:
        rng = create_rng(key)
        state = GibbsState(self.term.sample_initial_state(rng, data), self._create_initial_noise(data))
        budget = self._get_adaptation_budget(data)
        return start_adaptation(key, rng, state, data, max_steps, budget, is_resumed=False)

    def resume_adaptation(
        self, key: PRNGKeyArray, state: GibbsState, data: TrainingData, max_steps: int
    ) -> TuckerAdaptation:
        budget = self._get_adaptation_budget(data)
        return start_adaptation(key, create_rng(key), state, data, max_steps, budget, is_resumed=True)

    def adapt_step(
        self, adaptation: TuckerAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> TuckerAdaptation:
        return advance_adaptation(adaptation, self._sweep_sampler.term, data.observations)

    def align_chains(
        self, states: Sequence[GibbsState], data: TrainingData, scorer: ValidationScorer | None
    ) -> Sequence[GibbsState]:
        """Give every chain the largest rank of any chain in each mode, by appending small components."""
        if scorer is not None and len(states) > 1:
            states = self._restart_poor_chains(states, data, scorer)
        ranks = tuple(np.max([state.term.get_ranks() for state in states], axis=0).tolist())
        current_padded_ranks = max(state.term.core.shape for state in states)
        budget = RankBudget.from_data(data, self.term.max_rank)
        padded_ranks = budget.get_padded_ranks(ranks, current_padded_ranks)

        def extend_chain(chain: int, state: GibbsState) -> GibbsState:
            if state.term.core.shape == padded_ranks and state.term.get_ranks() == ranks:
                return state
            rng = np.random.default_rng(chain)
            components = Components.from_state(state.term)
            components = components.extend_to_ranks(ranks, rng, _ALIGNMENT_COMPONENT_SCALE)
            term_state = components.to_state(state.term.intercept, padded_ranks, self.term.priors)
            return state._replace(term=term_state)

        return [extend_chain(chain, state) for chain, state in enumerate(states)]

    def compute_signal(self, state: GibbsState, data: TrainingData) -> Float[Array, "*cells"]:
        # The posterior reconstructs its draws with the same compiled function.
        term_state = state.term
        return reconstruct_signal_jit(
            term_state.core, term_state.factors, term_state.intercept, data.observations.ops
        )

    def sample_step(
        self, key: PRNGKeyArray, state: GibbsState, data: TrainingData
    ) -> tuple[GibbsState, Draw]:
        return self._sweep_sampler.sample_step(key, _set_exact_sweep(state), data)

    def sample_batch(
        self, keys: Sequence[PRNGKeyArray], states: list[GibbsState], data: TrainingData
    ) -> tuple[list[GibbsState], Draw]:
        return _sample_exact_batch(self._sweep_sampler.term, keys, states, data.observations)

    def build_posterior(
        self, state: GibbsState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> TuckerPosterior:
        return TuckerPosterior.from_draws(self.term, draws, np.asarray(state.term.ranks))

    def get_warnings(self, state: GibbsState, data: TrainingData) -> Sequence[str]:
        budget = self._get_adaptation_budget(data)
        if budget is None:
            return []
        ranks = state.term.get_ranks()
        allowed_ranks = budget.grow_ranks(ranks, saturated_mask=[True] * len(ranks))
        feasible_ranks = clip_multilinear_ranks([rank + 1 for rank in ranks], data.shape)
        limited_mode_names = [
            mode.name
            for axis, mode in enumerate(data.modes)
            if allowed_ranks[axis] == ranks[axis] < feasible_ranks[axis]
        ]
        if not limited_mode_names:
            return []
        limit = "the default budget" if budget.max_rank is None else f"max_rank={budget.max_rank}"
        return [
            f"The ranks {ranks} reached the limit set by {limit} along {', '.join(limited_mode_names)}, so "
            f"the data may have a higher rank than the model found. Try Tucker(max_rank={2 * max(ranks)})."
        ]

    def _get_adaptation_budget(self, data: TrainingData) -> RankBudget | None:
        """Return the limits on the adapted ranks, or None if the ranks are fixed."""
        return RankBudget.from_data(data, self.term.max_rank) if self.term.ranks is None else None

    def _create_initial_noise(self, data: TrainingData) -> Noise:
        """Attribute half of the mean square of the data to the noise."""
        values = to_numpy(data.observations.values)
        weights = to_numpy(data.observations.weights)
        mean_square = np.sum(weights * values**2) / np.count_nonzero(weights)
        return Noise.from_variance(max(mean_square / 2, self.term.priors.noise.rate), data.shape)

    def _restart_poor_chains(
        self, states: Sequence[GibbsState], data: TrainingData, scorer: ValidationScorer
    ) -> list[GibbsState]:
        """Replace the state of a chain at a poor local optimum, which it would not leave, with the best."""
        losses = np.array([scorer.compute_loss(self.compute_signal(state, data)) for state in states])
        observed_count = np.count_nonzero(to_numpy(data.observations.weights))
        max_loss = losses.min() + _RESTART_LOSS_MARGIN + _RESTART_ERROR_SCALE / np.sqrt(observed_count)
        best_chain = int(losses.argmin())
        restarted_states = list(states)
        for chain in np.flatnonzero(losses > max_loss):
            logger.info("Tucker chain %d restarts from the state of chain %d", chain, best_chain)
            restarted_states[chain] = states[best_chain]
        return restarted_states


@jax.jit(static_argnames="term")
def _sample_exact_batch(
    term: Tucker, keys: Sequence[PRNGKeyArray], states: list[GibbsState], observations: WeightedObservations
) -> tuple[list[GibbsState], Draw]:
    """A batch shares no compiled code with the warm-up, so its solver settings compile to constants."""
    return sample_chain_batch(term, keys, [_set_exact_sweep(state) for state in states], observations)


def _set_exact_sweep(state: GibbsState) -> GibbsState:
    """Replace the solver settings, which are those of the warm-up or were restored from a checkpoint."""
    return state._replace(term=state.term._replace(sweep_config=EXACT_SWEEP))
