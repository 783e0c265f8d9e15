"""The argument parser. Flags for library keywords default to None, so that the library's defaults apply."""

import argparse
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

# The keywords of `from_table` and of `complete` that have a flag, which `get_flag` returns.
TABLE_KEYWORDS = (
    *("combine", "missing", "detect_sentinels", "as_text", "add_steps"),
    *("date_format", "decimal", "sheet", "encoding"),
)
FIT_KEYWORDS = (
    *("model", "time", "likelihood", "transform", "scale", "bounds", "validation", "calibrate"),
    *("seed", "chains", "warmup", "draws", "checkpoint", "detect_sentinels"),
)
NEGATED_KEYWORDS = ("add_steps", "calibrate", "detect_sentinels")  # True by default; the flag sets False

_EXIT_USAGE_ERROR = 2
_DATA_USAGE = "FILE --dims A,B,C --value V"
_EPILOG = """\
examples:
  bayestc demo
  bayestc check sales.csv --dims month,store,product --value units
  bayestc complete sales.csv --dims month,store,product --value units -o filled.csv --report report.html

`bayestc COMMAND --help` lists the flags of a command."""
_COMPLETE_DESCRIPTION = """\
Impute the missing cells, and compute an interval for every cell. Absent rows and blank cells are
missing; a zero is an observed value.

The output has one row per cell: its labels, then
  value          the observed value, or the mean for a missing cell
  observed       whether the value was observed
  mean           the expected value of a measurement
  sd             the standard deviation of the noise-free value
  predictive_sd  the standard deviation of a measurement
  lower, upper   the predictive interval of a measurement
  support        observed, interpolated, extrapolated, or no data
  median         the median of a measurement"""

type _Subparsers = argparse._SubParsersAction


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that reports a usage error in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(_EXIT_USAGE_ERROR, f"bayestc: error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="bayestc",
        description="Impute the missing cells of multi-way data, with calibrated intervals.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    _add_complete_command(subparsers)
    _add_check_command(subparsers)
    _add_report_command(subparsers)
    _add_demo_command(subparsers)
    return parser


def get_flag(keyword: str) -> str:
    """Return the flag that sets the library keyword `keyword`."""
    prefix = "--no-" if keyword in NEGATED_KEYWORDS else "--"
    return prefix + keyword.replace("_", "-")


def get_specified_options(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the options among `names` that were specified on the command line."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _add_command(
    subparsers: _Subparsers, name: str, *, usage: str, summary: str, description: str
) -> argparse.ArgumentParser:
    """Add a subcommand with the flags that all commands share."""
    parser = subparsers.add_parser(
        name,
        usage=f"bayestc {name} {usage}",
        help=summary,
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    verbosity = parser.add_mutually_exclusive_group()
    verbosity.add_argument("-q", "--quiet", action="store_true", help="show only warnings and errors")
    verbosity.add_argument("-v", "--verbose", action="store_true", help="also log each stage and decision")
    parser.add_argument("--traceback", action="store_true", help="show the stack trace of an error")
    return parser


def _add_complete_command(subparsers: _Subparsers) -> None:
    parser = _add_command(
        subparsers,
        "complete",
        usage=f"{_DATA_USAGE} -o OUT [flags]",
        summary="impute the missing cells of a file",
        description=_COMPLETE_DESCRIPTION,
    )
    group = _add_output_arguments(parser)
    group.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help=".csv, .tsv, .parquet, .xlsx or .nc"
    )
    group.add_argument(
        "--level", type=_parse_probability, default=0.9, help="the probability of the intervals (default 0.9)"
    )
    group.add_argument("--cells", type=Path, metavar="FILE", help="a table of labels: write only these cells")
    _add_data_arguments(parser)
    _add_table_arguments(parser)
    _add_model_arguments(parser)
    _add_run_arguments(parser)


def _add_check_command(subparsers: _Subparsers) -> None:
    parser = _add_command(
        subparsers,
        "check",
        usage=f"{_DATA_USAGE} [flags]",
        summary="estimate the accuracy of imputation for a file",
        description="Hold out some observed cells, predict them, and print the accuracy and any warnings.",
    )
    parser.set_defaults(cells=None)
    _add_output_arguments(parser)
    _add_data_arguments(parser)
    _add_table_arguments(parser)
    _add_model_arguments(parser)
    _add_run_arguments(parser)


def _add_report_command(subparsers: _Subparsers) -> None:
    parser = _add_command(
        subparsers,
        "report",
        usage="FIT.nc -o OUT.html",
        summary="write the report of a saved fit",
        description="Write the HTML report of a saved fit.",
    )
    parser.add_argument("file", type=Path, metavar="FIT.nc", help="a fit written by --save")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html", help="the report")


def _add_demo_command(subparsers: _Subparsers) -> None:
    parser = _add_command(
        subparsers,
        "demo",
        usage="[-o FIGURE]",
        summary="run on a bundled data set",
        description="Hold out part of a COVID-19 serology data set, impute it, and report the error.",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("bayestc-demo.png"),
        metavar="FIGURE",
        help=".png, .pdf or .svg (default %(default)s)",
    )


def _add_output_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("output")
    group.add_argument("--report", type=Path, metavar="OUT.html", help="write an HTML report with plots")
    group.add_argument(
        "--save", type=Path, metavar="FIT.nc", help="save the full result, for `bayestc report` and ArviZ"
    )
    return group


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument("file", type=Path, metavar="FILE", help=".csv, .tsv, .parquet, .xlsx, .nc or .npy")
    group.add_argument(
        "--dims", type=_parse_names, metavar="A,B,C", help="the columns that label a cell, or an array's axes"
    )
    group.add_argument(
        "--value", type=_parse_names, metavar="V[,W]", help="one or more columns or variables of values"
    )
    group.add_argument(
        "--time", metavar="NAME", help="the time dimension, if it is not inferred; --dims may omit its column"
    )
    group.add_argument(
        "--exposure", metavar="COLUMN", help="the column or variable that counts are proportional to"
    )
    group.add_argument(
        "--missing", action="append", metavar="MARK", help="an additional NA value, such as -999; repeatable"
    )
    group.add_argument(
        "--no-detect-sentinels",
        dest="detect_sentinels",
        action="store_false",
        default=None,
        help="keep as data the values that look like codes for a missing value, such as a repeated -999",
    )
    group.add_argument(
        "--exclude",
        action="append",
        nargs="+",
        metavar="NAME=LABEL",
        help="exclude the cells that match all terms, as in country=SSD year=..2010; repeatable",
    )
    group.add_argument(
        "--exclude-empty", action="store_true", help="exclude the series and slices with no observed value"
    )


def _add_table_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables")
    group.add_argument(
        "--combine", metavar="HOW", help="aggregate rows with the same labels: mean, sum, median, min or max"
    )
    group.add_argument(
        "--as-text", type=_parse_names, metavar="A,B", help="dimensions whose labels are unordered text"
    )
    group.add_argument(
        "--no-add-steps",
        dest="add_steps",
        action="store_false",
        default=None,
        help="do not insert the time steps that no row has",
    )
    group.add_argument(
        "--date-format", metavar="FORMAT", help="the format of ambiguous dates, such as %%d/%%m/%%Y"
    )
    group.add_argument("--decimal", metavar="MARK", help="the decimal separator of ambiguous numbers: . or ,")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--encoding", help="the encoding of a CSV or TSV file, such as cp1252 (default utf-8)")


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model (by default, selected on held-out cells)")
    group.add_argument("--model", help="auto, kronecker, tucker, ibp or pseudo_bayes")
    group.add_argument("--likelihood", help="auto, gaussian, student_t, count or binary")
    group.add_argument("--transform", help="auto, none, sqrt or log")
    group.add_argument(
        "--scale", type=_parse_scale, help="auto, overall, slice, series, or the dimensions to scale by"
    )
    group.add_argument(
        "--bounds", type=_parse_bounds, metavar="LOW..HIGH", help="as in 0..100, 0.. or --bounds=-1..1"
    )


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("run")
    group.add_argument(
        "--validation", type=float, metavar="FRACTION", help="the fraction of cells to hold out (default 0.1)"
    )
    group.add_argument(
        "--no-calibrate",
        dest="calibrate",
        action="store_false",
        default=None,
        help="use the model's uncalibrated intervals",
    )
    group.add_argument("--seed", type=int, metavar="N", help="the random seed (default 0)")
    group.add_argument(
        "--chains", type=int, metavar="N", help="the number of chains; each model has its own defaults"
    )
    group.add_argument("--warmup", type=int, metavar="N", help="the number of warm-up steps")
    group.add_argument("--draws", type=int, metavar="N", help="the number of retained draws per chain")
    group.add_argument(
        "--checkpoint", type=Path, metavar="RUN.npz", help="save the run periodically, and resume from it"
    )


def _parse_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} contains an empty name; separate names with one comma")
    return names


def _parse_scale(text: str) -> str | list[str]:
    return _parse_names(text) if "," in text else text


def _parse_probability(text: str) -> float:
    with suppress(ValueError):
        if 0 < (probability := float(text)) < 1:
            return probability
    raise argparse.ArgumentTypeError(f"expected a probability between 0 and 1, such as 0.95; got {text!r}")


def _parse_bounds(text: str) -> tuple[float | None, float | None]:
    try:
        lower, upper = (float(bound) if bound else None for bound in text.split(".."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a range such as 0..100 or 0..; got {text!r}") from None
    return lower, upper
