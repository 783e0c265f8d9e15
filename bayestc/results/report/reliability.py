"""The sections on unreliable slices and on the warnings of the fit."""

import pandas as pd

from bayestc.data.imputation_type import ImputationType
from bayestc.linalg.tensor import get_other_modes
from bayestc.results.formatting import MAX_LISTED_COUNT, format_count, format_names, format_percent
from bayestc.results.report.sections import Section
from bayestc.results.report_data import ReportData

_MAX_ROW_COUNT = 25


def build_reliability_section(report_data: ReportData, flagged_slices: pd.DataFrame) -> Section:
    """Describe `flagged_slices`, and the missing cells that are extrapolated or have no data nearby."""
    slice_names = [f"{row.dimension}={row.label}" for row in flagged_slices.itertuples()]
    slice_count = len(slice_names)
    if slice_names:
        answer = (
            f"Take care with {format_count(slice_count, 'slice')}: {format_names(slice_names, slice_count)}."
        )
    elif report_data.reader.has_validation:
        answer = "No slice stands out for scant data, large errors or poor coverage."
    else:
        answer = "No slice stands out for scant data. Errors and coverage could not be checked."

    no_data_count = report_data.observations.count_missing_of_type(ImputationType.NO_DATA)
    extrapolated_count = report_data.observations.count_missing_of_type(ImputationType.EXTRAPOLATED)
    details = _describe_empty_series(report_data)
    if no_data_count:
        answer += (
            f" In {_format_missing_count(report_data, no_data_count)} the value is a guess from elsewhere, "
            "as their whole slice or series has no data."
        )
    if extrapolated_count:
        details.append(
            f"In {_format_missing_count(report_data, extrapolated_count)} the value is extrapolated, before "
            "the first observation of its series or after the last."
        )
    if no_data_count or extrapolated_count:
        details.append("Each cell's `support` says which kind it is.")
    if slice_count > _MAX_ROW_COUNT:
        details.append(f"The table has the {_MAX_ROW_COUNT} slices with the most gaps.")
    return Section(
        "trust",
        "Which slices should not be trusted?",
        answer,
        has_warning=slice_count > 0 or no_data_count > 0,
        details=details,
        table=_format_flagged_slices(flagged_slices) if slice_names else None,
        numeric_columns=["Gaps"],
    )


def _format_missing_count(report_data: ReportData, count: int) -> str:
    """Format `count`, with its percentage of all missing cells."""
    return f"{format_count(count, 'gap')} ({format_percent(count / report_data.missing_count)})"


def _format_flagged_slices(flagged_slices: pd.DataFrame) -> pd.DataFrame:
    table = flagged_slices.head(_MAX_ROW_COUNT)
    return table.assign(gaps=table["gaps"].map("{:,}".format)).rename(columns=str.capitalize)


def _describe_empty_series(report_data: ReportData) -> list[str]:
    """Return one paragraph that names the series with no observed cell, or none if there are none."""
    series_axis = report_data.observations.series_axis
    if series_axis is None:
        return []
    multi_indices = report_data.observations.find_empty_series(series_axis)
    series_count = len(multi_indices)
    if not series_count:
        return []
    other_axes = get_other_modes(report_data.array.ndim, series_axis)
    series_names = [
        f"[{report_data.format_indexers(dict(zip(other_axes, multi_index, strict=True)))}]"
        for multi_index in multi_indices[:MAX_LISTED_COUNT]
    ]
    return [
        f"Nothing is observed along {report_data.dims[series_axis]} in {series_count:,} series: "
        f"{format_names(series_names, series_count)}. Exclude any that do not exist."
    ]


def build_warnings_section(report_data: ReportData) -> Section:
    warnings = report_data.reader.warnings
    answer = f"The fit gave {format_count(len(warnings), 'warning') if warnings else 'no warning'}."
    missing_at_random_caveat = (
        "All figures assume that a gap does not depend on the value that is missing. If it does, as with a "
        "sensor that fails at its peaks, the filled values are biased, and held-out cells cannot show it."
    )
    return Section(
        "cautions",
        "What else needs care?",
        answer,
        has_warning=bool(warnings),
        details=[*warnings, missing_at_random_caveat],
    )
