"""Plots of the calibration of the predictive distributions on the validation set."""

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import PercentFormatter

from bayestc.results.plots.style import BLACK, BLUE, GRAY, create_figure, hide_outer_spines
from bayestc.results.report_data import ReportData

_LEVEL_COUNT = 51
_FINE_HISTOGRAM_MIN_CELL_COUNT = 1000


def plot_calibration(report_data: ReportData, figure: FigureBase | None) -> FigureBase:
    pit = report_data.validation_cells["pit"].to_numpy()
    figure = create_figure(figure, height=3.8)
    coverage_panel, histogram_panel = figure.subplots(ncols=2)
    _draw_coverage_curve(coverage_panel, report_data)
    _draw_pit_histogram(histogram_panel, pit)
    for panel in (coverage_panel, histogram_panel):
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
        hide_outer_spines(panel)
    return figure


def _draw_coverage_curve(panel: Axes, report_data: ReportData) -> None:
    """Draw the empirical against the nominal coverage, over a band of two standard errors."""
    levels = np.linspace(0, 1, _LEVEL_COUNT)
    coverages = [report_data.compute_coverage(level) for level in levels]
    fractions = np.array([coverage.fraction for coverage in coverages])
    margins = np.array([coverage.margin for coverage in coverages])
    panel.fill_between(levels, levels - margins, levels + margins, color=GRAY, label="within chance")
    panel.plot(levels, levels, color=BLACK, linewidth=0.8, linestyle="--", label="ideal")
    panel.plot(levels, fractions, color=BLUE, label=f"{len(report_data.validation_cells):,} held-out cells")
    panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="interval's probability", ylabel="values inside")
    panel.set_title("Coverage")
    panel.legend(frameon=False, loc="upper left")


def _draw_pit_histogram(panel: Axes, pit: Float[np.ndarray, " cell"]) -> None:
    bin_count = 20 if len(pit) >= _FINE_HISTOGRAM_MIN_CELL_COUNT else 10
    weights = np.full(len(pit), 1 / len(pit))
    panel.hist(pit, bin_count, range=(0, 1), weights=weights, color=BLUE, rwidth=0.92)
    panel.axhline(1 / bin_count, color=BLACK, linewidth=0.8, linestyle="--")
    panel.set(
        xlim=(0, 1), xlabel="value's percentile in its predicted distribution", ylabel="share of values"
    )
    panel.set_title("Flat is right; tall ends mean too narrow")
