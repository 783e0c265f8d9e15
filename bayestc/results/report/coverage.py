"""The section on the coverage of the predictive intervals on the validation cells."""

from functools import partial

import pandas as pd

from bayestc.netcdf.schema import Dim
from bayestc.results.formatting import format_percent
from bayestc.results.report.sections import NO_VALIDATION_ANSWER, Section
from bayestc.results.report_data import REPORT_LEVEL, Coverage, ReportData

_COVERAGE_TOLERANCE = 0.03  # a smaller deviation from the nominal level has no practical consequence
_MAX_STANDARD_ERROR = 0.05  # above it, the coverage is too uncertain to be confirmed


def build_coverage_section(report_data: ReportData) -> Section:
    create_section = partial(Section, "coverage", "Do the intervals cover?")
    if not report_data.reader.has_validation:
        details = ["The intervals are the model's own, and on real data those are often too narrow."]
        return create_section(NO_VALIDATION_ANSWER, has_warning=True, details=details)
    if report_data.is_validation_exact:
        return create_section("Yes. There was no error for them to cover.")

    coverage = report_data.compute_coverage(REPORT_LEVEL)
    verdict, has_warning = _assess_coverage(coverage)
    if report_data.reader.settings.calibrate:
        calibration_text = (
            "Widths were calibrated on held-out cells; each cell is judged by widths set without it."
        )
    else:
        calibration_text = "Calibration was off, so the widths are the model's own."
    table = _build_coverage_table(report_data)
    return create_section(
        f"{verdict} The {REPORT_LEVEL:.0%} intervals held {format_percent(coverage.fraction)} of the "
        "held-out values.",
        has_warning=has_warning,
        details=[f"These are the intervals for a measurement, noise included. {calibration_text}"],
        table=table,
        numeric_columns=table.columns.tolist(),
    )


def _assess_coverage(coverage: Coverage) -> tuple[str, bool]:
    """Return the verdict on the coverage at `REPORT_LEVEL`, and whether it is a warning."""
    if abs(coverage.fraction - REPORT_LEVEL) > max(_COVERAGE_TOLERANCE, coverage.margin):
        if coverage.fraction < REPORT_LEVEL:
            return "No, they are too narrow.", True
        return "Yes, but they are wider than need be.", False
    if (
        coverage.fraction < REPORT_LEVEL - _COVERAGE_TOLERANCE
        or coverage.standard_error > _MAX_STANDARD_ERROR
    ):
        return "Not certain, as too few independent cells were held out to tell.", True
    return "Yes.", False


def _build_coverage_table(report_data: ReportData) -> pd.DataFrame:
    rows = []
    for level in report_data.reader.get_validation_group()[Dim.LEVEL].values:
        coverage = report_data.compute_coverage(level)
        lower = max(level - coverage.margin, 0)
        upper = min(level + coverage.margin, 1)
        rows.append((f"{level:.0%}", format_percent(coverage.fraction), f"{lower:.1%} to {upper:.1%}"))
    return pd.DataFrame(rows, columns=["Interval", "Values inside", "Within chance"])
