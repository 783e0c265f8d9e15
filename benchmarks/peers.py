"""Compare bayestc at its defaults with other libraries, on the same masks and in separate processes."""

from functools import partial
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import fit_model, get_posterior_mean
from benchmarks.measurement import measure_in_subprocess
from benchmarks.peer_methods import FIXED_RANK_METHODS, TUNED_METHODS, tune_and_complete
from benchmarks.reporting import print_header, print_row
from benchmarks.scoring import compute_cell_coverage

QUANTILE_LEVELS = (np.arange(20) + 0.5) / 20  # from which the CRPS is estimated
TEST_FRACTIONS = {"amino": 0.5, "kojima_girls": 0.5, "mri": 0.9, "cave_balloons": 0.8, "indian_pines": 0.8}
TRUE_RANKS = {"rank 15, 80%": 15, "amino, 50%": 3}  # the amino samples mix three substances
TRUE_RANK_SUFFIX = ", told the rank"
COLUMN_FORMATS = {
    "Setting": "d",
    "Error": "#.3g",
    "90%": ".1f",
    "CRPS": "#.3g",
    "Cold": ".1f",
    "Warm": ".1f",
    "GB": ".1f",
}
PLOT_COLUMN_COUNT = 3


def build_case_factories(data_directory):
    factories = {"rank 15, 80%": partial(cases.make_low_rank_case, rank=15, test_fraction=0.8, seed=0)}
    for name, test_fraction in TEST_FRACTIONS.items():
        factories[f"{name}, {test_fraction:.0%}"] = partial(
            cases.load_array_case, data_directory, name, test_fraction, seed=0
        )
    for name in ("birmingham", "hangzhou"):
        factories[name] = partial(cases.load_traffic_case, data_directory, name, "file_random40")
    for name in ("tourism", "aus_livestock"):
        factories[name] = partial(cases.load_table_case, data_directory, name, seed=0)
    return factories


def compute_quantile_crps(case, quantiles):
    """Estimate the CRPS as twice the mean pinball loss of the test cells' quantiles at `QUANTILE_LEVELS`."""
    residuals = case.test_values - np.array(quantiles)
    return 2 * np.mean(residuals * (QUANTILE_LEVELS[:, None] - (residuals < 0)))


def evaluate_bayestc(case):
    idata, (cold_seconds, warm_seconds), peak_gigabytes = measure_in_subprocess(
        fit_model, case.data, call_count=2
    )
    intervals = [idata.bayestc.interval(1 - 2 * level) for level in QUANTILE_LEVELS if level < 0.5]
    lower_quantiles = [interval["lower"].values[case.test_mask] for interval in intervals]
    upper_quantiles = [interval["upper"].values[case.test_mask] for interval in reversed(intervals)]
    return {
        "Error": case.compute_relative_error(get_posterior_mean(idata)),
        "CRPS": compute_quantile_crps(case, lower_quantiles + upper_quantiles),
        "90%": 100 * compute_cell_coverage(idata, case, 0.9).mean(),
        "Cold": cold_seconds,
        "Warm": warm_seconds,
        "GB": peak_gigabytes,
    }


def evaluate_tuned_method(method, case):
    """Score a normal predictive distribution whose standard deviation is the method's validation RMSE.

    These methods compile nothing, so one call gives both the cold and the warm time.
    """
    completion, (seconds,), peak_gigabytes = measure_in_subprocess(
        tune_and_complete, method, case.data.values
    )
    test_means = completion.mean[case.test_mask]
    predictive_sd = completion.validation_rmse
    quantiles = test_means + predictive_sd * ndtri(QUANTILE_LEVELS)[:, None]
    covered_mask = np.abs(test_means - case.test_values) < predictive_sd * ndtri(0.95)
    return {
        "Setting": completion.hyperparameter,
        "Error": case.compute_relative_error(completion.mean),
        "CRPS": compute_quantile_crps(case, quantiles),
        "90%": 100 * covered_mask.mean(),
        "Cold": seconds,
        "Warm": seconds,
        "GB": peak_gigabytes,
    }


def evaluate_fixed_rank_method(method, case, rank):
    mean, (seconds,), peak_gigabytes = measure_in_subprocess(method, case.data.values, rank)
    return {
        "Setting": rank,
        "Error": case.compute_relative_error(mean),
        "Cold": seconds,
        "Warm": seconds,
        "GB": peak_gigabytes,
    }


def evaluate_methods(case, true_rank):
    """Yield the name and the metrics of every method. `true_rank` is None if it is unknown."""
    yield "bayestc", evaluate_bayestc(case)
    for name, method in TUNED_METHODS.items():
        yield name, evaluate_tuned_method(method, case)
    if true_rank is not None:
        for name, method in FIXED_RANK_METHODS.items():
            yield name + TRUE_RANK_SUFFIX, evaluate_fixed_rank_method(method, case, true_rank)


def format_metrics(metrics):
    return [format(metrics[name], spec) if name in metrics else "" for name, spec in COLUMN_FORMATS.items()]


def plot_error_against_time(table, output_path):
    groups = table[~table["Method"].str.endswith(TRUE_RANK_SUFFIX)].groupby("Case", sort=False)
    row_count = ceil(len(groups) / PLOT_COLUMN_COUNT)
    figure = Figure(figsize=(10, 3 * row_count + 0.4), layout="constrained")
    for subplot_index, (case_name, rows) in enumerate(groups, start=1):
        axes = figure.add_subplot(row_count, PLOT_COLUMN_COUNT, subplot_index)
        for row, marker in zip(rows.itertuples(), "*os^D", strict=True):
            axes.plot(row.Warm, row.Error, marker, markersize=15 if marker == "*" else 7, label=row.Method)
        axes.set(title=case_name, xlabel="seconds, warm", ylabel="relative error")
        axes.set(xscale="log", xlim=(0.3, 300), ylim=(0, 1.1 * rows["Error"].max()))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(output_path, dpi=100)


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--plot", default="peers.png", help="the path of the plot of error against time")
    arguments = parser.parse_args()
    case_factories = filter_by_name(build_case_factories(arguments.data_directory), arguments.only)
    print_header("Case", "Method", *COLUMN_FORMATS)
    rows = []
    for case_name, make_case in case_factories.items():
        for method_name, metrics in evaluate_methods(make_case(), TRUE_RANKS.get(case_name)):
            print_row(case_name, method_name, *format_metrics(metrics))
            rows.append({"Case": case_name, "Method": method_name} | metrics)
    plot_error_against_time(pd.DataFrame(rows), arguments.plot)


if __name__ == "__main__":
    main()
