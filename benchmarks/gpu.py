"""On an accelerator, time a hyperspectral image and a sparse Gibbs sweep, and compare with the CPU."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import bayestc
from bayestc.data.modes import Mode
from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.gibbs.tucker import TuckerGibbs
from bayestc.linalg.cell_index import COOIndex
from bayestc.linalg.coo_ops import COOOps
from bayestc.runtime.devices import use_full_precision
from bayestc.runtime.random import make_key
from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import fit_model, get_posterior_mean, time_fit
from benchmarks.measurement import measure_in_subprocess, time_call
from benchmarks.scale import NOISE_SD, RANK, SPARSE_SHAPE, sample_tucker_parameters
from benchmarks.scoring import compute_cell_coverage

SPARSE_CELL_COUNT = 100_007_936
WARMUP_CELL_DIVISOR = 16
WARMUP_STEP_COUNT = 60
UNTIMED_SWEEP_COUNT = 5
TIMED_SWEEP_COUNT = 20


def benchmark_hyperspectral_image():
    case = cases.load_array_case(None, "indian_pines", test_fraction=0.8, seed=0)
    data = case.data
    settings_by_name = {"defaults": {}, "kronecker, validation=0": {"model": "kronecker", "validation": 0}}
    for name, settings in settings_by_name.items():
        cold_seconds = time_fit(data, **settings).seconds
        idata, warm_seconds = time_fit(data, **settings)
        error = case.compute_relative_error(get_posterior_mean(idata))
        coverage = compute_cell_coverage(idata, case, 0.9).mean()
        print(
            f"Indian Pines, {name}: error {error:.4f}, {coverage:.1%} in 90%, "
            f"{cold_seconds:.1f} s, warm {warm_seconds:.2f} s"
        )


def make_sparse_training_data(cell_count, shape=SPARSE_SHAPE):
    """Simulate cells of a Tucker tensor. Preprocessing is bypassed, so that only the sampler is timed."""
    rng = np.random.default_rng(0)
    core, factors = sample_tucker_parameters(rng, shape)
    first_column, *other_columns = (rng.integers(size, size=cell_count, dtype=np.int32) for size in shape)
    index = COOIndex(shape, (np.sort(first_column), *other_columns))  # real input is sorted by its first mode
    signal = jax.jit(COOOps.reconstruct_tucker)(index.ops, core / np.linalg.norm(core), factors)
    values = signal + NOISE_SD * jax.random.normal(make_key(0), signal.shape)
    observations = WeightedObservations(
        values=values,
        weights=jnp.ones_like(values),
        noise_modes=jnp.zeros(len(shape), bool),
        learn_noise=jnp.array(True),
        ops=index.ops,
    )
    modes = tuple(Mode(str(axis), size) for axis, size in enumerate(shape))
    return TrainingData(observations, modes, index)


def run_warmup(algorithm, data):
    adaptation = algorithm.init_adaptation(make_key(0), data, WARMUP_STEP_COUNT)
    while not adaptation.is_done:
        adaptation = algorithm.adapt_step(adaptation, data, scorer=None)
    return adaptation.state


def run_sweeps(algorithm, state, data, sweep_count):
    for sweep_index in range(sweep_count):
        state = algorithm.sample_step(make_key(1, sweep_index), state, data)[0]
    return jax.block_until_ready(state)


def benchmark_sparse_sweep(cell_count=SPARSE_CELL_COUNT):
    """Time the Tucker sweep, after a warm-up on fewer cells of the same tensor."""
    algorithm = TuckerGibbs(bayestc.Tucker(ranks=RANK))
    data = make_sparse_training_data(cell_count)
    with use_full_precision():
        state = run_warmup(algorithm, make_sparse_training_data(cell_count // WARMUP_CELL_DIVISOR))
        state = run_sweeps(algorithm, state, data, UNTIMED_SWEEP_COUNT)
        state, seconds = time_call(run_sweeps, algorithm, state, data, TIMED_SWEEP_COUNT)
    noise_ratio = np.sqrt(state.noise.variance) / NOISE_SD
    print(
        f"{cell_count:,} cells of {SPARSE_SHAPE}: {seconds / TIMED_SWEEP_COUNT:.3f} s a sweep, "
        f"residual {noise_ratio:.3f} times the noise"
    )


def fit_moments(seed, data, model):
    """Return the posterior mean and standard deviation of every cell."""
    completion = fit_model(data, model=model, seed=seed)["completion"]
    return completion["mean"].values, completion["sd"].values


def compute_standardized_rmse(mean, reference_mean, reference_sd):
    return np.sqrt(np.mean(((mean - reference_mean) / reference_sd) ** 2))


def compare_with_cpu():
    """Compare posterior moments between devices. A second seed on the CPU gives the Monte Carlo error."""
    dense_data = cases.make_low_rank_case(rank=4, test_fraction=0.7, seed=0, shape=(30, 30, 30)).data
    sparse_data = cases.make_low_rank_case(rank=3, test_fraction=0.98, seed=0, shape=(120, 100, 100)).data
    configurations = [(dense_data, model) for model in ("tucker", "kronecker", "pseudo_bayes", "ibp")]
    configurations.append((sparse_data, "tucker"))
    os.environ["JAX_PLATFORMS"] = "cpu"  # affects the subprocesses only
    for data, model in configurations:
        fit_with_seed = partial(fit_moments, data=data, model=model)
        device_mean, device_sd = fit_with_seed(0)
        cpu_mean, cpu_sd = measure_in_subprocess(fit_with_seed, 0).result
        second_cpu_mean, _ = measure_in_subprocess(fit_with_seed, 1).result
        device_difference = compute_standardized_rmse(device_mean, cpu_mean, cpu_sd)
        seed_difference = compute_standardized_rmse(second_cpu_mean, cpu_mean, cpu_sd)
        print(
            f"{model}, {data.shape}: means differ from the CPU's by {device_difference:.3f} sd "
            f"(another seed: {seed_difference:.3f}); median ratio of sds {np.median(device_sd / cpu_sd):.3f}"
        )


BENCHMARKS = {
    "scene": benchmark_hyperspectral_image,
    "sweeps": benchmark_sparse_sweep,
    "agreement": compare_with_cpu,
}


def main():
    arguments = build_parser(__doc__, needs_data_directory=False).parse_args()
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__)
    for run_benchmark in filter_by_name(BENCHMARKS, arguments.only).values():
        run_benchmark()


if __name__ == "__main__":
    main()
