"""The rules that flag a slice as unreliable: little data, low coverage or large errors."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.special import betainc

from bayestc.results.report_data import REPORT_LEVEL, ReportData

_MIN_RELATIVE_OBSERVED_FRACTION = 0.2  # relative to the observed fraction of the whole tensor

_MIN_COVERAGE = 0.8
_FAMILY_WISE_ERROR_RATE = 0.05  # the probability of flagging the coverage of any calibrated slice of a mode
# A lower coverage on this many cells is flagged even if the design effect makes it insignificant.
_SEVERE_COVERAGE = 0.7
_SEVERE_COVERAGE_MIN_CELL_COUNT = 100

_MIN_VALIDATION_CELL_COUNT = 8  # in a slice whose errors are assessed
_MAX_ERROR_RATIO = 3.0  # to the error of the median slice
# For the slices of the mixed-scale mode, whose errors are not comparable. Above it, the predictions explain
# under half of the slice's variance.
_MAX_RELATIVE_ERROR = 0.5**0.5

type SliceFlags = Iterator[tuple[int, str]]  # pairs of a slice index and a reason


def find_flagged_slices(report_data: ReportData) -> pd.DataFrame:
    """Return one row per flagged slice that has missing cells, by decreasing number of missing cells."""
    rows = []
    for axis, dim in enumerate(report_data.dims):
        reasons_by_slice = defaultdict(list)
        for slice_index, reason in _flag_slices(report_data, axis):
            reasons_by_slice[slice_index].append(reason)
        missing_counts = report_data.observations.count_missing_per_slice(axis)
        rows += [
            (dim, report_data.labels[axis][slice_index], missing_counts[slice_index], " ".join(reasons))
            for slice_index, reasons in reasons_by_slice.items()
            if missing_counts[slice_index]
        ]
    table = pd.DataFrame(rows, columns=["dimension", "label", "gaps", "reason"])
    return table.sort_values("gaps", ascending=False, kind="stable", ignore_index=True)


def _flag_slices(report_data: ReportData, axis: int) -> SliceFlags:
    yield from _flag_low_observed_fraction(report_data, axis)
    if not report_data.reader.has_validation:
        return
    metrics = report_data.compute_metrics(axis)
    yield from _flag_low_coverage(metrics, report_data.design_effect)
    if axis == report_data.mixed_scale_mode:
        yield from _flag_large_relative_error(metrics)
    else:
        yield from _flag_large_error_ratio(report_data, axis)


def _flag_low_observed_fraction(report_data: ReportData, axis: int) -> SliceFlags:
    observed_counts = report_data.observations.observed_counts[axis]
    cell_counts = observed_counts + report_data.observations.count_missing_per_slice(axis)
    overall_fraction = observed_counts.sum() / cell_counts.sum()
    is_flagged = observed_counts < _MIN_RELATIVE_OBSERVED_FRACTION * cell_counts * overall_fraction
    for slice_index in np.flatnonzero(is_flagged).tolist():
        if observed_count := observed_counts[slice_index]:
            yield slice_index, f"Only {observed_count:,} of {cell_counts[slice_index]:,} cells observed."
        else:
            yield slice_index, "No cell observed."


def _flag_low_coverage(metrics: pd.DataFrame, design_effect: float) -> SliceFlags:
    """Test each slice for undercoverage, with a Bonferroni correction over the slices."""
    coverage = metrics["coverage"]
    effective_counts = metrics["cell_count"] / design_effect
    # The binomial probability of at least this many uncovered cells, extended to non-integer counts.
    p_values = betainc(effective_counts * (1 - coverage), effective_counts * coverage + 1, 1 - REPORT_LEVEL)
    is_significant = (coverage < _MIN_COVERAGE) & (p_values < _FAMILY_WISE_ERROR_RATE / len(metrics))
    is_severe = (coverage < _SEVERE_COVERAGE) & (metrics["cell_count"] >= _SEVERE_COVERAGE_MIN_CELL_COUNT)
    for row in metrics[is_significant | is_severe].itertuples():
        reason = (
            f"{REPORT_LEVEL:.0%} intervals held {row.coverage:.0%} of {row.cell_count:,} held-out values."
        )
        yield row.Index, reason


def _flag_large_relative_error(metrics: pd.DataFrame) -> SliceFlags:
    has_enough_cells = metrics["cell_count"] >= _MIN_VALIDATION_CELL_COUNT
    is_flagged = has_enough_cells & (metrics["relative_error"] > _MAX_RELATIVE_ERROR)
    for slice_index, relative_error in metrics["relative_error"][is_flagged].items():
        yield slice_index, f"Held-out errors are {relative_error:.0%} of the spread of its values."


def _flag_large_error_ratio(report_data: ReportData, axis: int) -> SliceFlags:
    """Compare each slice with the median slice, in absolute error and in error relative to its spread.

    Both ratios must be large, because a slice whose values vary widely is expected to have large errors.
    """
    cells = report_data.validation_cells[["absolute_error", "value"]]
    if report_data.mixed_scale_mode is not None:
        scale_groups = report_data.get_validation_slice_indices(report_data.mixed_scale_mode)
        cells = _center_values(cells, scale_groups)
        cells = cells / cells.abs().groupby(scale_groups).transform("mean")
    slice_indices = report_data.get_validation_slice_indices(axis)
    slices = _center_values(cells, slice_indices).abs().groupby(slice_indices)
    means = slices.mean()[slices.size() >= _MIN_VALIDATION_CELL_COUNT]
    absolute_errors = means["absolute_error"]
    relative_errors = absolute_errors / means["value"]
    absolute_ratios = absolute_errors / absolute_errors.median()
    relative_ratios = relative_errors / relative_errors.median()
    is_flagged = (
        np.isfinite(absolute_ratios)
        & (absolute_ratios > _MAX_ERROR_RATIO)
        & (relative_ratios > _MAX_ERROR_RATIO)
    )
    for slice_index, ratio in absolute_ratios[is_flagged].items():
        yield slice_index, f"Held-out errors {ratio:,.0f} times those of a typical slice."


def _center_values(cells: pd.DataFrame, group_ids: Int[np.ndarray, " cell"]) -> pd.DataFrame:
    """Subtract the mean of each group from the column ``value``."""
    return cells.assign(value=cells["value"] - cells["value"].groupby(group_ids).transform("mean"))
