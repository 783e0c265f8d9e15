"""Run an algorithm directly, without validation, preprocessing or calibration."""

from typing import Any, NamedTuple

import jax
import numpy as np

from bayestc.data.modes import Mode
from bayestc.data.training import TrainingData
from bayestc.linalg.cell_index import DenseIndex
from bayestc.runtime.random import make_key


def make_training_data(values, noise_modes=()):
    modes = tuple(Mode(f"dim_{mode}", size) for mode, size in enumerate(values.shape))
    return TrainingData.from_values(values, noise_modes, DenseIndex(values.shape), modes=modes)


def iterate_adaptation(algorithm, adaptation, data, scorer=None):
    """Yield the state after every step of a warm-up."""
    while not adaptation.is_done:
        adaptation = algorithm.adapt_step(adaptation, data, scorer)
        yield adaptation.state


def run_warmup(algorithm, key, data, max_steps, scorer=None):
    """Return the state after every step of a new warm-up."""
    return list(iterate_adaptation(algorithm, algorithm.init_adaptation(key, data, max_steps), data, scorer))


class AlgorithmRun(NamedTuple):
    algorithm: Any
    data: TrainingData
    state: Any
    draws: list
    mean: np.ndarray  # this field and the following ones are in the unit of the input
    sd: np.ndarray
    noise_sd: np.ndarray

    def build_posterior(self):
        variables = [draw.stored_variables for draw in self.draws]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves)[None], *variables)
        return self.algorithm.build_posterior(self.state, stacked, self.data)


def run_algorithm(algorithm, values, noise_modes=(), draw_count=60, warmup_count=None):
    """Standardize `values`, warm up one chain and sample from it."""
    center = np.nanmedian(values)
    scale = np.sqrt(np.nanmean((values - center) ** 2)) or 1.0
    data = make_training_data((values - center) / scale, noise_modes)
    warmup_count = warmup_count or algorithm.get_default_sampler_config(data).warmup_count
    *earlier_states, state = run_warmup(algorithm, make_key(0), data, warmup_count)
    assert len(earlier_states) < warmup_count

    draws = []
    for draw_index in range(draw_count):
        state, draw = algorithm.sample_step(make_key(1 + draw_index), state, data)
        draws.append(jax.tree.map(np.asarray, draw))
    signals = np.array([draw.signal for draw in draws], float)
    mean = (
        signals.mean(0)
        if algorithm.tags.is_mcmc
        else np.asarray(algorithm.compute_signal(state, data), float)
    )
    sd = np.sqrt(np.mean((signals - mean) ** 2, axis=0))
    noise_sd = np.sqrt(np.mean([draw.noise.compute_cell_variances() for draw in draws], axis=0))
    assert np.isfinite([mean, sd, noise_sd]).all()
    return AlgorithmRun(algorithm, data, state, draws, center + scale * mean, scale * sd, scale * noise_sd)
