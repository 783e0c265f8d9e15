"""Plots of the latent binary features of a model that has them."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from bayestc.models.structure import BinaryFeatures
from bayestc.results.plots.style import create_figure, draw_heatmap, hide_outer_spines, label_axis
from bayestc.results.report_data import ReportData

_FIGURE_WIDTH = 6.5  # inches
_MAX_LEGEND_ROW_COUNT = 12


def plot_feature_counts(report_data: ReportData, figure: FigureBase | None) -> FigureBase:
    count_draws = _require_features(report_data).counts
    chain_count = len(count_draws)
    feature_counts = np.arange(count_draws.min(), count_draws.max() + 1)
    # Indexed by (chain, feature count). The sum over chains is the posterior probability.
    probabilities = np.sum(count_draws[..., None] == feature_counts, axis=1) / count_draws.size
    bar_bottoms = probabilities.cumsum(axis=0) - probabilities

    figure = create_figure(figure, height=3.2, width=_FIGURE_WIDTH)
    panel = figure.subplots()
    for chain, color in enumerate(colormaps["viridis"](np.linspace(0.1, 0.85, chain_count))):
        panel.bar(
            feature_counts,
            probabilities[chain],
            bottom=bar_bottoms[chain],
            color=color,
            label=f"chain {chain}",
        )
    panel.set(xlabel="features in use", ylabel="posterior probability", title="Number of features")
    panel.set_xlim(feature_counts[0] - 1.5, feature_counts[-1] + 1.5)
    panel.set_ylim(0, 1.05 * probabilities.sum(axis=0).max())
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    hide_outer_spines(panel)
    legend_column_count = ceil(chain_count / _MAX_LEGEND_ROW_COUNT)
    panel.legend(
        frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), ncols=legend_column_count
    )
    return figure


def plot_feature_matrix(report_data: ReportData, figure: FigureBase | None) -> FigureBase:
    features = _require_features(report_data)
    # The joint density is no criterion, because it can increase with redundant features.
    counts = features.counts
    modal_count = np.bincount(counts.ravel()).argmax()
    matrix = features.matrices[tuple(np.argwhere(counts == modal_count)[-1])]
    # An empty matrix keeps one column, so that there is an image to draw.
    column_count = max(int(modal_count), 1)
    columns_by_frequency = np.argsort(-matrix.sum(axis=0), kind="stable")
    matrix = matrix[:, columns_by_frequency[:column_count]]

    figure = create_figure(figure, height=1.2 + np.clip(0.2 * len(matrix), 1.5, 5), width=_FIGURE_WIDTH)
    panel = figure.subplots()
    draw_heatmap(panel, matrix, "Blues", vmin=0, vmax=1.2)
    label_axis(
        panel, "x", "feature, the commonest first", pd.RangeIndex(1, column_count + 1), max_tick_count=24
    )
    label_axis(
        panel, "y", report_data.dims[features.mode], report_data.labels[features.mode], max_tick_count=30
    )
    panel.set_title("Features held (dark) in a draw with the modal count", fontsize=11)
    return figure


def _require_features(report_data: ReportData) -> BinaryFeatures:
    features = report_data.reader.structure.features
    if features is None:
        raise ValueError(
            f"A fit with model={report_data.reader.settings.model_name!r} has no features to plot. "
            "Refit with model='ibp'."
        )
    return features
