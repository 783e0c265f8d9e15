"""The warm-up driver: runs the adaptation of several chains in parallel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

import jax

from bayestc.data.training import TrainingData
from bayestc.inference.base import Adaptation, Algorithm, SamplerConfig, ValidationScorer
from bayestc.inference.streams import Stream
from bayestc.models.base import State
from bayestc.runtime.parallel import parallel_map
from bayestc.runtime.progress import create_progress_bar
from bayestc.runtime.random import make_key


@dataclass(frozen=True)
class Warmup:
    """Creates and completes the warm-up chains of one algorithm on one data set."""

    algorithm: Algorithm
    data: TrainingData
    scorer: ValidationScorer | None
    config: SamplerConfig
    seed: int

    @property
    def chain_count(self) -> int:
        """The number of separate warm-ups. Chains of independent draws share one."""
        return self.config.chain_count if self.algorithm.tags.is_mcmc else 1

    def create_chain(self, chain_index: int) -> WarmupChain:
        key = make_key(self.seed, Stream.WARMUP, chain_index)
        return WarmupChain(self, partial(self.algorithm.init_adaptation, key))

    def run_chains(self, progress: bool | None, first_chain: WarmupChain | None = None) -> list[State]:
        """Warm up all chains from scratch, except `first_chain`, which continues."""
        chains = [first_chain or self.create_chain(0), *map(self.create_chain, range(1, self.chain_count))]
        return self._finish_chains(chains, "Warming up", progress)

    def resume_chains(self, states: Sequence[State], progress: bool | None) -> list[State]:
        """Adapt `states`, which were fitted to a subset of the observations, to all of them."""
        chains = []
        for chain_index, state in enumerate(states[: self.chain_count]):
            key = make_key(self.seed, Stream.RESUMED_WARMUP, chain_index)
            chains.append(WarmupChain(self, partial(self.algorithm.resume_adaptation, key, state)))
        return self._finish_chains(chains, "Refitting on all cells", progress)

    def _finish_chains(
        self, chains: Sequence[WarmupChain], description: str, progress: bool | None
    ) -> list[State]:
        """Return one state for each of the `config.chain_count` sampling chains."""
        states = run_to_completion(chains, description, progress)
        states = list(self.algorithm.align_chains(states, self.data, self.scorer))
        return states * (self.config.chain_count // len(states))


class WarmupChain:
    """One chain's warm-up, advanced a step at a time so that a search can pause or abandon it."""

    def __init__(self, warmup: Warmup, start_adaptation: Callable[[TrainingData, int], Adaptation]) -> None:
        self.warmup = warmup
        self.state: State = None
        self.step_count = 0
        self.is_done = False
        self._start_adaptation = start_adaptation
        self._adaptation: Adaptation | None = None

    def run_step(self) -> None:
        warmup = self.warmup
        # Initialization is deferred to here, so that it runs in the worker thread and on its device.
        adaptation = self._adaptation or self._start_adaptation(warmup.data, warmup.config.warmup_count)
        if not adaptation.is_done:
            adaptation = warmup.algorithm.adapt_step(adaptation, warmup.data, warmup.scorer)
        self.state = jax.block_until_ready(adaptation.state)
        self.step_count += 1
        self.is_done = adaptation.is_done
        self._adaptation = None if self.is_done else adaptation  # frees its working memory


def run_to_completion(chains: Sequence[WarmupChain], description: str, progress: bool | None) -> list[State]:
    """Finish `chains` in parallel and return their states."""
    stop_event = Event()
    max_steps = sum(chain.warmup.config.warmup_count for chain in chains)

    def finish_chain(chain: WarmupChain) -> None:
        while not (chain.is_done or stop_event.is_set()):
            chain.run_step()
            progress_bar.update()

    with create_progress_bar(description, max_steps, progress) as progress_bar:
        progress_bar.update(sum(chain.step_count for chain in chains))
        parallel_map(finish_chain, chains, stop_event)
    return [chain.state for chain in chains]
