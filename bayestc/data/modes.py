"""The modes of a tensor: the order, spacing and calendar periods that their labels imply."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from bayestc.data.names import has_identifier_labels, has_time_step_labels, is_time_name

_CALENDAR_PERIODS_IN_DAYS = (1.0, 7.0, 365.2425)
MIN_ORDERED_SIZE = 3
_MIN_STEPS_PER_PERIOD = 2  # the Nyquist limit
_MIN_CYCLE_COUNT = 1.5  # over the range of the labels


@dataclass(frozen=True)
class Mode:
    """One axis of a tensor.

    Parameters
    ----------
    name : str
        The name of the dimension.
    size : int
        The number of slices.
    positions : numpy.ndarray of shape (size,), optional
        Each slice's distance from the smallest label, in days if the labels are times. None if the labels
        have no order.
    periods : tuple of float, optional
        The calendar periods (day, week, year) that the labels resolve, in the unit of `positions`.
    identifier_positions : numpy.ndarray of shape (size,), optional
        If the labels are integer identifiers, the `positions` that they would have if they were ordered.

    Examples
    --------
    >>> import numpy as np
    >>> from bayestc.data.modes import Mode
    >>> Mode("day", 30, positions=np.arange(30.0), periods=(7.0,)).size
    30
    """

    name: str
    size: int
    positions: Float[np.ndarray, " size"] | None = None
    periods: tuple[float, ...] = ()
    identifier_positions: Float[np.ndarray, " size"] | None = None


class ModeOrdering(NamedTuple):
    """The roles of the axes that the types of their labels do not determine."""

    series_axis: int | None  # the time axis, or else another ordered axis along which series run
    identifier_axes: tuple[int, ...] = ()  # unordered, although their labels are numbers


def find_axis(dims: Sequence[str], mode: int | str) -> int:
    """Return the index in `dims` of a mode that is specified by name or by index."""
    if isinstance(mode, str) and mode in dims:
        return list(dims).index(mode)
    if isinstance(mode, int | np.integer) and 0 <= mode < len(dims):
        return int(mode)
    raise ValueError(
        f"Unknown mode {mode!r}. Use one of the names {list(dims)}, or an index from 0 to {len(dims) - 1}."
    )


def describe_mode(array: xr.DataArray, dim: Hashable, min_ordered_size: int = MIN_ORDERED_SIZE) -> Mode:
    """Build the `Mode` of `dim` from its labels alone. Numbers, times and unlabeled axes are ordered."""
    labels = _get_normalized_labels(array, dim)
    name, size = str(dim), len(labels)
    if isinstance(labels, pd.MultiIndex) or labels.hasnans or size < min_ordered_size:
        return Mode(name, size)
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        days = np.asarray((labels - labels.min()) / pd.Timedelta(days=1))
        return Mode(name, size, days, _find_calendar_periods(days) if size > 1 else ())
    if pd.api.types.is_any_real_numeric_dtype(labels) and np.isfinite(labels).all():
        return Mode(name, size, np.asarray(labels - labels.min(), float))
    return Mode(name, size)


def describe_modes(array: xr.DataArray, ordering: ModeOrdering) -> tuple[Mode, ...]:
    """Build every `Mode`. The series axis is always ordered: by index, if its labels have no order."""
    modes = []
    for axis, dim in enumerate(array.dims):
        is_series_axis = axis == ordering.series_axis
        mode = describe_mode(array, dim, min_ordered_size=1 if is_series_axis else MIN_ORDERED_SIZE)
        if axis in ordering.identifier_axes:
            mode = Mode(mode.name, mode.size, identifier_positions=mode.positions)
        elif is_series_axis and mode.positions is None:
            mode = Mode(mode.name, mode.size, np.arange(mode.size, dtype=float))
        modes.append(mode)
    return tuple(modes)


def infer_ordering(array: xr.DataArray, time: int | str | None = None) -> ModeOrdering:
    """Find the identifiers, and the series axis unless `time` specifies it.

    The series axis is the longest axis with dates, else with other times, else with ordered labels.
    """
    labels_by_axis = _get_ordered_labels(array)
    identifier_axes = [
        axis for axis, labels in labels_by_axis.items() if has_identifier_labels(array.dims[axis], labels)
    ]

    def get_priority(axis: int) -> tuple[bool, bool, int]:
        dim = array.dims[axis]
        labels = labels_by_axis[axis]
        is_date = isinstance(labels, pd.DatetimeIndex)
        is_time = (
            isinstance(labels, pd.TimedeltaIndex) or is_time_name(dim) or has_time_step_labels(dim, labels)
        )
        return is_date, is_date or is_time, len(labels)

    if time is None:
        ordered_axes = [axis for axis in labels_by_axis if axis not in identifier_axes]
        series_axis = max(ordered_axes, key=get_priority, default=None)
    else:
        series_axis = _find_time_axis(array, time)
    return ModeOrdering(series_axis, tuple(axis for axis in identifier_axes if axis != series_axis))


def infer_ordering_from_types(array: xr.DataArray) -> ModeOrdering:
    """Return the ordering of a result that stores none. The file format fixes this rule.

    There are no identifiers, and the series axis is the longest with dates, else with ordered labels.
    """
    priorities = {
        axis: (isinstance(labels, pd.DatetimeIndex), len(labels))
        for axis, labels in _get_ordered_labels(array).items()
    }
    return ModeOrdering(max(priorities, key=priorities.__getitem__, default=None))


def _find_time_axis(array: xr.DataArray, time: int | str) -> int:
    try:
        return find_axis([str(dim) for dim in array.dims], time)
    except ValueError as error:
        raise ValueError(f"`time` is not a dimension of the data. {error}") from None


def _get_ordered_labels(array: xr.DataArray) -> dict[int, pd.Index]:
    """Return the labels of each axis that is labeled with numbers or times."""
    return {
        axis: _get_normalized_labels(array, dim)
        for axis, dim in enumerate(array.dims)
        if dim in array.coords and describe_mode(array, dim).positions is not None
    }


def _get_normalized_labels(array: xr.DataArray, dim: Hashable) -> pd.Index:
    """Return the labels of `dim`, with periods and `datetime.date` objects converted to timestamps."""
    labels = array.get_index(dim)
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    return pd.DatetimeIndex(labels) if labels.inferred_type == "date" else labels


def _find_calendar_periods(days: Float[np.ndarray, " size"]) -> tuple[float, ...]:
    median_step = np.median(np.diff(np.sort(days)))
    min_period = _MIN_STEPS_PER_PERIOD * median_step
    max_period = days.max() / _MIN_CYCLE_COUNT
    return tuple(period for period in _CALENDAR_PERIODS_IN_DAYS if min_period < period < max_period)
