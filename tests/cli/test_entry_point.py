import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.cli.helpers import TABLE_ARGUMENTS, run_cli
from tests.helpers import run_in_subprocess

HELP_IMPORTS_SCRIPT = """
import contextlib, io, json, sys
import bayestc

baseline_modules = set(sys.modules)
from bayestc.cli import main

with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main({argv!r})
print(json.dumps([sorted(baseline_modules), sorted(set(sys.modules) - baseline_modules)]))
"""


def read_all_files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"complete {TABLE_ARGUMENTS} -o in.csv", "would overwrite the input"),
        (f"complete {TABLE_ARGUMENTS} -o symlink.csv", "would overwrite the input"),
        (f"complete {TABLE_ARGUMENTS} -o hardlink.csv", "would overwrite the input"),
        ("complete symlink.csv --dims site,kind --value y -o in.csv", "would overwrite the input"),
        (f"complete {TABLE_ARGUMENTS} -o out.nc --save ./out.nc", "would overwrite the file of -o"),
        (f"complete {TABLE_ARGUMENTS} -o out.csv --report absent/r.html", "in the directory absent"),
        (f"complete {TABLE_ARGUMENTS} -o out.csv --save fit.txt", "must end in .nc"),
        (f"complete {TABLE_ARGUMENTS} -o .", "is a directory"),
        ("complete in.csv -o out.csv", "needs --dims"),
        ("check absent.csv", "absent.csv is not a file"),
        ("check in.csv --dims site,kind --value y", "--combine 'mean'"),
        ("check in.csv --dims site,sort --value y", "sort"),
        (f"check {TABLE_ARGUMENTS} --exclude site=7", "no label '7'"),
        (f"check {TABLE_ARGUMENTS} --exclude site=d site=NA", "its own --exclude"),
        (f"check {TABLE_ARGUMENTS} --exclude d", "NAME=LABEL"),
        (f"check {TABLE_ARGUMENTS} --validation 0", "--validation above 0"),
        ("check pickled.npy", "pickles are never loaded"),
        ("check pickled.npy --sheet a", "--sheet is for tables"),
        ("check empty.nc", "with --value"),
        ("report in.csv -o out.html", "cannot be read as netCDF"),
        ("report empty.nc -o out.html", "not a saved fit"),
        ("demo -o absent/demo.png", "in the directory absent"),
    ],
)
def test_invalid_input_prints_one_line_error_before_fitting(command_line, message, complete_calls, capsys):
    Path("symlink.csv").symlink_to("in.csv")
    Path("hardlink.csv").hardlink_to("in.csv")
    np.save("pickled.npy", np.array([[{}]]))
    xr.Dataset().to_netcdf("empty.nc")
    original_files = read_all_files()
    assert run_cli(command_line) == 1
    (error_line,) = capsys.readouterr().err.splitlines()
    assert error_line.startswith("bayestc: error: ")
    assert message in error_line
    assert not complete_calls
    assert read_all_files() == original_files


@pytest.mark.parametrize("argv", [["--help"], ["complete", "--help"]], ids=" ".join)
def test_help_imports_only_standard_library_beyond_package(argv):
    baseline_modules, added_modules = json.loads(run_in_subprocess(HELP_IMPORTS_SCRIPT.format(argv=argv)))
    assert "jax" not in baseline_modules
    assert "bayestc.cli.arguments" in added_modules
    unexpected_modules = [
        name
        for name in added_modules
        if name.partition(".")[0] not in sys.stdlib_module_names and not name.startswith("bayestc.cli")
    ]
    assert unexpected_modules == []


def test_console_script_prints_help_without_importing_jax():
    script_path = Path(sys.executable).with_name("bayestc")
    command = [sys.executable, "-X", "importtime", script_path, "complete", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "--dims" in process.stdout
    assert "argparse" in imported_modules
    assert "jax" not in imported_modules


def test_package_runs_as_module():
    command = [sys.executable, "-m", "bayestc", "check", "absent.csv"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    (error_line,) = process.stderr.splitlines()
    assert "absent.csv is not a file" in error_line
