"""Time bayestc against NUTS, TensorLy and an untuned baseline of each model, in the same run.

The baselines are the files tucker.py, kronecker.py, ibp.py and pseudo_bayes.py in one directory.
"""

import importlib
import subprocess
import sys
import tempfile

import jax
import numpy as np
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS, init_to_value
from tensorly.decomposition import tucker

import bayestc
from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import fit_model, fit_posterior_mean
from benchmarks.measurement import measure_in_subprocess, time_call, time_repeated_call
from benchmarks.reporting import print_header, print_row

RANK = 15
TARGET_ESS = 1000
ESS_CELL_STRIDE = 1000  # between the test cells on which the effective sample size is estimated
TENSORLY_ITERATION_COUNTS = range(250, 1001, 50)
MAX_TENSORLY_ERROR_RATIO = 1.01
PSEUDO_BAYES_ITERATION_COUNT = 110  # the baseline's stopping point, tuned to the benchmark case


def import_baseline(baseline_directory, model_name):
    sys.path.insert(0, baseline_directory)
    return importlib.import_module(model_name)


def print_speedup(name, reference_seconds, seconds, errors=()):
    """Print one row. `errors` is empty, or holds the reference method's error and then bayestc's."""
    print_row(
        name,
        f"{reference_seconds:.2f}",
        f"{seconds:.2f}",
        f"{reference_seconds / seconds:.2f}",
        " / ".join(f"{error:.4f}" for error in errors),
    )


def compute_median_ess(draws):
    """Return the median effective sample size over cells, for one chain of shape (draw, cell)."""
    return np.median(array_stats.ess(np.asarray(draws)[None], chain_axis=0, draw_axis=1))


def time_nuts_sampling(data):
    """Return NUTS's signal draws and their time, without warm-up, at the true rank and from a Gibbs draw."""
    model = bayestc.Tucker(ranks=RANK)
    gibbs_sampler = MCMC(model.kernel(), num_warmup=150, num_samples=1, progress_bar=False)
    gibbs_sampler.run(jax.random.key(0), data)
    initial_values = {name: draws[0] for name, draws in gibbs_sampler.get_samples().items()}
    kernel = NUTS(model.numpyro_model, init_strategy=init_to_value(values=initial_values))
    nuts_sampler = MCMC(kernel, num_warmup=100, num_samples=100, progress_bar=False)
    nuts_sampler.warmup(jax.random.key(1), data)

    def sample_signal():
        nuts_sampler.run(jax.random.key(2), data)
        return jax.block_until_ready(nuts_sampler.get_samples())["signal"]

    return time_call(sample_signal)


def compare_with_nuts(arguments):
    case = cases.make_low_rank_case(RANK, test_fraction=0.8, seed=0)
    data = case.data.values
    cell_indices = np.argwhere(case.test_mask)[::ESS_CELL_STRIDE]
    idata, seconds = time_repeated_call(fit_model, data, model="tucker", chains=1, draws=1000, validation=0)
    ess = compute_median_ess(idata.bayestc.cells(cell_indices)["posterior"]["signal"][0])
    nuts_draws, nuts_seconds = time_nuts_sampling(data)
    nuts_ess = compute_median_ess(nuts_draws[:, *cell_indices.T])
    print_speedup(
        f"Seconds for {TARGET_ESS:,} effective draws, against NUTS",
        TARGET_ESS * nuts_seconds / nuts_ess,
        TARGET_ESS * seconds / ess,
    )


def compare_with_tensorly(arguments):
    """Run TensorLy at the true rank, for the fewest iterations at which it matches bayestc's error."""
    case = cases.make_low_rank_case(RANK, test_fraction=0.9, seed=0)
    data = case.data.values
    mean, seconds = time_repeated_call(
        fit_posterior_mean, data, model="tucker", chains=1, draws=100, validation=0, repeat_count=3
    )
    error = case.compute_relative_error(mean)
    mask = case.train_mask.astype(float)
    for iteration_count in TENSORLY_ITERATION_COUNTS:
        decomposition, tensorly_seconds = time_call(
            tucker, np.nan_to_num(data), [RANK] * data.ndim, mask=mask, n_iter_max=iteration_count, tol=0
        )
        tensorly_error = case.compute_relative_error(decomposition.to_tensor())
        if tensorly_error <= MAX_TENSORLY_ERROR_RATIO * error:
            break
    print_speedup("Tucker against TensorLy", tensorly_seconds, seconds, (tensorly_error, error))


def compare_with_baseline(model_name, case, run_baseline, timer=time_repeated_call, **settings):
    """Time both with one chain and no validation set. `settings` gives the baseline's number of draws.

    `run_baseline` takes the data and returns a sequence whose first element is the completed array.
    """
    data = case.data.values
    (baseline_mean, *_), baseline_seconds = timer(run_baseline, data)
    settings = {"model": model_name, "chains": 1, "validation": 0} | settings
    mean, seconds = timer(fit_posterior_mean, data, **settings)
    errors = (case.compute_relative_error(baseline_mean), case.compute_relative_error(mean))
    name = f"{model_name}, {' x '.join(map(str, data.shape))}, against its baseline"
    print_speedup(name, baseline_seconds, seconds, errors)


def compare_with_baselines(arguments):
    directory = arguments.baseline_directory

    def run_pseudo_bayes_baseline(data):
        baseline = import_baseline(directory, "pseudo_bayes")
        iterates = list(baseline.path(data, steps=PSEUDO_BAYES_ITERATION_COUNT))
        return [iterates[-1]]

    def run_ibp_baseline(data):
        with jax.enable_x64(True):
            unfolded_mean, *_ = import_baseline(directory, "ibp").complete(data.reshape(len(data), -1))
            return [unfolded_mean.reshape(data.shape)]

    low_rank_case = cases.make_low_rank_case(RANK, test_fraction=0.8, seed=0)
    compare_with_baseline("tucker", low_rank_case, import_baseline(directory, "tucker").complete, draws=120)
    mri_case = cases.load_array_case(arguments.data_directory, "mri", test_fraction=0.9, seed=0)
    compare_with_baseline("kronecker", mri_case, import_baseline(directory, "kronecker").complete, draws=16)
    compare_with_baseline("pseudo_bayes", low_rank_case, run_pseudo_bayes_baseline, draws=2)
    kojima_case = cases.load_array_case(arguments.data_directory, "kojima_girls", test_fraction=0.5, seed=0)
    compare_with_baseline("ibp", kojima_case, run_ibp_baseline, model=bayestc.IBPTucker(mode=0), draws=100)


def compare_on_large_tensor(arguments):
    """Time the first call, of which compilation is a small fraction."""
    case = cases.load_array_case(arguments.data_directory, "indian_pines", test_fraction=0.8, seed=0)
    baseline = import_baseline(arguments.baseline_directory, "kronecker")
    compare_with_baseline("kronecker", case, baseline.complete, timer=time_call, draws=16)


def run_tucker_baseline(baseline_directory, data):
    import_baseline(baseline_directory, "tucker").complete(data)


def time_first_call(function, *args, cache_directory=None):
    return measure_in_subprocess(function, *args, cache_directory=cache_directory).call_seconds[0]


def time_command(*argv):
    return time_repeated_call(subprocess.check_output, argv, repeat_count=3).seconds


def compare_cold_starts(arguments):
    data = cases.make_low_rank_case(rank=3, test_fraction=0.3, seed=0, shape=(20, 15, 10)).data.values
    baseline_seconds = time_first_call(run_tucker_baseline, arguments.baseline_directory, data)
    with tempfile.TemporaryDirectory() as cache_directory:
        cold_seconds = time_first_call(fit_posterior_mean, data, cache_directory=cache_directory)
        cached_seconds = time_first_call(fit_posterior_mean, data, cache_directory=cache_directory)
    print_speedup(
        "A first call at the defaults, against the Tucker baseline's", baseline_seconds, cold_seconds
    )
    print_speedup("The same call in a second process, against the first", cold_seconds, cached_seconds)
    import_seconds = time_command(sys.executable, "-c", "import jax")
    help_seconds = time_command("bayestc", "--help")
    print_speedup("`bayestc --help` against `import jax`", import_seconds, help_seconds)


BENCHMARKS = {
    "nuts": compare_with_nuts,
    "tensorly": compare_with_tensorly,
    "baselines": compare_with_baselines,
    "large": compare_on_large_tensor,
    "cold": compare_cold_starts,
}


def main():
    parser = build_parser(__doc__)
    parser.add_argument("baseline_directory", help="the directory of the baselines")
    arguments = parser.parse_args()
    print_header("Measure", "Other, s", "bayestc, s", "Ratio", "Errors, other / bayestc")
    for run_benchmark in filter_by_name(BENCHMARKS, arguments.only).values():
        run_benchmark(arguments)


if __name__ == "__main__":
    main()
