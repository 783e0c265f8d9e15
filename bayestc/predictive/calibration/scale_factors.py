"""A multiplicative model of the residual scale, with one factor per bin of each feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bayestc.likelihoods.base import CellValues
from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.residual_quantiles import ResidualQuantileMap

_MAX_RESIDUAL = 2.5
_NORMAL_CAPPED_MEAN_SQUARE = 0.9776  # E[min(|z|, _MAX_RESIDUAL)^2] for a standard normal z
_NORMAL_80_PERCENT_BOUND = 1.282  # the 0.8 quantile of |z|
# Pseudo-cells with a scale of 1, so that a few small residuals cannot determine the global factor.
_GLOBAL_PRIOR_COUNT = 2
_BACKFITTING_ITERATION_COUNT = 5
_UPDATE_EXPONENT = 0.6  # of the ratio of mean squares; 0.5 would be exact without the cap
_MAX_TAIL_RATIO = 4.0


class RegularizationStrength(NamedTuple):
    """The number of pseudo-cells that shrink a factor toward 1. Infinity fixes the factor at 1."""

    feature_prior_count: float  # per bin of a continuous feature
    slice_prior_count: float


@dataclass(frozen=True)
class ScaleFactors:
    """The scale of a residual is `global_factor` times the factor of its bin of each feature."""

    global_factor: float
    bin_factors: list[Float[np.ndarray, " _bin"]]  # the continuous features, then the slices of each mode
    residual_map: ResidualQuantileMap  # of the residuals divided by their scales

    def compute_scales(self, bin_indices: Sequence[IndexArray]) -> CellValues:
        cell_factors = [factors[bins] for factors, bins in zip(self.bin_factors, bin_indices, strict=True)]
        return self.global_factor * np.prod(cell_factors, 0)


@dataclass(frozen=True)
class BinnedResiduals:
    """The uncalibrated standardized residuals of validation cells, with their bin of each feature."""

    residuals: CellValues
    group_ids: IndexArray
    bin_indices: list[IndexArray]  # the continuous features, then the slices of each mode
    bin_counts: list[int]
    continuous_feature_count: int
    max_bound_shift: float = 0.0  # of the location from which `residuals` are measured

    def select_cells(self, mask: np.ndarray) -> BinnedResiduals:
        return replace(
            self,
            residuals=self.residuals[mask],
            group_ids=self.group_ids[mask],
            bin_indices=[bins[mask] for bins in self.bin_indices],
        )

    def fit_scale_factors(self, strength: RegularizationStrength) -> ScaleFactors:
        """Backfit the factors so that the capped mean square in every bin is that of a standard normal.

        The cap makes this close to matching 90% quantiles whatever the tails of a bin, with lower variance.
        """
        magnitudes = np.abs(self.residuals)
        cell_count = len(magnitudes)
        regularized_count = cell_count + _GLOBAL_PRIOR_COUNT
        robust_sd = np.quantile(magnitudes, 0.8) / _NORMAL_80_PERCENT_BOUND
        global_factor = (robust_sd * cell_count + _GLOBAL_PRIOR_COUNT) / regularized_count
        scales = np.full(cell_count, global_factor)
        bin_factors = [np.ones(bin_count) for bin_count in self.bin_counts]
        bin_sizes = [
            np.bincount(bins, minlength=bin_count)
            for bins, bin_count in zip(self.bin_indices, self.bin_counts, strict=True)
        ]

        for _ in range(_BACKFITTING_ITERATION_COUNT):
            sum_of_squares = _compute_capped_squares(magnitudes / scales).sum()
            update = np.sqrt((sum_of_squares + _GLOBAL_PRIOR_COUNT / global_factor**2) / regularized_count)
            global_factor = global_factor * update
            scales = scales * update
            for feature_index, (factors, bins) in enumerate(zip(bin_factors, self.bin_indices, strict=True)):
                is_continuous = feature_index < self.continuous_feature_count
                prior_count = strength.feature_prior_count if is_continuous else strength.slice_prior_count
                if np.isinf(prior_count):
                    continue
                bin_sums = np.bincount(bins, _compute_capped_squares(magnitudes / scales), len(factors))
                mean_squares = (bin_sums + prior_count / factors**2) / (
                    bin_sizes[feature_index] + prior_count
                )
                updates = mean_squares**_UPDATE_EXPONENT
                factors *= updates
                scales = scales * updates[bins]
        group_count = np.count_nonzero(np.bincount(self.group_ids))
        residual_map = ResidualQuantileMap.fit(self.residuals / scales, group_count)._replace(
            max_bound_shift=self.max_bound_shift, max_tail_ratio=_MAX_TAIL_RATIO
        )
        return ScaleFactors(global_factor, bin_factors, residual_map)


def _compute_capped_squares(magnitudes: CellValues) -> CellValues:
    """Return capped squares, normalized to a mean of 1 for standard normal residuals."""
    return np.minimum(magnitudes, _MAX_RESIDUAL) ** 2 / _NORMAL_CAPPED_MEAN_SQUARE
