"""Heatmaps of the fraction of cells that are missing."""

import numpy as np
from jaxtyping import Float
from matplotlib.figure import FigureBase
from matplotlib.ticker import PercentFormatter

from bayestc.data.observations import Observations
from bayestc.results.formatting import format_count
from bayestc.results.plots.selection import rank_free_axes
from bayestc.results.plots.style import create_figure, draw_heatmap, label_axis
from bayestc.results.report_data import ReportData

_MAX_PANEL_COUNT = 4


def plot_missingness(report_data: ReportData, figure: FigureBase | None) -> FigureBase:
    observations = report_data.reader.require_dense().observations
    shape = observations.shape
    column_axis, *other_axes = rank_free_axes(report_data, {}, required_count=2)
    row_axes = [axis for axis in other_axes[:_MAX_PANEL_COUNT] if shape[axis] > 1] or other_axes[:1]

    heights = [np.clip(0.16 * shape[axis], 0.8, 3) for axis in row_axes]
    figure = create_figure(figure, height=sum(heights) + 1.3)
    panels = figure.subplots(len(row_axes), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, row_axis in zip(panels, row_axes, strict=True):
        fractions = _compute_missing_fractions(observations, row_axis, column_axis)
        image = draw_heatmap(panel, fractions, "Oranges", vmin=0, vmax=1)
        label_axis(panel, "y", report_data.dims[row_axis], report_data.labels[row_axis], max_tick_count=18)
    label_axis(
        panels[-1], "x", report_data.dims[column_axis], report_data.labels[column_axis], max_tick_count=12
    )
    figure.colorbar(image, ax=panels, label="cells missing", format=PercentFormatter(1), aspect=30)

    cell_count = int(np.sum(~observations.excluded_mask))
    title = f"{format_count(report_data.missing_count, 'gap')} in {format_count(cell_count, 'cell')}"
    if observations.excluded_mask.any():
        title += " (grey cells do not exist)"
    panels[0].set_title(title)
    return figure


def _compute_missing_fractions(
    observations: Observations, row_axis: int, column_axis: int
) -> Float[np.ndarray, "row column"]:
    """Average the missing mask over all other axes. The result is NaN where every cell is excluded."""
    summed_axes = tuple(
        axis for axis in range(len(observations.shape)) if axis not in (row_axis, column_axis)
    )
    cell_counts = np.sum(~observations.excluded_mask, summed_axes)
    fractions = observations.missing_mask.sum(summed_axes) / np.where(cell_counts > 0, cell_counts, np.nan)
    return fractions if row_axis < column_axis else fractions.T
