"""Plots of single series, with their observed values, predictive mean and predictive interval."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import FigureBase

from bayestc.linalg.cell_index import IndexArray
from bayestc.results.intervals import compute_interval
from bayestc.results.plots.selection import (
    LabelSelection,
    get_axis,
    rank_free_axes,
    resolve_indexers,
    select_informative_slices,
)
from bayestc.results.plots.style import (
    BLACK,
    BLUE,
    ORANGE,
    create_figure,
    escape_label,
    hide_outer_spines,
    label_axis,
    wrap_label,
)
from bayestc.results.reader import DenseResultReader
from bayestc.results.report_data import ReportData

_MAX_VECTOR_POINT_COUNT = 1500  # a longer series is rasterized, to limit the size of an SVG


class _XAxis(NamedTuple):
    """The placement of the slices of one mode along the x axis."""

    slice_indices: Int[np.ndarray, " point"]  # from left to right
    coordinates: Shaped[np.ndarray, " point"]
    is_ordered: bool  # whether the labels have an order, so that lines may join the points
    uses_label_values: bool  # whether `coordinates` holds the labels themselves, rather than 0, 1, ...


def plot_series(
    report_data: ReportData,
    where: LabelSelection,
    along: Hashable | None,
    level: float,
    count: int,
    figure: FigureBase | None,
) -> FigureBase:
    reader = report_data.reader.require_dense()
    if count < 1:
        raise ValueError(f"`count` must be at least 1; got {count!r}.")
    indexers = resolve_indexers(report_data, where)
    if along is None:
        axis = rank_free_axes(report_data, indexers, required_count=1)[0]
    else:
        axis = get_axis(report_data, along)
    if axis in indexers:
        raise ValueError(
            f"along={along!r} conflicts with `where`, which fixes that dimension. "
            f"Remove {along!r} from `where`."
        )
    selections = select_informative_slices(report_data.observations, indexers, [axis], count)
    x_axis = _build_x_axis(report_data, axis)

    figure = create_figure(figure, height=1.3 + 1.7 * len(selections))
    panels = figure.subplots(len(selections), sharex=True, squeeze=False)[:, 0]
    for panel, selection in zip(panels, selections, strict=True):
        multi_index = [selection.get(mode, x_axis.slice_indices) for mode in range(len(reader.shape))]
        _draw_series(panel, reader, np.ravel_multi_index(multi_index, reader.shape), x_axis, level)
        panel.set_title(escape_label(report_data.format_indexers(selection)), loc="left", fontsize=10)
        panel.set_ylabel(wrap_label(report_data.quantity_name, line_length=18))
    _label_x_axis(panels[-1], x_axis, report_data.dims[axis], report_data.labels[axis])
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=4, frameon=False, markerscale=1.5)
    return figure


def _build_x_axis(report_data: ReportData, axis: int) -> _XAxis:
    labels = report_data.array.get_index(report_data.array.dims[axis])
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    ranks = np.arange(len(labels))
    if report_data.observations.modes[axis].positions is None:
        return _XAxis(ranks, ranks, is_ordered=False, uses_label_values=False)
    slice_indices = np.argsort(labels)
    if isinstance(labels, pd.TimedeltaIndex):  # Matplotlib has no axis for durations.
        return _XAxis(slice_indices, ranks, is_ordered=True, uses_label_values=False)
    if isinstance(labels, pd.DatetimeIndex):
        labels = labels.tz_localize(None)
    return _XAxis(slice_indices, labels.to_numpy()[slice_indices], is_ordered=True, uses_label_values=True)


def _label_x_axis(panel: Axes, x_axis: _XAxis, dim: str, labels: pd.Index) -> None:
    if not x_axis.uses_label_values:
        max_tick_count = 12 if x_axis.is_ordered else 24
        label_axis(panel, "x", "", labels[x_axis.slice_indices], max_tick_count)
    elif np.issubdtype(x_axis.coordinates.dtype, np.datetime64):
        panel.xaxis.set_major_formatter(ConciseDateFormatter(panel.xaxis.get_major_locator()))
    panel.set_xlabel(escape_label(dim))


def _draw_series(
    panel: Axes, reader: DenseResultReader, flat_indices: IndexArray, x_axis: _XAxis, level: float
) -> None:
    observed_values = reader.observations.values.flat[flat_indices]
    excluded_mask = reader.observations.excluded_mask.flat[flat_indices]
    mean = reader.mean.flat[flat_indices]
    imputed_values = np.where(np.isnan(observed_values), mean, np.nan)
    lower, upper = compute_interval(reader.predict_cells(flat_indices), excluded_mask, level, "predictive")

    x = x_axis.coordinates
    is_rasterized = len(x) > _MAX_VECTOR_POINT_COUNT
    interval_style: dict[str, Any] = {
        "color": BLUE,
        "label": f"{100 * level:g}% interval",
        "rasterized": is_rasterized,
    }
    if x_axis.is_ordered:
        panel.fill_between(x, lower, upper, alpha=0.22, linewidth=0, **interval_style)
        panel.plot(x, mean, color=BLUE, linewidth=1, label="mean", rasterized=is_rasterized)
    else:
        panel.vlines(x, lower, upper, alpha=0.35, linewidth=np.clip(150 / len(x), 0.7, 5), **interval_style)

    marker_style: dict[str, Any] = {
        "linestyle": "",
        "marker": "o",
        "markersize": np.clip(45 / np.sqrt(len(x)), 1.5, 5),
        "markeredgewidth": 0,
        "rasterized": is_rasterized,
    }
    panel.plot(x, observed_values, color=BLACK, label="observed", **marker_style)
    panel.plot(x, imputed_values, color=ORANGE, label="filled", **marker_style)
    hide_outer_spines(panel)
