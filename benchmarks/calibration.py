"""Measure the bias and the coverage of cells, totals and a pooled slope on simulated panels."""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np

import bayestc
from benchmarks.arguments import filter_by_name
from benchmarks.calibration_cases import FAMILIES, FAMILY_SETTINGS, PATTERNS, simulate_case
from benchmarks.fitting import fit_model
from benchmarks.reporting import print_header, print_row
from benchmarks.scoring import compute_cell_coverage, compute_pit_coverage

LEVEL = 0.9
IMPUTATION_COUNT = 20
DEFAULT_REPLICATE_COUNT = 20
MIN_REPLICATE_COUNT = 2  # for a standard error
ROWS = {f"{family}, {pattern}": (family, pattern) for family, pattern in product(FAMILIES, PATTERNS)}
COLUMN_NAMES = ("Filled sum", "Imputed sum", "Cells", "Series totals", "Totals", "Slope", "Slope interval")

_CELL_AXES = (-3, -2)  # site and date
_TIE_TOLERANCE = 1e-9  # relative; the order of summation changes a total by less


class Scores(NamedTuple):
    """The statistics of one replicate, as fractions, in the order of `COLUMN_NAMES`."""

    filled_sum_error: float
    imputed_sum_error: float
    cell_coverage: float
    series_total_coverage: float
    variable_total_coverage: float
    slope_error: float
    slope_coverage: float


def compute_sum_error(estimates, case):
    """Return the error of the sum over the missing cells, averaged over variables and any leading axis.

    The error of a variable is relative to its number of missing cells times its mean absolute observed value.
    Unlike the true sum, that scale is never near 0, and does not depend on the missing values.
    """
    values = case.values.values
    errors = np.sum(estimates - values, _CELL_AXES, where=case.test_mask)
    scales = case.test_mask.sum(_CELL_AXES) * np.mean(np.abs(values), _CELL_AXES, where=case.train_mask)
    has_missing_cells = case.test_mask.any(_CELL_AXES)
    return np.mean(errors[..., has_missing_cells] / scales[has_missing_cells])


def compute_draw_coverage(draws, true_values):
    """Return the coverage of the central intervals of the (draw, quantity) array `draws`.

    A true value that ties with some draws, as a total of 0 can, counts by its randomized PIT.
    """
    tie_mask = np.isclose(draws, true_values, rtol=_TIE_TOLERANCE, atol=0)
    lower_pit = np.mean((draws < true_values) & ~tie_mask, axis=0)
    return compute_pit_coverage(lower_pit, lower_pit + tie_mask.mean(axis=0), LEVEL).mean()


def compute_total_coverage(idata, case, dims):
    """Return the coverage of the totals over the missing cells, with one total per label of `dims`."""
    draws = idata.bayestc.region(case.test_mask, by=dims)["posterior"]["signal"].values
    summed_axes = tuple(axis for axis, dim in enumerate(case.values.dims) if dim not in dims)
    true_totals = np.sum(case.values.values, summed_axes, where=case.test_mask)
    true_totals = true_totals[case.test_mask.any(summed_axes)]
    return compute_draw_coverage(draws.reshape(-1, draws.shape[-1]), true_totals)


def compute_slope(values):
    """Return the least-squares slope of variable 1 on variable 0, for each index of any leading axis."""
    centered = values - values.mean(_CELL_AXES, keepdims=True)
    predictor = centered[..., 0]
    response = centered[..., 1]
    return np.sum(predictor * response, (-2, -1)) / np.sum(predictor**2, (-2, -1))


def score_slope(imputations, values):
    """Return the error of the pooled slope in units of correlation, and whether its interval covers.

    The estimand is the slope of the complete `values`, which has no sampling variance. Including the variance
    of a regression would widen the interval, and hide imputations that are too confident.
    """
    true_slope = compute_slope(values)
    pooled = bayestc.pool(compute_slope(imputations), 0, level=LEVEL)
    predictor_sd, response_sd, *_ = values.std(_CELL_AXES)
    error = (pooled["estimate"].item() - true_slope) * predictor_sd / response_sd
    return error, float(pooled["lower"].item() <= true_slope <= pooled["upper"].item())


def score_replicate(family, pattern, replicate):
    case = simulate_case(family, pattern, replicate)
    idata = fit_model(case.data, seed=replicate, **FAMILY_SETTINGS.get(family, {}))
    imputations = idata.bayestc.imputations(IMPUTATION_COUNT, seed=replicate).values
    slope_error, slope_coverage = score_slope(imputations, case.values.values)
    return Scores(
        filled_sum_error=compute_sum_error(idata.bayestc.filled().values, case),
        imputed_sum_error=compute_sum_error(imputations, case),
        cell_coverage=compute_cell_coverage(idata, case, LEVEL).mean(),
        series_total_coverage=compute_total_coverage(idata, case, ["site", "variable"]),
        variable_total_coverage=compute_total_coverage(idata, case, ["variable"]),
        slope_error=slope_error,
        slope_coverage=slope_coverage,
    )


def format_scores(replicate_scores):
    """Format each statistic's mean over the replicates and its Monte Carlo standard error, in percent."""
    percents = 100 * np.array(replicate_scores)
    standard_errors = percents.std(axis=0, ddof=1) / np.sqrt(len(percents))
    return [
        f"{mean:{'+z.1f' if name.endswith('error') else '.0f'}} ± {standard_error:.1f}"
        for name, mean, standard_error in zip(
            Scores._fields, percents.mean(axis=0), standard_errors, strict=True
        )
    ]


def parse_shard(text):
    """Convert ``I/N`` to the slice that selects every N-th row, starting from the I-th."""
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with 1 <= I <= N, such as 1/2.")
    return slice(int(index) - 1, None, int(count))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="WORD",
        help="run the rows whose names, such as 'skewed, runs', contain one of these substrings",
    )
    parser.add_argument(
        "--replicates", type=int, default=DEFAULT_REPLICATE_COUNT, metavar="N", help="fits per row"
    )
    parser.add_argument(
        "--shard", type=parse_shard, default="1/1", metavar="I/N", help="run the I-th of N sets of rows"
    )
    arguments = parser.parse_args(argv)
    if arguments.replicates < MIN_REPLICATE_COUNT:
        parser.error(f"--replicates is {arguments.replicates}. Pass at least {MIN_REPLICATE_COUNT}.")
    rows = list(filter_by_name(ROWS, arguments.only).values())
    if not rows:
        parser.error(f"--only {arguments.only} matches no row. Use one of {[*FAMILIES, *PATTERNS]}.")

    print_header("Family", "Pattern", *COLUMN_NAMES)
    for family, pattern in rows[arguments.shard]:
        scores = [score_replicate(family, pattern, replicate) for replicate in range(arguments.replicates)]
        print_row(family, pattern, *format_scores(scores))


if __name__ == "__main__":
    main()
