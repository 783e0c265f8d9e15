"""Figures, colors and axis labels that all plots share. Nothing here changes the state of pyplot."""

import io
import textwrap
from math import ceil
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Shaped
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.image import AxesImage

BLUE = "#1f6fb2"
ORANGE = "#d9730d"
BLACK = "#222222"
GRAY = "#d9d9d9"

FIGURE_WIDTH = 9.0  # inches
MAX_TITLE_LENGTH = 30  # characters of a dimension name

_MAX_TICK_LABEL_LENGTH = 22
_HORIZONTAL_CHARACTERS_PER_TICK = 4  # longer labels on the x axis are rotated
_MAX_UNRESAMPLED_SIZE = 800  # along a side of a heatmap; beyond it, cells are smaller than pixels


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot has not been initialized."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(figure: FigureBase | None, height: float, width: float = FIGURE_WIDTH) -> FigureBase:
    """Create a figure that pyplot does not track, unless the caller has supplied `figure`."""
    return NotebookFigure((width, height), layout="constrained") if figure is None else figure


def escape_label(text: str, max_length: int = 90) -> str:
    """Shorten `text` to one line of `max_length` characters, and escape `$`, which would start mathtext."""
    line = "".join(character if character.isprintable() else " " for character in text)
    if len(line) > max_length:
        # Labels often differ only in their suffix, so the middle is elided.
        suffix_length = max_length // 3
        prefix_length = max_length - suffix_length - 1
        line = f"{line[:prefix_length]}…{line[-suffix_length:]}"
    return line.replace("$", r"\$")


def wrap_label(text: str, line_length: int) -> str:
    """Wrap `text` onto at most three lines, and escape them."""
    lines = textwrap.wrap(text, line_length, max_lines=3, placeholder="…")
    return "\n".join(escape_label(line) for line in lines)


def label_axis(
    axes: Axes, axis_name: Literal["x", "y"], title: str, labels: pd.Index, max_tick_count: int
) -> None:
    """Label an axis whose coordinates are the indices of `labels`, with evenly spaced ticks."""
    tick_indices = np.arange(0, len(labels), ceil(len(labels) / max_tick_count))
    tick_labels = [escape_label(str(label), _MAX_TICK_LABEL_LENGTH) for label in labels[tick_indices]]
    character_count = max(map(len, tick_labels)) * len(tick_labels)
    text_style: dict[str, Any] = {"fontsize": 8}
    if axis_name == "x" and character_count > _HORIZONTAL_CHARACTERS_PER_TICK * max_tick_count:
        text_style |= {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_ticks(tick_indices, tick_labels, **text_style)
    axis.set_label_text(escape_label(title, MAX_TITLE_LENGTH))


def hide_outer_spines(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def draw_heatmap(
    axes: Axes,
    values: Shaped[np.ndarray, "row column"],
    colormap_name: str,
    vmin: float,
    vmax: float | None = None,
) -> AxesImage:
    """Draw `values` with NaN in gray. Cells that are smaller than a pixel are averaged, not skipped."""
    interpolation = "nearest" if max(values.shape) <= _MAX_UNRESAMPLED_SIZE else "auto"
    colormap = colormaps[colormap_name].with_extremes(bad=GRAY)
    return axes.imshow(values, colormap, aspect="auto", interpolation=interpolation, vmin=vmin, vmax=vmax)
