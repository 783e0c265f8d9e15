"""Estimate the center and the scale of the data, overall and by group of cells."""

import numpy as np
from jaxtyping import Float

from bayestc.linalg.cell_index import CellIndex, compute_group_statistics

# Each entry is one stage of scaling, and lists the modes that index its groups: (0,) is the slices of
# mode 0, and (0, 1) is the series along mode 2. Every group has a separate center and scale.
type ScalingGroups = tuple[tuple[int, ...], ...]

MIN_RELATIVE_SD = 1e-12  # a smaller standard deviation is rounding error
_MAX_LOG_SD_DIFFERENCE = 3  # limits the shrinkage of a group's log standard deviation
_MIN_GROUP_CELL_COUNT = 8


def fit_scaling(
    values: Float[np.ndarray, "*cells"], scaling_groups: ScalingGroups, index: CellIndex
) -> tuple[Float[np.ndarray, "..."], Float[np.ndarray, "..."]]:
    """Return the center and the scale, which broadcast against the tensor.

    The stages of `scaling_groups` are applied in order. A final overall stage gives
    ``(values - center) / scale`` a median of 0 and a root mean square of 1. NaN values are ignored.
    """

    def standardize_values(center: np.ndarray, scale: np.ndarray) -> Float[np.ndarray, "*cells"]:
        return (values - index.broadcast_to_cells(center)) / index.broadcast_to_cells(scale)

    center = np.zeros((1,) * len(index.shape))
    scale = np.ones((1,) * len(index.shape))
    for modes in scaling_groups:
        group_means, group_sds = _estimate_group_moments(standardize_values(center, scale), modes, index)
        center = center + scale * group_means
        scale = scale * group_sds

    standardized = standardize_values(center, scale)[~np.isnan(values)]
    median = np.median(standardized)
    # Constant data has no dispersion. Scaling by its magnitude keeps the result equivariant to its unit.
    overall_scale = _compute_rms(standardized - median) or abs(median) or 1.0
    return center + scale * median, scale * overall_scale


def estimate_scale_heterogeneity(
    values: Float[np.ndarray, "*cells"], modes: tuple[int, ...], index: CellIndex
) -> float:
    """Estimate the standard deviation, across groups, of the log scale, corrected for sampling variance.

    The result is 0 if the groups that `modes` index are too small or too few for an estimate.
    """
    counts, _, sds = compute_group_statistics(values, modes, index)
    usable_sds = sds[(counts >= _MIN_GROUP_CELL_COUNT) & (sds > MIN_RELATIVE_SD * sds.max())]
    median_count = np.median(counts)
    if median_count < _MIN_GROUP_CELL_COUNT or len(usable_sds) < 2:
        return 0.0
    return float(np.sqrt(max(np.var(np.log(usable_sds)) - 1 / median_count, 0)))


def compute_lower_quantile(values: Float[np.ndarray, " cell"], probability: float) -> float:
    """Return a quantile without interpolation. On small arrays this is 20 times faster than `np.quantile`."""
    rank = int(probability * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _compute_rms(values: Float[np.ndarray, " cell"]) -> float:
    """Return the root mean square, without overflow or underflow in the squares."""
    max_magnitude = np.abs(values).max()
    if max_magnitude == 0:
        return 0.0
    return float(max_magnitude * np.sqrt(np.mean((values / max_magnitude) ** 2)))


def _estimate_group_moments(
    values: Float[np.ndarray, "*cells"], modes: tuple[int, ...], index: CellIndex
) -> tuple[Float[np.ndarray, "..."], Float[np.ndarray, "..."]]:
    """Estimate each group's mean and standard deviation. An empty group gets those of all the data."""
    counts, means, sds = compute_group_statistics(values, modes, index)
    has_variance = sds > MIN_RELATIVE_SD * np.abs(means)
    if not has_variance.any():
        return np.zeros_like(means), np.ones_like(means)

    # The standard deviation of a small group is imprecise, so its logarithm is shrunk toward the mean of
    # all groups, by a bounded amount.
    log_sds = np.log(np.where(has_variance, sds, sds[has_variance].min()))
    mean_log_sd = log_sds[has_variance].mean()
    shrinkage_weight = 1 - np.maximum(counts - 1, 0) / (counts + 2)
    differences = np.clip(mean_log_sd - log_sds, -_MAX_LOG_SD_DIFFERENCE, _MAX_LOG_SD_DIFFERENCE)
    log_sds = np.where(counts > 1, log_sds + shrinkage_weight * differences, mean_log_sd)

    group_means = np.where(counts > 0, means, np.nanmean(values))
    group_sds = np.where(counts > 0, np.exp(log_sds), np.nanstd(values))
    return group_means, group_sds
