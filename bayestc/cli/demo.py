"""The demo: TensorLy's COVID-19 serology data, from Zohar et al. (2020) and Tan et al. (2021)."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tensorly.datasets import load_covid19_serology

from bayestc.results.plots.style import BLACK, BLUE, ORANGE, label_axis
from bayestc.runtime.files import write_atomically

type CellMask = Bool[np.ndarray, "sample antigen receptor"]

_TEST_FRACTION = 0.3
_INTERVAL_LEVEL = 0.9
_MAX_TICK_COUNT = 18


def load_serology() -> xr.DataArray:
    """Load the data. Its samples are labelled only by patient status, so a serial number is appended."""
    serology = load_covid19_serology()
    statuses, antigens, receptors = serology.ticks
    serial_numbers = pd.Series(statuses).groupby(statuses).cumcount() + 1
    samples = [f"{status} {number}" for status, number in zip(statuses, serial_numbers, strict=True)]
    coords = {"sample": samples, "antigen": antigens, "receptor": receptors}
    return xr.DataArray(np.asarray(serology.tensor), coords, list(coords), name="binding")


def sample_test_mask(data: xr.DataArray) -> CellMask:
    return np.random.default_rng(0).random(data.shape) < _TEST_FRACTION


def format_scores(result: xr.DataTree, data: xr.DataArray, test_mask: CellMask) -> str:
    """Describe the selected model, and its error and coverage on the held-out cells."""

    def compute_relative_error(estimate: xr.DataArray) -> float:
        residuals = (data - estimate).values[test_mask]
        return float(np.linalg.norm(residuals) / np.linalg.norm(data.values[test_mask]))

    model_error = compute_relative_error(result.bayestc.filled())
    baseline_error = compute_relative_error(result.bayestc.data().mean(["antigen", "receptor"]))
    coverage = _compute_covered_mask(result, data)[test_mask].mean()
    return (
        f"Model chosen: {result.bayestc.settings['model']}\n"
        f"Relative error on the {test_mask.sum():,} hidden cells: {model_error:.3f} "
        f"(each sample's mean gives {baseline_error:.3f})\n"
        f"Coverage of the {_INTERVAL_LEVEL:.0%} intervals: {coverage:.1%}"
    )


def save_figure(result: xr.DataTree, data: xr.DataArray, test_mask: CellMask, path: Path) -> None:
    figure = Figure(figsize=(11, 10), layout="constrained")
    grid_spec = figure.add_gridspec(2, height_ratios=(3, 2))
    top_figure = figure.add_subfigure(grid_spec[0])
    bottom_figure = figure.add_subfigure(grid_spec[1])
    result.bayestc.plot.slice(figure=top_figure)
    scatter_axes, interval_axes = bottom_figure.subplots(1, 2, width_ratios=(2, 3))
    _plot_imputed_against_actual(scatter_axes, result, data, test_mask)
    _plot_sample_intervals(interval_axes, result, data, test_mask)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _compute_covered_mask(result: xr.DataTree, data: xr.DataArray) -> CellMask:
    interval = result.bayestc.interval(_INTERVAL_LEVEL)
    return ((interval["lower"] <= data) & (data <= interval["upper"])).values


def _plot_imputed_against_actual(
    axes: Axes, result: xr.DataTree, data: xr.DataArray, test_mask: CellMask
) -> None:
    imputed_values = result.bayestc.filled().values
    covered_mask = _compute_covered_mask(result, data)
    groups = (("inside", test_mask & covered_mask, BLUE), ("outside", test_mask & ~covered_mask, ORANGE))
    for side, mask, color in groups:
        label = f"{side} the {_INTERVAL_LEVEL:.0%} interval ({mask.sum() / test_mask.sum():.1%})"
        axes.scatter(
            data.values[mask], imputed_values[mask], s=4, c=color, alpha=0.5, linewidths=0, label=label
        )
    axes.axline((0, 0), slope=1, color=BLACK, linewidth=0.8)
    axes.set(xlabel="hidden value", ylabel="filled value", title="All hidden cells")
    axes.legend(frameon=False, markerscale=3, loc="upper left")


def _plot_sample_intervals(axes: Axes, result: xr.DataTree, data: xr.DataArray, test_mask: CellMask) -> None:
    """Plot the held-out cells of the sample that has the most of them."""
    sample_index = int(np.argmax(test_mask.sum(axis=(1, 2))))
    mask = test_mask[sample_index]
    interval = result.bayestc.interval(_INTERVAL_LEVEL).isel(sample=sample_index)
    imputed_values = result.bayestc.filled().values[sample_index][mask]
    actual_values = data.values[sample_index][mask]
    positions = np.arange(mask.sum())

    axes.vlines(
        positions,
        interval["lower"].values[mask],
        interval["upper"].values[mask],
        color=BLUE,
        alpha=0.35,
        linewidth=5,
        label=f"{_INTERVAL_LEVEL:.0%} interval",
    )
    axes.plot(positions, imputed_values, "_", color=BLUE, label="filled")
    axes.plot(positions, actual_values, "o", color=BLACK, markersize=4, label="hidden value")
    tick_labels = (data["antigen"].astype(object) + " " + data["receptor"].astype(object)).values[mask]
    label_axis(axes, "x", "antigen and receptor", pd.Index(tick_labels), _MAX_TICK_COUNT)
    sample_name = data["sample"].values[sample_index]
    axes.set(ylabel=data.name, title=f"The sample with the most hidden cells: {sample_name}")
    axes.margins(y=0.2)
    axes.legend(frameon=False, ncols=3, loc="upper center")
