"""Empirical Bayes inference for the Kronecker Gaussian process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.inference.base import Draw, MemoryEstimate, Tags, ValidationScorer
from bayestc.inference.empirical_bayes.base import EmpiricalBayes
from bayestc.inference.empirical_bayes.kronecker_adaptation import (
    BlockAdaptation,
    BlockScorer,
    Phase,
    UpdateSchedule,
    advance_block,
    count_probes,
    start_block,
)
from bayestc.models.kronecker.blocks import merge_noises, merge_signals, split_observations
from bayestc.models.kronecker.conditional import SignalConditional, sample_noise_and_stats
from bayestc.models.kronecker.covariance import MAX_DENSE_SIZE
from bayestc.models.kronecker.model import Kronecker
from bayestc.models.kronecker.posterior import KroneckerPosterior
from bayestc.models.kronecker.state import HyperparameterState
from bayestc.models.noise import Noise

_BYTES_PER_CELL = 110
_BYTES_PER_COVARIANCE_ENTRY = 400  # mostly the kernel matrices of the dictionary

type BlockStates = tuple[HyperparameterState, ...]


@dataclass(frozen=True)
class KroneckerAdaptation:
    """The blocks advance together, but each stops by its own criterion."""

    key: PRNGKeyArray
    max_steps: int
    # Empty before the first step of a new warm-up. That step builds the kernels, so that the work is done in
    # the chain's own thread, and only for candidates that are run.
    blocks: tuple[BlockAdaptation, ...] = ()

    @property
    def state(self) -> BlockStates:
        return tuple(block.best_state for block in self.blocks)

    @property
    def is_done(self) -> bool:
        return bool(self.blocks) and all(block.phase is Phase.DONE for block in self.blocks)


class KroneckerEmpiricalBayes(EmpiricalBayes[Kronecker, KroneckerAdaptation]):
    """Estimates the hyperparameters by fixed-point iteration, then draws the signal by PCG solves."""

    tags = Tags(
        is_mcmc=False,
        supports_sparse=False,
        supports_pseudo_observations=True,
        supports_batching=True,
        pilot_fraction=0.5,
        has_noise_posterior=False,
    )
    default_warmup_count = 22

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        cell_bytes = _BYTES_PER_CELL * data.observations.values.size
        entry_count = sum(min(size, MAX_DENSE_SIZE) ** 2 for size in data.shape)
        return MemoryEstimate(
            chain_bytes=cell_bytes + _BYTES_PER_COVARIANCE_ENTRY * entry_count, draw_bytes=0
        )

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> KroneckerAdaptation:
        return KroneckerAdaptation(key, max_steps)

    def resume_adaptation(
        self, key: PRNGKeyArray, state: BlockStates, data: TrainingData, max_steps: int
    ) -> KroneckerAdaptation:
        """Keep the hyperparameters. The only step solves for the mean given the changed observations."""
        blocks = tuple(BlockAdaptation(Phase.REFIT, block_state) for block_state in state)
        return KroneckerAdaptation(key, max_steps, blocks)

    def adapt_step(
        self, adaptation: KroneckerAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> KroneckerAdaptation:
        independent_mode = self.term.get_independent_mode(data)
        schedule = UpdateSchedule.from_max_steps(adaptation.max_steps, has_validation=scorer is not None)
        blocks = []
        for block_index, observations in enumerate(split_observations(data.observations, independent_mode)):
            block_scorer = scorer
            if scorer is not None and independent_mode is not None:
                block_scorer = BlockScorer(scorer, data.shape, independent_mode, block_index)
            if adaptation.blocks:
                block = advance_block(
                    adaptation.key,
                    adaptation.blocks[block_index],
                    observations,
                    self.term.shrinkage,
                    schedule,
                    block_scorer,
                )
            else:
                state = self.term.init_block_state(data, observations)
                probe_count = count_probes(state, data.observations.values.size)
                block = start_block(state, probe_count, schedule, block_scorer)
            blocks.append(block)
        return replace(adaptation, blocks=tuple(blocks))

    def compute_signal(self, state: BlockStates, data: TrainingData) -> Float[Array, "*shape"]:
        signals = [block_state.signal for block_state in state]
        return merge_signals(signals, self.term.get_independent_mode(data))

    def get_noise(self, state: BlockStates, data: TrainingData) -> Noise:
        noises = [block_state.hyperparameters.noise for block_state in state]
        return merge_noises(noises, self.term.get_independent_mode(data))

    def sample_draw(self, key: PRNGKeyArray, state: BlockStates, data: TrainingData) -> Draw:
        conditionals = [block_state.conditional for block_state in state]
        return _sample_draw(key, conditionals, self.term.get_independent_mode(data))

    def sample_draws(self, keys: Sequence[PRNGKeyArray], state: BlockStates, data: TrainingData) -> Draw:
        conditionals = [block_state.conditional for block_state in state]
        return _sample_draws(keys, conditionals, self.term.get_independent_mode(data))

    def build_posterior(
        self, state: BlockStates, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> KroneckerPosterior:
        independent_mode = self.term.get_independent_mode(data)
        return KroneckerPosterior.from_states(self.term, state, independent_mode, draws["key"])

    def get_warnings(self, state: BlockStates, data: TrainingData) -> Sequence[str]:
        if all(block_state.converged for block_state in state):
            return []
        return [
            "The solver for the posterior mean stopped short of its tolerance. Check the validation error."
        ]


def _sample_draw(
    key: PRNGKeyArray, conditionals: Sequence[SignalConditional], independent_mode: int | None
) -> Draw:
    """Sample every block. This is not jitted as a whole, so it reuses the solver that warm-up compiled."""
    signals, noises, block_stats = [], [], []
    for block_index, conditional in enumerate(conditionals):
        solution = conditional.sample_signal(key, block_index)
        noise, stats = sample_noise_and_stats(key, conditional.system, conditional.observations, solution)
        signals.append(solution.signal)
        noises.append(noise)
        block_stats.append(stats)
    return Draw(
        signal=merge_signals(signals, independent_mode),
        noise=merge_noises(noises, independent_mode),
        stored_variables={"key": jax.random.key_data(key)},
        stats=jax.tree.map(lambda *leaves: reduce(add, leaves), *block_stats),
    )


@jax.jit(static_argnames="independent_mode")
def _sample_draws(
    keys: Sequence[PRNGKeyArray], conditionals: Sequence[SignalConditional], independent_mode: int | None
) -> Draw:
    sample_draw = partial(_sample_draw, conditionals=conditionals, independent_mode=independent_mode)
    return jax.vmap(sample_draw)(jnp.stack(keys))
