"""Chains that advance together. On a CPU each chain has its own batch; a GPU makes many draws per call."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from math import ceil
from operator import itemgetter

import jax
from jaxtyping import Array, Int, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm, Draw
from bayestc.linalg.moments import MomentAccumulator
from bayestc.models.base import State
from bayestc.runtime.devices import BlockSize, to_numpy
from bayestc.runtime.parallel import SERIAL_EXECUTION, list_devices
from bayestc.runtime.random import make_key

MAX_BATCH_BYTES = BlockSize(cpu=0, gpu=2**31)  # a larger draw saturates a GPU by itself
_BATCH_SIZES = (16, 8, 4, 2)  # divisors of the default draw counts, so that no remainder is compiled


def get_batch_size(algorithm: Algorithm, data: TrainingData) -> int:
    """Return the maximum number of draws per compiled call."""
    if SERIAL_EXECUTION.get() or not algorithm.tags.supports_batching:
        return 1
    max_size = MAX_BATCH_BYTES.get_for_backend() // algorithm.estimate_memory(data).chain_bytes
    return next((size for size in _BATCH_SIZES if size <= max_size), 1)


@dataclass
class ChainBatch:
    chain_indices: tuple[int, ...]
    draws_per_call: int  # per chain
    states: list[State]
    accumulator: MomentAccumulator  # over all chains of the batch
    draws: list[list[Draw]]  # by chain; each signal is restricted to the traced cells

    @property
    def draw_count(self) -> int:
        """The number of draws per chain."""
        return len(self.draws[0])

    def sample_until(
        self,
        algorithm: Algorithm,
        data: TrainingData,
        target_count: int,
        seed_path: tuple[int, ...],
        trace_indices: Int[Array, " cell"],
    ) -> Iterator[int]:
        """Sample until every chain has `target_count` draws. Yield the number that each call adds."""
        pending: deque[tuple[Draw, int]] = deque()
        for draw_indices in batched(range(self.draw_count, target_count), self.draws_per_call, strict=False):
            keys = [
                make_key(*seed_path, chain, draw) for draw in draw_indices for chain in self.chain_indices
            ]
            pending.append((self._dispatch_draws(algorithm, data, keys, trace_indices), len(keys)))
            # A result is fetched only after the next call is queued, so that the device is never idle.
            if len(pending) > 1:
                yield self._store_draws(*pending.popleft())
        if pending:
            yield self._store_draws(*pending.popleft())

    def _dispatch_draws(
        self,
        algorithm: Algorithm,
        data: TrainingData,
        keys: Sequence[PRNGKeyArray],
        trace_indices: Int[Array, " cell"],
    ) -> Draw:
        if len(keys) == 1:
            self.states[0], draw = algorithm.sample_step(keys[0], self.states[0], data)
        else:
            self.states, draw = algorithm.sample_batch(keys, self.states, data)
        self.accumulator, traced_signal = self.accumulator.add_draws(draw.signal, trace_indices)
        return draw._replace(signal=traced_signal)

    def _store_draws(self, stacked_draws: Draw, count: int) -> int:
        stacked_draws = jax.tree.map(to_numpy, stacked_draws)
        for position in range(count):
            draw = jax.tree.map(itemgetter(position), stacked_draws) if count > 1 else stacked_draws
            self.draws[position % len(self.chain_indices)].append(draw)
        return count


def partition_chains(algorithm: Algorithm, data: TrainingData, states: Sequence[State]) -> list[ChainBatch]:
    """Group the chains into the fewest batches that occupy every device."""
    center = algorithm.compute_signal(states[0], data)
    batch_size = get_batch_size(algorithm, data)
    chains_per_batch = min(batch_size, ceil(len(states) / len(list_devices())))
    return [
        ChainBatch(
            chain_indices,
            draws_per_call=1 if algorithm.tags.is_mcmc else batch_size // len(chain_indices),
            states=[states[chain] for chain in chain_indices],
            accumulator=MomentAccumulator.from_center(center),
            draws=[[] for _ in chain_indices],
        )
        for chain_indices in batched(range(len(states)), chains_per_batch, strict=False)
    ]
