"""Predict the Hangzhou metro's last 5 days from a fit to the first 20, and compare with a refit."""

import time
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.fitting import fit_model, get_posterior_mean
from benchmarks.reporting import format_coverages, print_header, print_row
from benchmarks.scoring import compute_coverages

DAY_AXIS = 1
TRAINING_DAY_COUNT = 20


def print_scores(name, case, complete_case):
    """Score a second call of `complete_case`, so that its CPU time does not include compilation."""
    complete_case(case)
    start_time = time.process_time()
    idata = complete_case(case)
    cpu_seconds = time.process_time() - start_time
    error = case.compute_relative_error(get_posterior_mean(idata))
    coverage_columns = format_coverages([compute_coverages(idata, case)])
    print_row(name, f"{error:.4f}", *coverage_columns, f"{cpu_seconds:.2f}")


def prepend_training_days(case, training_values):
    """Return a case of all days, with the test cells of `case`."""
    values = np.concatenate([training_values, case.values.values], axis=DAY_AXIS)
    full_case = cases.split_at_random(values, test_fraction=0, seed=0)
    test_mask = np.concatenate([np.zeros(training_values.shape, bool), case.test_mask], axis=DAY_AXIS)
    return cases.Case(full_case.values, full_case.train_mask & ~test_mask, test_mask)


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--model", default="auto")
    arguments = parser.parse_args()
    counts = np.load(Path(arguments.data_directory, "hangzhou.npz"))["x"]
    values = np.where(counts == 0, np.nan, counts)  # a zero in this file is a missing cell
    training_values, new_values = np.split(values, [TRAINING_DAY_COUNT], axis=DAY_AXIS)
    idata = fit_model(training_values, model=arguments.model)

    def predict_case(case):
        return idata.bayestc.predict(case.data.values)

    def refit_case(case):
        return fit_model(case.data, model=arguments.model)

    cases_by_name = {
        "half the cells": cases.split_at_random(new_values, 0.5, seed=0),
        "half the station-days": cases.split_at_random(new_values, 0.5, seed=0, whole_fibres=True),
        "90% of the cells": cases.split_at_random(new_values, 0.9, seed=0),
        "all": cases.split_at_random(new_values, 1, seed=0),
    }
    print_header("Hidden", "Error", "90%", "50%", "Fifths", "CPU seconds")
    for name, case in cases_by_name.items():
        print_scores(f"{name}, `predict`", case, predict_case)
    full_case = prepend_training_days(cases_by_name["half the cells"], training_values)
    print_scores("half the cells, refit", full_case, refit_case)


if __name__ == "__main__":
    main()
