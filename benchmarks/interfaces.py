"""Time the public functions, accessor methods and commands, on a small table and a large one.

Each accessor method is called on a new copy of the result, so it cannot reuse draws cached by another call.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

import bayestc
from benchmarks import cases
from benchmarks.fitting import time_fit
from benchmarks.measurement import time_call
from benchmarks.reporting import print_header, print_row

DIMS = ["site", "day", "gas"]
SHAPES = ((12, 90, 5), (60, 365, 8))
EXECUTABLE = Path(sys.executable).with_name("bayestc")
METHODS_WITHOUT_ARGUMENTS = ("filled", "interval", "to_frame", "imputations", "outliers")


def write_simulated_table(shape, path):
    site_count, day_count, gas_count = shape
    labels = [
        [f"s{site}" for site in range(site_count)],
        pd.date_range("2020", periods=day_count),
        [f"g{gas}" for gas in range(gas_count)],
    ]
    case = cases.make_low_rank_case(rank=4, test_fraction=0.3, seed=7, shape=shape)
    xr.DataArray(case.data.values, labels, DIMS, "value").to_dataframe().dropna().to_csv(path)


def run_command(*argv):
    subprocess.run([str(argument) for argument in argv], check=True, capture_output=True)


def time_public_calls(shape, directory):
    """Return the seconds of each call, by the name of its row."""
    table_path = directory / "table.csv"
    result_path = directory / "fit.nc"
    report_path = directory / "report.html"
    write_simulated_table(shape, table_path)
    data, read_seconds = time_call(bayestc.from_table, table_path, DIMS, "value")
    idata, fit_seconds = time_fit(data)
    table_arguments = (table_path, "--dims", ",".join(DIMS), "--value", "value")

    def call_accessor(method_name, *args, **kwargs):
        return getattr(idata.copy().bayestc, method_name)(*args, **kwargs)

    calls = {
        "`import bayestc`": partial(run_command, sys.executable, "-c", "import bayestc"),
        **{f"`{name}`": partial(call_accessor, name) for name in METHODS_WITHOUT_ARGUMENTS},
        "`cells`, 10": partial(call_accessor, "cells", np.arange(30).reshape(10, 3) % 4),
        "`region`, by site": partial(call_accessor, "region", by="site"),
        "`predict`, a site": partial(call_accessor, "predict", data[0].drop_vars("site")),
        "`summary`": partial(call_accessor, "summary"),
        "`report`": partial(call_accessor, "report", report_path),
        "`loo`": partial(call_accessor, "loo"),
        "`az.loo`": partial(az.loo, idata),
        "`az.summary`": partial(az.summary, idata),
        "`save`": partial(call_accessor, "save", result_path),
        "`xarray.load_datatree`": partial(xr.load_datatree, result_path),
        "`bayestc complete`": partial(
            run_command, EXECUTABLE, "complete", *table_arguments, "-o", directory / "filled.csv"
        ),
        "`bayestc report`": partial(run_command, EXECUTABLE, "report", result_path, "-o", report_path),
    }
    call_seconds = {name: time_call(call).seconds for name, call in calls.items()}
    return {"`from_table`": read_seconds, "`complete`": fit_seconds} | call_seconds


def main():
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        columns = [time_public_calls(shape, Path(directory)) for shape in SHAPES]
    print_header("Call", *(" x ".join(map(str, shape)) for shape in SHAPES))
    for name in columns[0]:
        print_row(name, *(f"{column[name]:.2f}" for column in columns))


if __name__ == "__main__":
    main()
