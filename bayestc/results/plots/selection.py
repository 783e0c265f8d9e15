"""Selection of the axes, series and slices to plot, from `where` or automatically."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from bayestc.data.labels import get_labels
from bayestc.data.observations import Observations
from bayestc.results.report_data import Indexers, ReportData
from bayestc.results.selection import find_cells

type LabelSelection = Mapping[Hashable, Any]  # maps some of the dimensions to one label each

_NONEMPTY_SCORE = 0.5  # ranks a slice with any cell that exists above one that is entirely excluded
_VARYING_WEIGHT = 1.1  # multiplies the score of a slice whose observed values differ
_CONSTANT_WEIGHT = 0.1  # multiplies the score of any other slice
_REPEATED_LABEL_PENALTY = 4  # divides a score for each label in common with an earlier selection


def get_axis(report_data: ReportData, dim: Hashable) -> int:
    dims = report_data.array.dims
    if dim not in dims:
        raise ValueError(f"Unknown dimension {dim!r}. Use one of {list(dims)}.")
    return dims.index(dim)


def resolve_indexers(report_data: ReportData, where: LabelSelection) -> Indexers:
    """Convert dimensions and labels to axes and slice indices."""
    array = report_data.array
    axes = [get_axis(report_data, dim) for dim in where]
    for dim, label in where.items():
        if not _is_single_label(label):
            raise ValueError(
                f"`where` maps {dim!r} to several labels, {label!r}. Pass one label, or omit {dim!r}."
            )
    # `find_cells` requires a label for every dimension.
    cell = {dim: [where.get(dim, get_labels(array, dim)[0])] for dim in array.dims}
    multi_index = np.unravel_index(find_cells(array, cell)[0], array.shape)
    return {axis: int(multi_index[axis]) for axis in axes}


def _is_single_label(label: Any) -> bool:
    if isinstance(label, tuple):  # the label of a MultiIndex
        return True
    return not (pd.api.types.is_list_like(label) or isinstance(label, slice))


def rank_free_axes(report_data: ReportData, indexers: Indexers, required_count: int) -> list[int]:
    """Return the axes that are not in `indexers`, the most suitable for plotting first.

    The series axis comes first, then the others by decreasing size. The mixed-scale mode and the axes of
    size 1 come last.
    """
    shape = report_data.array.shape
    free_axes = [axis for axis in range(len(shape)) if axis not in indexers]
    if len(free_axes) < required_count:
        raise ValueError(
            f"`where` leaves {len(free_axes)} of the dimensions {report_data.dims} free, but this plot needs "
            f"{required_count}. Remove dimensions from `where`."
        )
    series_axis = report_data.observations.series_axis

    def get_sort_key(axis: int) -> tuple[bool, bool, bool, int]:
        return shape[axis] == 1, axis == report_data.mixed_scale_mode, axis != series_axis, -shape[axis]

    return sorted(free_axes, key=get_sort_key)


def select_informative_slices(
    observations: Observations, indexers: Indexers, plotted_axes: Sequence[int], max_count: int
) -> list[Indexers]:
    """Extend `indexers` to all axes but `plotted_axes`, in at least 1 and at most `max_count` ways.

    The selection is greedy. It prefers slices that have both missing and observed cells, and that have few
    labels in common.
    """
    other_axes = [axis for axis in range(len(observations.shape)) if axis not in plotted_axes]
    window = tuple(
        slice(indexers[axis], indexers[axis] + 1) if axis in indexers else slice(None) for axis in other_axes
    )
    scores = np.array(_score_slices(observations, tuple(plotted_axes))[window])
    selections: list[Indexers] = []
    for _ in range(max_count):
        best_index = np.unravel_index(np.argmax(scores), scores.shape)
        selections.append(
            {axis: indexers.get(axis, int(index)) for axis, index in zip(other_axes, best_index, strict=True)}
        )
        scores[best_index] = 0
        for score_axis, index in enumerate(best_index):
            np.moveaxis(scores, score_axis, 0)[index, ...] /= _REPEATED_LABEL_PENALTY
        if scores.max() <= 0:
            break
    return selections


def _score_slices(observations: Observations, plotted_axes: tuple[int, ...]) -> Float[np.ndarray, "*other"]:
    """Score each slice that spans `plotted_axes`. The score peaks where a third of its cells are missing."""
    observed_counts = observations.observed_mask.sum(plotted_axes)
    missing_counts = observations.missing_mask.sum(plotted_axes)
    is_nonempty = observed_counts + missing_counts > 0
    maxima = np.fmax.reduce(observations.values, plotted_axes)
    minima = np.fmin.reduce(observations.values, plotted_axes)
    scores = np.minimum(2 * missing_counts, observed_counts) + np.where(is_nonempty, _NONEMPTY_SCORE, 0)
    return scores * np.where(maxima > minima, _VARYING_WEIGHT, _CONSTANT_WEIGHT)
