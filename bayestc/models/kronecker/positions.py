"""The spacing, lags, regular grid and periods of an ordered mode."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import fft

_SPACING_TOLERANCE = 0.2  # relative deviation from the median within which a spacing is typical
_MAX_GRID_POINTS_PER_POSITION = 4
_MAX_AUTOCORRELATION_CELL_COUNT = 500_000  # larger inputs use a subset of the series
_MIN_PEAK_PROMINENCE = 0.05
_MIN_PEAK_STANDARD_ERRORS = 5
_MIN_RELATIVE_PROMINENCE = 0.5  # of the first period's peak, as a fraction of the largest prominence
_MIN_CORRELATION_GAIN = 0.01  # of the second period's peak over the first


class RegularGrid(NamedTuple):
    indices: Int[np.ndarray, " size"]  # of the grid point nearest to each position
    spacing: float


def compute_median_spacing(positions: Float[np.ndarray, " size"]) -> float:
    return float(np.median(np.diff(np.sort(positions))))


def compute_unique_lags(
    positions: Float[np.ndarray, " size"],
) -> tuple[Float[np.ndarray, " lag"], Int[np.ndarray, "size size"]]:
    """Return the unique distances between positions, and the index of each pair's distance."""
    return np.unique(np.abs(positions - positions[:, None]), return_inverse=True)


def fit_regular_grid(positions: Float[np.ndarray, " size"]) -> RegularGrid:
    spacings = np.diff(np.sort(positions))
    # Months have unequal lengths and would drift across a grid with the median spacing, so use a mean.
    is_typical = np.abs(spacings / np.quantile(spacings, 0.5, method="lower") - 1) < _SPACING_TOLERANCE
    min_spacing = np.ptp(positions) / (_MAX_GRID_POINTS_PER_POSITION * len(positions))
    spacing = float(max(spacings[is_typical].mean(), min_spacing))
    return RegularGrid(np.round((positions - positions.min()) / spacing).astype(np.int32), spacing)


def detect_periods(
    values: Float[np.ndarray, "size series"],
    observed_mask: Bool[np.ndarray, "size series"],
    positions: Float[np.ndarray, " size"],
) -> list[float]:
    """Return up to two periods that the series have in common, from the peaks of their autocorrelation."""
    from scipy.signal import find_peaks  # takes half a second to import

    grid = fit_regular_grid(positions)
    stride = 1 + values.size // _MAX_AUTOCORRELATION_CELL_COUNT
    product_sums, pair_counts = _sum_lagged_products(
        values[:, ::stride], observed_mask[:, ::stride], grid.indices
    )
    if not product_sums[0] > 0:
        return []
    correlation = product_sums / np.maximum(pair_counts, 1) / (product_sums[0] / pair_counts[0])
    min_prominence = max(_MIN_PEAK_PROMINENCE, _MIN_PEAK_STANDARD_ERRORS / np.sqrt(pair_counts[0]))
    peak_lags, peak_properties = find_peaks(correlation, prominence=min_prominence)
    if not len(peak_lags):
        return []

    prominences = peak_properties["prominences"]
    first_lag = peak_lags[np.argmax(prominences > _MIN_RELATIVE_PROMINENCE * prominences.max())]
    # A longer period, such as a week after a day, appears as a later peak that is higher than the first.
    min_correlation = correlation[first_lag] + _MIN_CORRELATION_GAIN
    longer_lags = [lag for lag in peak_lags if lag > first_lag and correlation[lag] > min_correlation]
    period_lags = [first_lag]
    if longer_lags:
        period_lags.append(max(longer_lags, key=lambda lag: correlation[lag]))
    return [float(lag * grid.spacing) for lag in period_lags]


def _sum_lagged_products(
    values: Float[np.ndarray, "size series"],
    observed_mask: Bool[np.ndarray, "size series"],
    grid_indices: Int[np.ndarray, " size"],
) -> tuple[Float[np.ndarray, " lag"], Float[np.ndarray, " lag"]]:
    """Return the sum of products of centered values, and the number of observed pairs, at each lag."""
    grid_size = grid_indices.max() + 1
    series_means = (values * observed_mask).sum(axis=0) / np.maximum(observed_mask.sum(axis=0), 1)
    gridded = np.zeros((2, grid_size, values.shape[1]), np.float32)
    gridded[0, grid_indices] = observed_mask * (values - series_means)
    gridded[1, grid_indices] = observed_mask
    power = np.sum(np.abs(fft.rfft(gridded, 2 * grid_size, axis=1)) ** 2, axis=2)
    product_sums, pair_counts = fft.irfft(power, axis=1)[:, : grid_size // 2 + 2]
    return product_sums, pair_counts
