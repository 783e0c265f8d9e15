"""The sampling driver: one thread per core, reproducible from a seed, interruptible and checkpointed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import jax
import numpy as np
from jaxtyping import Float, Int
from tqdm.auto import tqdm

from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm
from bayestc.inference.batches import ChainBatch, partition_chains
from bayestc.inference.checkpoint import Checkpoint
from bayestc.linalg.moments import compute_moments
from bayestc.models.base import State
from bayestc.models.noise import Noise
from bayestc.runtime.memory import release_memory
from bayestc.runtime.parallel import SERIAL_EXECUTION, parallel_map

_TARGET_ROUND_SECONDS = 0.5
_MAX_ROUND_GROWTH = 4
_MIN_DRAW_COUNT = 2  # per chain, below which an interrupted run has no usable result


@dataclass(frozen=True)
class SamplingResult:
    """The moments of every cell, and the fields of `Draw` stacked as (chain, draw, ...). Standardized."""

    mean: Float[np.ndarray, "*cells"]
    sd: Float[np.ndarray, "*cells"]
    traced_signal: Float[np.ndarray, "chain draw cell"]
    noise: Noise
    stored_variables: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    parameters: dict[str, np.ndarray]
    scale_parameters: dict[str, np.ndarray]
    states: list[State]
    is_interrupted: bool


def sample_chains(
    algorithm: Algorithm,
    data: TrainingData,
    states: Sequence[State],
    draw_count: int,
    trace_indices: Int[np.ndarray, " cell"],
    seed_path: tuple[int, ...],
    progress_bar: tqdm,
    checkpoint: Checkpoint | None = None,
) -> SamplingResult:
    """Make `draw_count` draws from each state, keeping the signal at the storage indices `trace_indices`.

    Chains advance in short synchronized rounds, so that all have the same length after a KeyboardInterrupt.
    """
    checkpoint = checkpoint or Checkpoint()
    batches = checkpoint.load_stage("sampling") or partition_chains(algorithm, data, states)
    device_indices = jax.device_put(trace_indices)
    locks = [Lock() for _ in batches]  # a second interrupt leaves the threads of the first round running
    is_serial = SERIAL_EXECUTION.get()

    def run_round(target_count: int) -> None:
        def advance_batch(batch_index: int) -> None:
            batch = batches[batch_index]
            with locks[batch_index]:
                for count in batch.sample_until(algorithm, data, target_count, seed_path, device_indices):
                    progress_bar.update(count)

        parallel_map(advance_batch, range(len(batches)))

    target_count = batches[0].draw_count
    calls_per_round = 1
    is_interrupted = False
    with progress_bar:
        progress_bar.update(target_count * len(states))
        while target_count < draw_count and not is_interrupted:
            target_count = min(target_count + calls_per_round * batches[0].draws_per_call, draw_count)
            start_time = time.perf_counter()
            try:
                run_round(target_count)
            except KeyboardInterrupt:
                if target_count < _MIN_DRAW_COUNT or is_serial:
                    raise
                run_round(target_count)
                is_interrupted = True
            if not is_serial:  # processes that share a mesh must agree on the rounds
                speedup = _TARGET_ROUND_SECONDS / (time.perf_counter() - start_time)
                calls_per_round = max(int(calls_per_round * min(speedup, _MAX_ROUND_GROWTH)), 1)
            release_memory()
            if checkpoint.is_due or is_interrupted or target_count == draw_count:
                checkpoint.save_stage("sampling", batches)
    return _merge_chains(algorithm, batches, is_interrupted)


def _merge_chains(
    algorithm: Algorithm, batches: Sequence[ChainBatch], is_interrupted: bool
) -> SamplingResult:
    draws = [draw for batch in batches for chain_draws in batch.draws for draw in chain_draws]
    accumulators = [batch.accumulator for batch in batches]
    mean, sd = compute_moments(accumulators, len(draws), center_is_mean=not algorithm.tags.is_mcmc)
    if not np.isfinite(sd).all():
        raise FloatingPointError(
            f"model={algorithm.term.name!r} produced a draw that is not finite. Try another `model`, "
            "`transform` or `scale`."
        )
    draw_shape = len(draws) // batches[0].draw_count, batches[0].draw_count
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves).reshape(*draw_shape, *leaves[0].shape), *draws)
    return SamplingResult(
        mean=mean,
        sd=sd,
        traced_signal=stacked.signal,
        noise=stacked.noise,
        stored_variables=stacked.stored_variables,
        stats=stacked.stats,
        parameters=stacked.parameters,
        scale_parameters=stacked.scale_parameters,
        states=[state for batch in batches for state in batch.states],
        is_interrupted=is_interrupted,
    )
