"""The commands: complete, check, report and demo."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import xarray as xr
from jaxtyping import Int

from bayestc.api import complete
from bayestc.cli.arguments import FIT_KEYWORDS, get_specified_options
from bayestc.cli.cell_list import read_cell_list
from bayestc.cli.exclusions import ExcludedMask, build_excluded_mask
from bayestc.cli.inputs import (
    NETCDF_SUFFIXES,
    Tensor,
    check_file_exists,
    is_saved_fit,
    open_netcdf,
    read_data,
    read_exposure,
)
from bayestc.cli.interrupts import handle_sigint
from bayestc.cli.messages import print_message, rewrite_keywords_as_flags
from bayestc.cli.outputs import OutputSpec, check_outputs, check_row_limit, write_completed_data
from bayestc.data.sparse import SparseTensor, make_densify_error
from bayestc.predictive.distribution import MIN_OBSERVED_COUNT
from bayestc.results.report import REPORT_SUFFIXES
from bayestc.tables.formats import TABLE_SUFFIXES

_CHECKPOINT_SUFFIXES = (".npz",)
_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
# The sections of the summary that `complete` always prints. The warnings of the fit are already printed.
_SUMMARY_SECTION_KEYS = ("fitted", "accuracy", "coverage")


def run_complete(options: Namespace) -> None:
    output_suffixes = TABLE_SUFFIXES if options.cells else (*TABLE_SUFFIXES, *NETCDF_SUFFIXES)
    _check_paths(options, [OutputSpec("-o", options.output, output_suffixes)])
    data = read_data(options)
    excluded_mask = build_excluded_mask(options, data)
    multi_index = _select_output_cells(options, data, excluded_mask)
    check_row_limit(options.output, len(multi_index))

    result = _fit_model(options, data, excluded_mask)
    write_completed_data(
        result, options.output, options.level, _get_template(data), multi_index, options.dims or ()
    )
    _print_progress(options, f"wrote {options.output}")
    if not options.quiet:
        _print_summary(result)
    _write_requested_report(options, result)


def run_check(options: Namespace) -> None:
    if options.validation == 0:
        raise ValueError("`bayestc check` scores held-out cells. Set --validation above 0, or omit it.")
    _check_paths(options)
    data = read_data(options)
    excluded_mask = build_excluded_mask(options, data)
    observed_count = _count_observed(data, excluded_mask)
    if observed_count < MIN_OBSERVED_COUNT:
        raise ValueError(
            f"Only {observed_count} cells are observed. `bayestc check` requires at least "
            f"{MIN_OBSERVED_COUNT}, to hold some out."
        )

    result = _fit_model(options, data, excluded_mask)
    print(rewrite_keywords_as_flags(str(result.bayestc.summary())))
    _write_requested_report(options, result)


def run_report(options: Namespace) -> None:
    check_file_exists(options.file)
    check_outputs([OutputSpec("-o", options.output, REPORT_SUFFIXES)], input_paths=[options.file])
    with open_netcdf(options.file) as result:
        if not is_saved_fit(result):
            raise ValueError(f"{options.file} is not a saved fit. Create one with `bayestc complete --save`.")
        result.bayestc.report(options.output)
    _print_progress(options, f"wrote {options.output}")


def run_demo(options: Namespace) -> None:
    from bayestc.cli import demo  # imports Matplotlib and TensorLy, which the other commands may not need

    check_outputs([OutputSpec("-o", options.output, _FIGURE_SUFFIXES)])
    data = demo.load_serology()
    test_mask = demo.sample_test_mask(data)
    _print_progress(
        options,
        f"holding out {test_mask.sum():,} of {data.size:,} COVID-19 antibody measurements, and fitting",
    )
    with handle_sigint():
        result = complete(data.where(~test_mask), progress=False if options.quiet else None)
    print(demo.format_scores(result, data, test_mask))
    demo.save_figure(result, data, test_mask, options.output)
    _print_progress(options, f"wrote {options.output}")


COMMANDS = {"complete": run_complete, "check": run_check, "report": run_report, "demo": run_demo}


def _check_paths(options: Namespace, command_outputs: Sequence[OutputSpec] = ()) -> None:
    """Check the input file, `command_outputs`, and the outputs that `complete` and `check` share."""
    check_file_exists(options.file)
    outputs = [
        *command_outputs,
        OutputSpec("--report", options.report, REPORT_SUFFIXES),
        OutputSpec("--save", options.save, NETCDF_SUFFIXES),
        OutputSpec("--checkpoint", options.checkpoint, _CHECKPOINT_SUFFIXES),
    ]
    check_outputs(outputs, input_paths=[path for path in (options.file, options.cells) if path is not None])


def _get_template(data: Tensor) -> xr.DataArray:
    """Return an array with the dimensions and coordinates of `data`."""
    return data.labels if isinstance(data, SparseTensor) else data


def _count_observed(data: Tensor, excluded_mask: ExcludedMask = None) -> int:
    if isinstance(data, SparseTensor):
        return len(data.cells)
    return int(np.sum(data.notnull().values, where=True if excluded_mask is None else ~excluded_mask))


def _select_output_cells(
    options: Namespace, data: Tensor, excluded_mask: ExcludedMask
) -> Int[np.ndarray, "cell mode"]:
    """Return the cells in --cells, or else every cell that is not excluded."""
    if options.cells:
        return read_cell_list(options, _get_template(data))
    if isinstance(data, SparseTensor):
        raise make_densify_error(data.shape, "List the cells to write in a table, and give it as --cells.")
    return np.argwhere(np.ones(data.shape, bool) if excluded_mask is None else ~excluded_mask)


def _fit_model(options: Namespace, data: Tensor, excluded_mask: ExcludedMask) -> xr.DataTree:
    keywords = get_specified_options(options, FIT_KEYWORDS)
    if options.exposure:
        keywords["exposure"] = read_exposure(options)
    _print_cell_counts(options, data, excluded_mask)
    with handle_sigint():
        result = complete(data, exclude=excluded_mask, progress=False if options.quiet else None, **keywords)
        # If interrupted while sampling, `complete` returns the draws so far. They are saved, and then
        # `handle_sigint` raises, so that no other output is written from an incomplete run.
        if options.save:
            result.bayestc.save(options.save)
            _print_progress(options, f"wrote {options.save}")
    return result


def _write_requested_report(options: Namespace, result: xr.DataTree) -> None:
    if options.report:
        result.bayestc.report(options.report)
        _print_progress(options, f"wrote {options.report}")


def _print_progress(options: Namespace, text: str) -> None:
    if not options.quiet:
        print_message(text)


def _print_cell_counts(options: Namespace, data: Tensor, excluded_mask: ExcludedMask) -> None:
    template = _get_template(data)
    observed_count = _count_observed(data, excluded_mask)
    excluded_count = 0 if excluded_mask is None else excluded_mask.sum()
    missing_count = template.size - observed_count - excluded_count
    sizes = " x ".join(f"{dim} ({size:,})" for dim, size in template.sizes.items())
    _print_progress(options, f"read {sizes}; missing cells: {missing_count:,}")
    if dropped_count := _count_observed(data) - observed_count:
        print_message(f"warning: --exclude also drops observed values: {dropped_count:,}")


def _print_summary(result: xr.DataTree) -> None:
    for section in result.bayestc.summary().sections:
        if section.key in _SUMMARY_SECTION_KEYS or (section.key == "trust" and section.has_warning):
            print_message(rewrite_keywords_as_flags(f"{section.question} {section.answer}"))
