"""Plots of the mode covariances of a model that has them."""

from math import ceil
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.figure import FigureBase

from bayestc.results.plots.style import (
    FIGURE_WIDTH,
    MAX_TITLE_LENGTH,
    create_figure,
    draw_heatmap,
    escape_label,
    label_axis,
)
from bayestc.results.report_data import ReportData
from bayestc.results.selection import select_region

_MAX_COLUMN_COUNT = 2
_COLORBAR_WIDTH = 0.4  # in panels
_MAX_SLICE_COUNT = 600  # along a side of a matrix; a longer mode is subsampled
# Subsampling would alias the cycles of a stationary kernel, so adjacent slices represent it.
_WINDOW_SIZE = 200


def list_covariance_modes(report_data: ReportData) -> list[int]:
    """Return the modes that have a covariance between two or more slices."""
    structure = report_data.reader.structure
    if not structure.covariances:
        return []
    return [
        mode
        for mode, size in enumerate(report_data.array.shape)
        if size > 1 and mode != structure.independent_mode
    ]


def plot_covariances(report_data: ReportData, part: Any, figure: FigureBase | None) -> FigureBase:
    modes = list_covariance_modes(report_data)
    if not modes:
        raise ValueError(
            f"A fit with model={report_data.reader.settings.model_name!r} has no mode covariances to plot. "
            "Refit with model='kronecker' or model='pseudo_bayes'."
        )
    block_indices, figure_title = _select_blocks(report_data, part)
    blocks = [report_data.reader.structure.covariances[block_index] for block_index in block_indices]

    column_count = min(len(modes), _MAX_COLUMN_COUNT)
    row_count = ceil(len(modes) / column_count)
    width = FIGURE_WIDTH * (column_count + _COLORBAR_WIDTH) / (_MAX_COLUMN_COUNT + _COLORBAR_WIDTH)
    figure = create_figure(figure, height=3.6 * row_count, width=width)
    panels = [
        figure.add_subplot(row_count, column_count, panel_index + 1, box_aspect=1)
        for panel_index in range(len(modes))
    ]
    for panel, mode in zip(panels, modes, strict=True):
        covariances = [block[mode] for block in blocks]
        size = report_data.array.shape[mode]
        title = escape_label(report_data.dims[mode], MAX_TITLE_LENGTH)
        if covariances[0].is_stationary and size > _WINDOW_SIZE:
            selection = slice((size - _WINDOW_SIZE) // 2, (size + _WINDOW_SIZE) // 2)
            title += f" ({_WINDOW_SIZE} of {size:,})"
        else:
            selection = slice(None, None, ceil(size / _MAX_SLICE_COUNT))
        correlations = [_to_correlation(covariance.compute_matrix(selection)) for covariance in covariances]
        image = draw_heatmap(panel, np.mean(correlations, axis=0), "RdBu_r", vmin=-1, vmax=1)
        label_axis(panel, "x", "", report_data.labels[mode][selection], max_tick_count=8)
        label_axis(panel, "y", "", report_data.labels[mode][selection], max_tick_count=16)
        panel.set_title(title)
    if figure_title:
        figure.suptitle(escape_label(figure_title))
    figure.colorbar(image, ax=panels, label="learnt correlation", shrink=0.8 / row_count)
    return figure


def _select_blocks(report_data: ReportData, part: Any) -> tuple[list[int], str]:
    """Return the indices of the blocks to average, and a title if the fit has independent blocks."""
    mode = report_data.reader.structure.independent_mode
    if mode is None:
        if part is not None:
            raise ValueError(
                f"`part` is {part!r}, but all slices of this fit share their covariances. Omit `part`."
            )
        return [0], ""
    array = report_data.array
    flat_indices = select_region(array, {} if part is None else {array.dims[mode]: part})
    block_indices = np.unique(np.unravel_index(flat_indices, array.shape)[mode]).tolist()
    if len(block_indices) == 1:
        return block_indices, report_data.format_indexers({mode: block_indices[0]})
    title = (
        f"Mean over the {len(block_indices)} slices of {report_data.dims[mode]}, which each have their own"
    )
    return block_indices, title


def _to_correlation(covariance: Float[np.ndarray, "slice slice"]) -> Float[np.ndarray, "slice slice"]:
    """Normalize to a unit diagonal. The row and the column of a slice without variance are NaN."""
    variances = np.diag(covariance)
    sds = np.sqrt(np.where(variances > 0, variances, np.nan))
    return covariance / np.outer(sds, sds)
