"""Compare with interpolation and IterativeImputer on three public tables, with 20% of the values masked."""

import warnings

import numpy as np
from sklearn.impute import IterativeImputer

from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import get_posterior_mean, time_fit
from benchmarks.reporting import format_coverages, print_header, print_row
from benchmarks.scoring import compute_cell_coverage, compute_coverages

INDICATOR_DIM = "variable"  # added by `from_table` if there are several value columns
RUN_LENGTHS = (1, 12)
COLUMN_NAMES = (
    "Table",
    "Hidden",
    "bayestc",
    "Interpolation",
    "IterativeImputer",
    "90%",
    "50%",
    "Fifths",
    "Indicators",
    "Seconds",
)


def compute_fallback_means(case):
    """Return the prediction for an empty series: the mean of its indicator, or else of the whole table."""
    data = case.data
    return data.mean([dim for dim in data.dims if dim != INDICATOR_DIM]).broadcast_like(data).values


def interpolate_series(case):
    completed = compute_fallback_means(case).copy()
    *series_shape, step_count = case.values.shape
    steps = np.arange(step_count)
    for series_index in np.ndindex(*series_shape):
        train_mask = case.train_mask[series_index]
        if train_mask.any():
            train_values = case.values.values[series_index][train_mask]
            completed[series_index] = np.interp(steps, steps[train_mask], train_values)
    return completed


def impute_iteratively(case):
    """Impute the standardized series. The features are the series or the time steps, whichever are fewer."""
    series = case.data.values.reshape(-1, case.values.shape[-1])
    series_count, step_count = series.shape
    imputer = IterativeImputer(random_state=0, keep_empty_features=True)
    with warnings.catch_warnings(action="ignore"):
        means = np.nanmean(series, axis=1, keepdims=True)
        sds = np.nanstd(series, axis=1, keepdims=True)
        standardized = (series - means) / np.where(sds > 0, sds, 1)
        if series_count < step_count:
            imputed = imputer.fit_transform(standardized.T).T
        else:
            imputed = imputer.fit_transform(standardized)
        completed = (imputed * sds + means).reshape(case.values.shape)
    return np.where(np.isnan(completed), compute_fallback_means(case), completed)


def sum_by_indicator(case, test_cell_values=None):
    """Sum one value per test cell within each indicator. By default, count the test cells."""
    indicator_indices = np.nonzero(case.test_mask)[case.values.get_axis_num(INDICATOR_DIM)]
    return np.bincount(indicator_indices, test_cell_values)


def compute_error(case, estimate):
    """Return the relative error or, for several indicators, the geometric mean of their relative MAEs.

    The relative MAE is the mean absolute error of `estimate` divided by that of interpolation.
    """
    if INDICATOR_DIM not in case.values.dims:
        return case.compute_relative_error(estimate)
    errors = np.abs(estimate[case.test_mask] - case.test_values)
    interpolation_errors = np.abs(interpolate_series(case)[case.test_mask] - case.test_values)
    error_ratios = sum_by_indicator(case, errors) / sum_by_indicator(case, interpolation_errors)
    return np.exp(np.mean(np.log(error_ratios)))


def format_coverage_range(indicator_coverages):
    """Average over masks, and return the range over indicators in percent."""
    if not indicator_coverages:
        return ""
    percents = 100 * np.mean(indicator_coverages, axis=0)
    return f"{percents.min():.0f}-{percents.max():.0f}"


def benchmark_table(data_directory, name, run_length, mask_count):
    errors = []
    coverages = []
    indicator_coverages = []
    fit_seconds = []
    for seed in range(mask_count):
        case = cases.load_table_case(data_directory, name, seed, run_length)
        idata, seconds = time_fit(case.data)
        estimates = (get_posterior_mean(idata), interpolate_series(case), impute_iteratively(case))
        errors.append([compute_error(case, estimate) for estimate in estimates])
        coverages.append(compute_coverages(idata, case))
        fit_seconds.append(seconds)
        if INDICATOR_DIM in case.values.dims:
            covered_counts = sum_by_indicator(case, compute_cell_coverage(idata, case, 0.9))
            indicator_coverages.append(covered_counts / sum_by_indicator(case))
    print_row(
        name,
        "at random" if run_length == 1 else f"runs of {run_length}",
        *(f"{error:.3f}" for error in np.mean(errors, axis=0)),
        *format_coverages(coverages),
        format_coverage_range(indicator_coverages),
        f"{np.mean(fit_seconds):.0f}",
    )


def main():
    arguments = build_parser(__doc__).parse_args()
    print_header(*COLUMN_NAMES)
    for name in filter_by_name(cases.TABLE_SCHEMAS, arguments.only):
        for run_length in RUN_LENGTHS:
            benchmark_table(arguments.data_directory, name, run_length, arguments.masks)


if __name__ == "__main__":
    main()
