"""The summary of a result for non-specialists, as text, as notebook output or as an HTML page with plots."""

from bayestc.results.report.formats import REPORT_SUFFIXES

__all__ = ["REPORT_SUFFIXES"]
