"""The Gibbs sampler for any `GibbsTerm`."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil
from operator import itemgetter
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.base import (
    Adaptation,
    Algorithm,
    Draw,
    MemoryEstimate,
    SamplerConfig,
    Tags,
    ValidationScorer,
)
from bayestc.linalg.tensor_ops import TensorOps
from bayestc.models.base import State
from bayestc.models.gibbs import GibbsPosterior, GibbsState, GibbsTerm, SweepInfo, run_sweep
from bayestc.models.noise import Noise
from bayestc.models.posterior import Posterior
from bayestc.runtime.random import make_key

_INITIAL_NOISE_VARIANCE = 0.5
_RESUME_FRACTION = 0.2  # of the warm-up steps
_CHAIN_BYTES_PER_CELL = 40
# On a small tensor a sweep is cheap and mixes slowly, so the chain is thinned.
_MIN_CELL_UPDATES_PER_DRAW = 1000
_MAX_SWEEPS_PER_DRAW = 6


class BurnIn(NamedTuple):
    """A warm-up that runs a fixed number of sweeps."""

    key: PRNGKeyArray
    state: GibbsState
    step_count: int
    max_steps: int

    @property
    def is_done(self) -> bool:
        return self.step_count >= self.max_steps


class Gibbs[TermT: GibbsTerm](Algorithm[TermT, Any]):
    """Alternates between a term's conditional and that of the noise. A subclass may replace the burn-in."""

    tags = Tags(
        is_mcmc=True,
        supports_sparse=True,
        supports_pseudo_observations=True,
        supports_batching=True,
        pilot_fraction=0.08,
    )

    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig:
        return SamplerConfig(chain_count=2, warmup_count=500, draw_count=200)

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        stored_variables = self.term.get_stored_variables(self.term.init_state(make_key(0), data))
        draw_bytes = sum(np.asarray(values).nbytes for values in stored_variables.values())
        return MemoryEstimate(_CHAIN_BYTES_PER_CELL * data.observations.values.size, draw_bytes)

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> Adaptation:
        init_key, sweep_key = jax.random.split(key)
        noise = Noise.from_variance(_INITIAL_NOISE_VARIANCE, data.shape)
        return BurnIn(sweep_key, GibbsState(self.term.init_state(init_key, data), noise), 0, max_steps)

    def resume_adaptation(
        self, key: PRNGKeyArray, state: GibbsState, data: TrainingData, max_steps: int
    ) -> Adaptation:
        return BurnIn(key, state, 0, ceil(_RESUME_FRACTION * max_steps))

    def adapt_step(self, adaptation: Any, data: TrainingData, scorer: ValidationScorer | None) -> Adaptation:
        key, state, step_count, max_steps = adaptation
        state, _ = run_compiled_sweep(self.term, key, step_count, state, data.observations)
        return BurnIn(key, state, step_count + 1, max_steps)

    def compute_signal(self, state: GibbsState, data: TrainingData) -> Float[Array, "*cells"]:
        return _compute_signal(self.term, state.term, data.observations.ops)

    def get_noise(self, state: GibbsState, data: TrainingData) -> Noise:
        return state.noise

    def sample_step(
        self, key: PRNGKeyArray, state: GibbsState, data: TrainingData
    ) -> tuple[GibbsState, Draw]:
        return _sample_draw(self.term, key, state, data.observations)

    def sample_batch(
        self, keys: Sequence[PRNGKeyArray], states: list[GibbsState], data: TrainingData
    ) -> tuple[list[GibbsState], Draw]:
        return sample_chain_batch(self.term, keys, states, data.observations)

    def build_posterior(
        self, state: GibbsState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> Posterior:
        return cast(type[GibbsPosterior], self.term.posterior_class).from_draws(self.term, draws)


def run_compiled_sweep(
    term: GibbsTerm,
    key: PRNGKeyArray,
    sweep_index: int,
    state: GibbsState,
    observations: WeightedObservations,
) -> tuple[GibbsState, SweepInfo]:
    """Run sweep number `sweep_index` under `key`. Warm-up and sampling share one compiled function."""
    return _run_indexed_sweep(term, key, sweep_index, observations.ops.localize_state(state), observations)


@jax.jit(static_argnames="term")
def _run_indexed_sweep(
    term: GibbsTerm,
    key: PRNGKeyArray,
    sweep_index: int,
    state: GibbsState,
    observations: WeightedObservations,
) -> tuple[GibbsState, SweepInfo]:
    return run_sweep(term, jax.random.fold_in(key, sweep_index), state, observations)


@jax.jit(static_argnames="term")
def _compute_signal(term: GibbsTerm, state: State, ops: TensorOps) -> Float[Array, "*cells"]:
    return term.compute_signal(state, ops)


def _sample_draw(
    term: GibbsTerm, key: PRNGKeyArray, state: GibbsState, observations: WeightedObservations
) -> tuple[GibbsState, Draw]:
    sweep_count = min(ceil(_MIN_CELL_UPDATES_PER_DRAW / observations.values.size), _MAX_SWEEPS_PER_DRAW)
    for sweep_index in range(sweep_count):
        state, info = run_compiled_sweep(term, key, sweep_index, state, observations)
    return state, Draw(info.signal, state.noise, term.get_stored_variables(state.term), info.stats)


@jax.jit(static_argnames="term")
def sample_chain_batch(
    term: GibbsTerm,
    keys: Sequence[PRNGKeyArray],
    states: list[GibbsState],
    observations: WeightedObservations,
) -> tuple[list[GibbsState], Draw]:
    stacked_keys, stacked_states = jax.tree.map(
        lambda *leaves: jnp.stack(leaves), *zip(keys, states, strict=True)
    )
    sample_chains = jax.vmap(partial(_sample_draw, term, observations=observations))
    stacked_states, draws = sample_chains(stacked_keys, stacked_states)
    return [jax.tree.map(itemgetter(chain), stacked_states) for chain in range(len(states))], draws
