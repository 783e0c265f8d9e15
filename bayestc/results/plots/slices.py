"""Heatmaps of one two-way slice: observed values, completed values and their standard deviation."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.figure import FigureBase

from bayestc.netcdf.schema import CompletionKey
from bayestc.results.plots.selection import (
    LabelSelection,
    rank_free_axes,
    resolve_indexers,
    select_informative_slices,
)
from bayestc.results.plots.style import create_figure, draw_heatmap, escape_label, label_axis
from bayestc.results.reader import DenseResultReader
from bayestc.results.report_data import Indexers, ReportData

_MAX_IMAGE_ASPECT_RATIO = 2  # columns per row; a wider slice is treated as a set of series
_COLOR_LIMIT_QUANTILES = (0.005, 0.995)
_PANEL_TITLES = ("Observed (gaps are grey)", "Completed", "Standard error")


class _SliceMatrices(NamedTuple):
    observed: Float[np.ndarray, "row column"]  # NaN at the missing and the excluded cells
    completed: Float[np.ndarray, "row column"]  # NaN at the excluded cells
    signal_sd: Float[np.ndarray, "row column"]


def plot_slice(report_data: ReportData, where: LabelSelection, figure: FigureBase | None) -> FigureBase:
    reader = report_data.reader.require_dense()
    indexers = resolve_indexers(report_data, where)
    row_axis, column_axis = _select_axes(report_data, indexers)
    (selection,) = select_informative_slices(
        report_data.observations, indexers, [column_axis, row_axis], max_count=1
    )
    matrices = _extract_matrices(reader, selection, transpose=column_axis < row_axis)
    colorbar_label = report_data.quantity_name
    mixed_scale_mode = report_data.mixed_scale_mode
    if mixed_scale_mode is not None and mixed_scale_mode in (row_axis, column_axis):
        matrices = _standardize_matrices(matrices, reduced_axis=1 if mixed_scale_mode == row_axis else 0)
        colorbar_label = f"standardised by {report_data.dims[mixed_scale_mode]}"

    # Series need the full width, so their panels are stacked. Images keep their shape side by side.
    row_count, column_count = matrices.observed.shape
    has_ordered_rows = report_data.observations.modes[row_axis].positions is not None
    is_stacked = column_count > _MAX_IMAGE_ASPECT_RATIO * row_count or not has_ordered_rows
    if is_stacked:
        figure = create_figure(figure, height=1.6 + 3 * np.clip(0.15 * row_count, 0.9, 1.9))
        panels = figure.subplots(nrows=3, sharex=True, sharey=True)
    else:
        figure = create_figure(figure, height=4.2)
        panels = figure.subplots(ncols=3, sharex=True, sharey=True)

    _draw_matrices(figure, panels, matrices, colorbar_label, "right" if is_stacked else "bottom")
    dims = report_data.dims
    labels = report_data.labels
    for panel, title in zip(panels, _PANEL_TITLES, strict=True):
        panel.set_title(title, loc="left", fontsize=10)
        label_axis(panel, "x", dims[column_axis], labels[column_axis], max_tick_count=12 if is_stacked else 5)
        label_axis(panel, "y", dims[row_axis], labels[row_axis], max_tick_count=12)
        panel.label_outer()
    figure.suptitle(escape_label(report_data.format_indexers(selection)))
    return figure


def _select_axes(report_data: ReportData, indexers: Indexers) -> tuple[int, int]:
    """Return the axis of the rows and that of the columns."""
    column_axis, row_axis, *_ = rank_free_axes(report_data, indexers, required_count=2)
    shape = report_data.array.shape
    is_series = column_axis == report_data.observations.series_axis
    if is_series or shape[column_axis] > _MAX_IMAGE_ASPECT_RATIO * shape[row_axis]:
        return row_axis, column_axis
    # An image is never transposed.
    return min(row_axis, column_axis), max(row_axis, column_axis)


def _extract_matrices(reader: DenseResultReader, selection: Indexers, transpose: bool) -> _SliceMatrices:
    key = tuple(selection.get(axis, slice(None)) for axis in range(len(reader.shape)))
    observed = reader.observations.values[key]
    completed = np.where(np.isnan(observed), reader.mean[key], observed)
    signal_sd = reader.completion[CompletionKey.SIGNAL_SD].values[key]
    if transpose:
        return _SliceMatrices(observed.T, completed.T, signal_sd.T)
    return _SliceMatrices(observed, completed, signal_sd)


def _standardize_matrices(matrices: _SliceMatrices, reduced_axis: int) -> _SliceMatrices:
    """Standardize by the mean and the standard deviation of the completed values over `reduced_axis`."""
    completed = np.ma.masked_invalid(matrices.completed)
    center = completed.mean(reduced_axis, keepdims=True).data
    sd = completed.std(reduced_axis, keepdims=True).filled(0)
    scale = np.where(sd > 0, sd, 1)
    return _SliceMatrices(
        observed=(matrices.observed - center) / scale,
        completed=(matrices.completed - center) / scale,
        signal_sd=matrices.signal_sd / scale,
    )


def _draw_matrices(
    figure: FigureBase,
    panels: np.ndarray,
    matrices: _SliceMatrices,
    colorbar_label: str,
    colorbar_location: Literal["right", "bottom"],
) -> None:
    """Draw one matrix per panel. The observed and the completed values share a color scale."""
    observed_panel, completed_panel, sd_panel = panels
    values = matrices.completed[~np.isnan(matrices.completed)]
    vmin, vmax = np.quantile(values, _COLOR_LIMIT_QUANTILES) if values.size else (0, 1)
    draw_heatmap(observed_panel, matrices.observed, "viridis", vmin, vmax)
    completed_image = draw_heatmap(completed_panel, matrices.completed, "viridis", vmin, vmax)
    figure.colorbar(
        completed_image,
        ax=[observed_panel, completed_panel],
        label=escape_label(colorbar_label, max_length=40),
        extend="both",
        aspect=30,
        location=colorbar_location,
    )
    sd_image = draw_heatmap(sd_panel, matrices.signal_sd, "magma_r", vmin=0)
    figure.colorbar(sd_image, ax=sd_panel, label="sd", aspect=15, location=colorbar_location)
