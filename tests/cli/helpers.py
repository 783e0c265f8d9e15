"""Arguments and helpers that the tests of `bayestc.cli` share."""

from pathlib import Path

from bayestc.cli import main

SITES = ["007", "=1+1", "<script>", "NA", "b, c", "d"]
OUTPUT_COLUMNS = ["value", "observed", "mean", "sd", "predictive_sd", "lower", "upper", "support", "median"]
TABLE_ARGUMENTS = "in.csv --dims quarter,site,kind --value y"
FAST_ARGUMENTS = "--model kronecker --transform none --scale overall"


def run_cli(command_line, *extra_arguments):
    """Run `command_line`, split at spaces, followed by `extra_arguments`. Return the exit status."""
    return main([*command_line.split(), *extra_arguments])


def list_file_names():
    return {path.name for path in Path().iterdir()}
