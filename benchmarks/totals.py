"""Measure the coverage of 90% intervals for each station's daily passenger total in the Hangzhou metro."""

import numpy as np

from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.fitting import fit_model
from benchmarks.reporting import print_header, print_row

TIME_OF_DAY_AXIS = 2


def benchmark_totals(data_directory, mask_name):
    case = cases.load_traffic_case(data_directory, "hangzhou", mask_name)
    # The true value is unknown where the source has a zero, so those cells are excluded from the totals.
    idata = fit_model(case.data, exclude=~(case.train_mask | case.test_mask))
    draws = idata.bayestc.region(by=["dim_0", "dim_1"])["posterior"]["signal"]
    lower, upper = draws.quantile([0.05, 0.95], ["chain", "draw"]).values
    true_totals = case.values.values.sum(axis=TIME_OF_DAY_AXIS).ravel()
    incomplete_mask = case.test_mask.any(axis=TIME_OF_DAY_AXIS).ravel()
    covered_mask = (lower <= true_totals) & (true_totals <= upper)
    relative_widths = (upper - lower) / true_totals
    print_row(
        mask_name,
        incomplete_mask.sum(),
        f"{100 * covered_mask[incomplete_mask].mean():.1f}",
        f"{np.median(relative_widths[incomplete_mask]):.3f}",
    )


def main():
    arguments = build_parser(__doc__).parse_args()
    print_header("Mask", "Totals with a gap", "90%", "Median width / total")
    for mask_name in ("file_random40", "file_fibre40"):
        benchmark_totals(arguments.data_directory, mask_name)


if __name__ == "__main__":
    main()
