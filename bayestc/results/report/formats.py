"""The file extensions of a report, which the command line checks without importing Matplotlib."""

REPORT_SUFFIXES = (".html", ".htm")
