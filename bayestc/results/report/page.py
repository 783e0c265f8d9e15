"""The report: the summary and the plots in one self-contained HTML file."""

import base64
import io
import os
import warnings
from pathlib import Path
from typing import NamedTuple, cast

from matplotlib import rc_context
from matplotlib.figure import Figure, FigureBase

from bayestc.results.plots.accessor import Plots
from bayestc.results.plots.covariances import list_covariance_modes
from bayestc.results.report.formats import REPORT_SUFFIXES
from bayestc.results.report.rendering import render_template
from bayestc.results.report.summary import Summary
from bayestc.results.report_data import ReportData
from bayestc.runtime.files import write_atomically

_MISSING_GLYPH_PATTERN = "Glyph .* missing from font|Matplotlib currently does not support"


class _EmbeddedFigure(NamedTuple):
    data_uri: str
    caption: str


def write_report(report_data: ReportData, path: str | os.PathLike[str]) -> None:
    """Write the report atomically, so that a failure leaves an existing file unchanged."""
    if Path(path).suffix.lower() not in REPORT_SUFFIXES:
        raise ValueError(f"A report is an HTML file, so `path` must end in .html; got {Path(path).name!r}.")
    # Entering the context first rejects a missing directory before any figure is rendered.
    with write_atomically(path) as temporary_path:
        html = render_template(
            "page.html",
            summary=Summary(report_data),
            figures=_embed_figures(report_data),
            settings=report_data.reader.settings_dict,
            versions=report_data.reader.library_versions,
        )
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def _embed_figures(report_data: ReportData) -> dict[str, list[_EmbeddedFigure]]:
    """Render every plot that the result supports, grouped by the part of the page that shows it."""
    reader = report_data.reader
    plots = Plots(report_data)
    figures: dict[str, list[_EmbeddedFigure]] = {"data": [], "coverage": [], "structure": []}

    def add_figure(key: str, figure: FigureBase, caption: str) -> None:
        figures[key].append(_EmbeddedFigure(_encode_svg(figure), caption))

    if reader.has_cell_arrays:
        add_figure("data", plots.gaps(), "Where the gaps are.")
        add_figure("data", plots.series(), "Some series, picked for having both gaps and data.")
        add_figure("data", plots.slice(), "One slice before and after, and the standard error of each cell.")
    if reader.has_validation:
        add_figure("coverage", plots.calibration(), "Coverage of the held-out cells, at every level.")
    if reader.structure.features is not None:
        add_figure("structure", plots.n_features(), "How many features the chains used.")
        add_figure("structure", plots.features(), "Slices that share features have similar values.")
    if list_covariance_modes(report_data):
        add_figure("structure", plots.covariances(), "Red slices move together, and blue ones oppositely.")
    return figures


def _encode_svg(figure: FigureBase) -> str:
    """Encode `figure` as an SVG data URI that is identical on every run.

    The browser renders the text, because it has fonts for scripts that Matplotlib's fonts lack.
    """
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayestc"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH_PATTERN)
        cast(Figure, figure).savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
