"""Time the IBP Gibbs sweep against that of a baseline, on the same data and from the same features.

    python benchmarks/ibp_sweep.py BASELINE_DIRECTORY TENSOR.npz [--missing-fraction 0.5] [--truncation 48]

The directory contains `ibp.py`, whose `sweep(key, values, mask, columns, valid, state, floor)` maps the state
(features, noise variance, core variance, alpha) to the next state and a signal. The tensor is the array `x`.
"""

import argparse
import runpy
import time
from pathlib import Path

import jax
import numpy as np

from bayestc import IBPTucker
from bayestc.data.modes import Mode
from bayestc.data.training import TrainingData
from bayestc.inference.gibbs.ibp import IBPGibbs
from bayestc.linalg.cell_index import DenseIndex
from bayestc.linalg.tensor import unfold_on_host
from bayestc.models.ibp.dense_unfolding import find_observed_columns


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("baseline_directory", type=Path)
    parser.add_argument("tensor_path", type=Path)
    parser.add_argument("--missing-fraction", type=float, default=0.5, help="the fraction of cells to mask")
    parser.add_argument("--truncation", type=int, default=48, help="the number of features of both samplers")
    parser.add_argument("--warmup", type=int, default=30, help="the number of warm-up sweeps")
    parser.add_argument("--sweeps", type=int, default=10, help="the number of timed sweeps")
    return parser.parse_args()


def load_training_data(tensor_path, missing_fraction):
    values = np.load(tensor_path)["x"].astype(float)
    values[np.random.default_rng(0).random(values.shape) < missing_fraction] = np.nan
    values /= np.sqrt(np.nanmean(values**2))
    modes = tuple(Mode(str(axis), size) for axis, size in enumerate(values.shape))
    return TrainingData.from_values(values, (), DenseIndex(values.shape), modes=modes)


def build_baseline_data(observations, mode):
    """Return the arguments (values, mask, columns, valid) of the baseline's sweep."""
    values = unfold_on_host(observations.values, mode).astype(float)
    mask = unfold_on_host(observations.weights, mode).astype(float)
    columns = find_observed_columns(observations.weights, mode)
    return values, mask, columns, np.take_along_axis(mask, columns, 1)


def build_baseline_state(gibbs_state):
    conditioning = gibbs_state.conditioning
    variables = (
        conditioning.features,
        conditioning.noise.variance,
        conditioning.core_variance,
        gibbs_state.alpha,
    )
    return tuple(np.asarray(variable, float) for variable in variables)


def measure_cpu_time(function, *args):
    """Return the result of `function`, and the CPU time of the call in seconds."""
    start_time = time.process_time()
    result = jax.block_until_ready(function(*args))
    return result, time.process_time() - start_time


def main():
    arguments = parse_arguments()
    run_baseline_sweep = runpy.run_path(str(arguments.baseline_directory / "ibp.py"))["sweep"]
    data = load_training_data(arguments.tensor_path, arguments.missing_fraction)
    mode = int(np.argmax(data.shape))
    baseline_data = build_baseline_data(data.observations, mode)

    algorithm = IBPGibbs(
        IBPTucker(mode, truncation=arguments.truncation, max_truncation=arguments.truncation)
    )
    adaptation = algorithm.init_adaptation(jax.random.key(0), data, arguments.warmup)
    while not adaptation.is_done:
        adaptation = algorithm.adapt_step(adaptation, data, scorer=None)

    state = adaptation.state
    timings = []
    for key in jax.random.split(jax.random.key(1), arguments.sweeps + 1):
        with jax.enable_x64(True):
            inputs = jax.device_put((*baseline_data, build_baseline_state(state.gibbs_state)))
            _, baseline_seconds = measure_cpu_time(run_baseline_sweep, key, *inputs, 0.0)
        (state, _), seconds = measure_cpu_time(algorithm.sample_step, key, state, data)
        timings.append((baseline_seconds, seconds))

    baseline_seconds, seconds = np.median(timings[1:], axis=0)  # the first pair includes compilation
    print(f"CPU time of a sweep: baseline {1e3 * baseline_seconds:.0f} ms, bayestc {1e3 * seconds:.0f} ms")
    print(f"Speed-up: {baseline_seconds / seconds:.1f}")


if __name__ == "__main__":
    main()
