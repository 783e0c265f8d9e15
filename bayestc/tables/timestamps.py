"""Detection of the time steps that are missing from a regular series."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

# A series that would grow by more than this fraction is considered irregular rather than incomplete.
_MAX_INSERTED_FRACTION = 0.5
# Nights, weekends and closed seasons can make the regular grid this many times longer than the series.
_MAX_GRID_LENGTH_RATIO = 20
_MIN_SERIES_LENGTH = 3
_MIN_SINGLE_STEP_FRACTION = 0.5  # of the intervals of a regular series
_MIN_MONTH_LENGTH = np.timedelta64(28, "D")


def find_missing_timestamps(timestamps: pd.Index) -> pd.Index:
    """Return the steps missing within a sorted, unique index of integers, dates or durations."""
    if isinstance(timestamps, pd.DatetimeIndex):
        grid = _build_calendar_grid(timestamps)
    else:
        grid = _build_uniform_grid(timestamps)
    missing_mask = ~grid.isin(timestamps)
    if not missing_mask.any():
        return timestamps[:0]
    if isinstance(grid, pd.DatetimeIndex):
        missing_mask &= ~_find_recurring_closures(grid, missing_mask)
    if missing_mask.sum() > _MAX_INSERTED_FRACTION * len(timestamps):
        return timestamps[:0]
    return grid[missing_mask]


def _build_uniform_grid(timestamps: pd.Index) -> pd.Index:
    """Return every step from the first timestamp to the last, or `timestamps` if they are irregular."""
    if len(timestamps) < _MIN_SERIES_LENGTH:
        return timestamps
    ticks = timestamps.to_numpy().astype(np.int64)
    intervals = np.diff(ticks)
    step = intervals.min()
    is_regular = not (intervals % step).any() and np.mean(intervals == step) >= _MIN_SINGLE_STEP_FRACTION
    if not is_regular or intervals.sum() // step > _MAX_GRID_LENGTH_RATIO * len(timestamps):
        return timestamps
    return pd.Index(np.arange(ticks[0], ticks[-1] + 1, step).astype(timestamps.dtype))


def _build_calendar_grid(timestamps: pd.DatetimeIndex) -> pd.Index:
    """Like `_build_uniform_grid`, but step in months if all dates have the same offset within their month."""
    dates = timestamps.to_numpy()
    for month_shift in (0, 1):  # measure offsets from the start of the month, then from its end
        months = dates.astype("datetime64[M]") + np.timedelta64(month_shift, "M")
        offsets = dates - months
        if (offsets == offsets[0]).all() and abs(offsets[0]) < _MIN_MONTH_LENGTH:
            month_grid = _build_uniform_grid(pd.Index(months.astype(np.int64)))
            return pd.DatetimeIndex(month_grid.to_numpy().astype("datetime64[M]") + offsets[0])
    return _build_uniform_grid(timestamps)


def _find_recurring_closures(
    grid: pd.DatetimeIndex, missing_mask: Bool[np.ndarray, " step"]
) -> Bool[np.ndarray, " step"]:
    """Mask the steps whose time of day, weekday or month occurs in several cycles and is always missing."""
    days = grid.normalize()
    phases_and_cycles = ((grid - days, days), (grid.day_of_week, days), (grid.month, grid.year))
    closure_mask = np.zeros(len(grid), dtype=bool)
    for phase, cycle in phases_and_cycles:
        groups = pd.DataFrame({"missing": missing_mask, "cycle": cycle}).groupby(phase.to_numpy())
        is_always_missing = groups["missing"].transform("all")
        is_recurring = groups["cycle"].transform("nunique") > 1
        closure_mask |= (is_always_missing & is_recurring).to_numpy()
    return closure_mask
