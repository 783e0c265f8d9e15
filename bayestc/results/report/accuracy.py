"""The section on the prediction error of the validation cells."""

from functools import partial

import pandas as pd

from bayestc.netcdf.schema import CandidateColumn, CandidateOutcome
from bayestc.results.candidates import build_candidate_table
from bayestc.results.formatting import format_count, format_number, format_percent
from bayestc.results.report.sections import NO_VALIDATION_ANSWER, Section
from bayestc.results.report_data import REPORT_LEVEL, ReportData

_MAX_ROW_COUNT = 30
# Limits on the reduction in error relative to the best baseline.
_MIN_IMPROVEMENT = 0.02
_MAX_DISPLAYED_IMPROVEMENT = 0.99  # so that rounding never claims 100%

_METHOD_DESCRIPTION = (
    "These observed cells were hidden in the pattern of the real gaps, predicted, and then put back. "
    "They also guided the fit's choices, so errors on real gaps may be a little larger. Relative error "
    "is the root mean square error over the spread of the values about their mean, so guessing that mean "
    "scores 100%."
)


def build_accuracy_section(report_data: ReportData) -> Section:
    create_section = partial(Section, "accuracy", "How accurate is it?")
    if not report_data.reader.has_validation:
        return create_section(NO_VALIDATION_ANSWER, has_warning=True)
    if report_data.is_validation_exact:
        return create_section("Every held-out value was predicted exactly.")

    axis = report_data.accuracy_axis
    metrics = report_data.compute_metrics(axis)
    baseline_name, improvement = _compare_with_baseline(report_data)
    if improvement >= _MIN_IMPROVEMENT:
        comparison = f"{min(improvement, _MAX_DISPLAYED_IMPROVEMENT):.0%} less than"
    else:
        comparison = "no less than"
    answer = (
        f"{_describe_errors(report_data, metrics)} "
        f"Its typical error was {comparison} that of the best simple method ({baseline_name})."
    )

    details = [_METHOD_DESCRIPTION]
    if axis is not None:
        difference = "scale" if axis == report_data.mixed_scale_mode else "level"
        details.append(
            f"The slices of {report_data.dims[axis]} differ in {difference}, so each is judged by itself."
        )
    if len(metrics) > _MAX_ROW_COUNT:
        details[-1] += (
            f" The table has the {_MAX_ROW_COUNT} of {len(metrics):,} with the largest relative error."
        )
        metrics = metrics.nlargest(_MAX_ROW_COUNT, "relative_error")

    table = _format_metrics(metrics)
    numeric_columns = table.columns.tolist()
    if axis is not None:
        table.insert(
            0, report_data.dims[axis], report_data.labels[axis][metrics.index], allow_duplicates=True
        )
    return create_section(
        answer,
        has_warning=improvement < _MIN_IMPROVEMENT,
        details=details,
        table=table,
        numeric_columns=numeric_columns,
    )


def _describe_errors(report_data: ReportData, metrics: pd.DataFrame) -> str:
    cell_count_text = format_count(len(report_data.validation_cells), "held-out cell")
    relative_errors = metrics["relative_error"]
    axis = report_data.accuracy_axis
    if axis is None:
        return (
            f"On {cell_count_text} it was off by {format_number(metrics['mae'].item())} on average; "
            f"the relative error was {format_percent(relative_errors.item())}."
        )
    return (
        f"On {cell_count_text} the relative error was {format_percent(relative_errors.min())} to "
        f"{format_percent(relative_errors.max())}, depending on {report_data.dims[axis]}."
    )


def _compare_with_baseline(report_data: ReportData) -> tuple[str, float]:
    """Return the name of the best baseline, and the fraction by which the fit reduces its error."""
    candidates = build_candidate_table(report_data.reader)
    best_baseline = candidates[candidates[CandidateColumn.OUTCOME] == CandidateOutcome.BASELINE].iloc[0]
    error_ratio = best_baseline[CandidateColumn.RELATIVE_ERROR]
    improvement = 1 - 1 / error_ratio if error_ratio > 0 else -1
    return best_baseline[CandidateColumn.MODEL], float(improvement)


def _format_metrics(metrics: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Cells": metrics["cell_count"].map("{:,}".format),
            "Mean absolute error": metrics["mae"].map(format_number),
            "Root mean square error": metrics["rmse"].map(format_number),
            "Relative error": metrics["relative_error"].map(format_percent),
            f"In {REPORT_LEVEL:.0%} interval": metrics["coverage"].map(format_percent),
        }
    )
