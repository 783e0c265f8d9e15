"""Measure time and memory on large sparse and dense tensors, and test the recovery of killed runs."""

import multiprocessing
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

import bayestc
from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import describe_fit, fit_model, get_posterior_mean, time_fit
from benchmarks.measurement import measure_in_subprocess, time_call
from benchmarks.peer_methods import predict_with_smurff

SPARSE_SHAPE = (100_000, 10_000, 100)
RANK = 5
NOISE_SD = 0.1
TEST_CELL_COUNT = 20_000
CHUNK_COUNT = 100  # limits the memory of the simulation
MIN_DRAW_COUNT = 2
KILL_COUNT = 5
POLL_INTERVAL_SECONDS = 0.05


class SparseCase(NamedTuple):
    data: coo_array
    test_indices: np.ndarray  # (cell, mode)
    test_values: np.ndarray


def sample_tucker_parameters(rng, shape):
    core = rng.standard_normal((RANK,) * len(shape))
    factors = [rng.standard_normal((size, RANK)) for size in shape]
    return core, factors


def sample_cell_values(indices, shape, rng):
    """Return noisy values at `indices` of a fixed Tucker tensor with unit variance."""
    core, factors = sample_tucker_parameters(np.random.default_rng(0), shape)
    signal_chunks = []
    for chunk in np.array_split(indices, CHUNK_COUNT):
        factor_rows = [factor[column] for factor, column in zip(factors, chunk.T, strict=True)]
        signal_chunks.append(np.einsum("abc,na,nb,nc->n", core, *factor_rows, optimize=True))
    return np.concatenate(signal_chunks) / np.linalg.norm(core) + NOISE_SD * rng.standard_normal(len(indices))


def make_sparse_case(cell_count, shape=SPARSE_SHAPE):
    rng = np.random.default_rng(1)
    flat_indices = rng.choice(np.prod(shape), cell_count + TEST_CELL_COUNT, replace=False)
    indices = np.stack(np.unravel_index(flat_indices, shape), axis=1, dtype=np.int32)
    del flat_indices  # would count toward the measured peak memory
    values = sample_cell_values(indices, shape, rng)
    data = coo_array((values[:cell_count], indices[:cell_count].T), shape)
    return SparseCase(data, indices[cell_count:], values[cell_count:])


def evaluate_sparse_fit(cell_count):
    case = make_sparse_case(cell_count)
    idata, seconds = time_fit(case.data)
    frame = idata.bayestc.to_frame(case.test_indices)
    rmse = np.sqrt(np.mean((frame["mean"] - case.test_values) ** 2))
    covered_mask = (frame["lower"] < case.test_values) & (case.test_values < frame["upper"])
    return (
        f"{describe_fit(idata)}, error {rmse / NOISE_SD:.3f} times the noise, "
        f"{covered_mask.mean():.1%} in 90% intervals, {seconds:.0f} s"
    )


def benchmark_sparse_tensor():
    summary, _, peak_gigabytes = measure_in_subprocess(evaluate_sparse_fit, 10_000_000)
    print(f"10 million cells of {SPARSE_SHAPE}: {summary}, {peak_gigabytes:.2f} GB")


def evaluate_dense_fit(model):
    import arviz as az

    case = cases.make_low_rank_case(rank=10, test_fraction=0.9, seed=0, shape=(200, 200, 200))
    data = case.data.values
    signal = case.signal.astype(np.float32)
    del case  # would count toward the measured peak memory
    idata, seconds = time_fit(data, model=model)
    az.summary(idata)  # the peak memory includes the diagnostics
    error = np.linalg.norm(get_posterior_mean(idata) - signal) / np.linalg.norm(signal)
    return f"{describe_fit(idata)}, error {error:.4f}, {seconds:.0f} s"


def benchmark_dense_tensor():
    summary, _, peak_gigabytes = measure_in_subprocess(evaluate_dense_fit, "auto")
    print(f"200 x 200 x 200, 90% hidden: {summary}, {peak_gigabytes:.2f} GB")


def time_sweep(is_sparse, size_multiplier):
    """Return the seconds per sweep, from the difference between two fits with different numbers of draws.

    `size_multiplier` scales both the first mode and the number of cells.
    """
    if is_sparse:
        data = make_sparse_case(300_000 * size_multiplier, (10_000 * size_multiplier, 10_000, 100)).data
    else:
        shape = (40 * size_multiplier, 100, 100)
        data = cases.make_low_rank_case(RANK, test_fraction=0.5, seed=0, shape=shape).data.values
    settings = {"model": bayestc.Tucker(ranks=RANK), "validation": 0, "chains": 1, "warmup": 2}
    extra_draw_count = 100 // size_multiplier
    fit_model(data, draws=MIN_DRAW_COUNT, **settings)  # compiles the sweep
    short_fit_seconds = time_fit(data, draws=MIN_DRAW_COUNT, **settings).seconds
    long_fit_seconds = time_fit(data, draws=MIN_DRAW_COUNT + extra_draw_count, **settings).seconds
    return (long_fit_seconds - short_fit_seconds) / extra_draw_count


def benchmark_sweep_scaling():
    for is_sparse in (False, True):
        small_seconds, _, small_gigabytes = measure_in_subprocess(time_sweep, is_sparse, 1)
        large_seconds, _, large_gigabytes = measure_in_subprocess(time_sweep, is_sparse, 10)
        print(
            f"{'Sparse' if is_sparse else 'Dense'}, ten times the cells: a sweep {small_seconds:.3f} to "
            f"{large_seconds:.3f} s ({large_seconds / small_seconds:.1f} times), "
            f"memory {small_gigabytes:.2f} to {large_gigabytes:.2f} GB"
        )


def benchmark_ratings(data_directory):
    """Compare with SMURFF on the ratings `y` that students `s` gave to lecturers `d`."""
    table = pd.read_csv(Path(data_directory, "csv", "InstEval.csv"))
    test_mask = np.random.default_rng(0).random(len(table)) < 0.2
    data = bayestc.from_table(table.assign(y=table["y"].where(~test_mask)), ["s", "d"], "y")
    indices = np.stack([pd.factorize(table[dim], sort=True)[0] for dim in data.dims], axis=1)
    values = table["y"].to_numpy(float)

    def print_scores(method_name, test_means, seconds):
        rmse = np.sqrt(np.mean((test_means - values[test_mask]) ** 2))
        print(f"InstEval, {method_name}: RMSE {rmse:.4f} in {seconds:.1f} s")

    fit_model(data)  # compiles the models
    idata, fit_seconds = time_fit(data)
    smurff_means, smurff_seconds = time_call(
        predict_with_smurff, indices[~test_mask], values[~test_mask], indices[test_mask], data.shape, rank=8
    )
    print_scores("bayestc", idata.bayestc.to_frame(indices[test_mask])["mean"], fit_seconds)
    print_scores("SMURFF", smurff_means, smurff_seconds)


def run_long_fit(checkpoint_path=None):
    data = cases.make_low_rank_case(rank=3, test_fraction=0.5, seed=0, shape=(30, 30, 30)).data
    return fit_model(data, model="tucker", draws=4000, checkpoint=checkpoint_path)


def get_modification_time(path):
    return path.stat().st_mtime_ns if path.exists() else None


def run_until_killed(checkpoint_path, delay_seconds):
    """Start a fit, kill it `delay_seconds` after it next writes its checkpoint, and return its exit code."""
    process = multiprocessing.get_context("spawn").Process(target=run_long_fit, args=[checkpoint_path])
    initial_modification_time = get_modification_time(checkpoint_path)
    process.start()
    while get_modification_time(checkpoint_path) == initial_modification_time:
        time.sleep(POLL_INTERVAL_SECONDS)
    time.sleep(delay_seconds)
    process.kill()
    process.join()
    return process.exitcode


def check_resume_after_kill():
    run_long_fit()  # compiles the model
    expected, fit_seconds = time_call(run_long_fit)
    max_delay_seconds = fit_seconds / (KILL_COUNT + 1)  # the delays together are shorter than the fit
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        checkpoint_path = Path(directory, "run.npz")
        descriptions = []
        for _ in range(KILL_COUNT):
            exit_code = run_until_killed(checkpoint_path, rng.uniform(0, max_delay_seconds))
            descriptions.append(f"{checkpoint_path.stat().st_size / 1e6:.1f} MB (status {exit_code})")
        is_identical = run_long_fit(checkpoint_path).identical(expected)
    print(f"Killed at {', '.join(descriptions)}; identical after resuming: {is_identical}")


def main():
    arguments = build_parser(__doc__).parse_args()
    benchmarks = {
        "long_list": benchmark_sparse_tensor,
        "cube": benchmark_dense_tensor,
        "growth": benchmark_sweep_scaling,
        "ratings": partial(benchmark_ratings, arguments.data_directory),
        "killed": check_resume_after_kill,
    }
    for run_benchmark in filter_by_name(benchmarks, arguments.only).values():
        run_benchmark()


if __name__ == "__main__":
    main()
