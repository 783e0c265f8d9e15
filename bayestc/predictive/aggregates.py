"""Calibration of totals, whose errors depend on correlations that the marginal distributions do not show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from bayestc.likelihoods.base import CellValues
from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.calibration.data import Fold
from bayestc.predictive.shrinkage import shrink_estimate
from bayestc.runtime.parallel import parallel_map

_MAX_SUMMED_MODE_COUNT = 2
_PRIOR_GROUP_COUNT = 10.0  # pseudo-totals that shrink a correction toward none
_SIMULATION_COUNT = 96
_SIMULATED_TOTAL_COUNT = 30_000  # suffices to estimate the reference quantile
_INTERVAL_LEVEL = 0.9
# In standard errors. A correlation that is due to chance would multiply the variance of a large total.
_CORRELATION_THRESHOLD = 2.5
_MAX_STANDARDIZED_ERROR = 3
_MAX_STANDARDIZED_CROSS_PRODUCT = 16
_MIN_SCORE_QUANTILE = 1e-3
_MIN_VARIANCE = 1e-300


def sum_by_group(
    draws: Float[np.ndarray, "draw cell"], group_ids: IndexArray, group_count: int
) -> Float[np.ndarray, "draw group"]:
    cell_count = len(group_ids)
    indicator = csr_array(
        (np.ones(cell_count), (np.arange(cell_count), group_ids)), shape=(cell_count, group_count)
    )
    return draws @ indicator


def _compute_max_variance_increase(
    cell_sds: CellValues, total_variances: Float[np.ndarray, " group"], group_ids: IndexArray
) -> Float[np.ndarray, " group"]:
    """Return the relative increase in the variance of each total if its cells were perfectly correlated."""
    group_count = len(total_variances)
    squared_sums = np.bincount(group_ids, cell_sds, group_count) ** 2
    sums_of_squares = np.bincount(group_ids, cell_sds**2, group_count)
    return np.maximum(squared_sums - sums_of_squares, 0) / np.maximum(total_variances, _MIN_VARIANCE)


class _Correction(NamedTuple):
    scale_factor: float
    correlation: float


class _SimulatedErrors(NamedTuple):
    """Row 0 holds the errors of the validation values, and the other rows those of predictive samples."""

    errors: Float[np.ndarray, "row cell"]
    clipped_errors: Float[np.ndarray, "row cell"]
    squared_clipped_errors: Float[np.ndarray, "row cell"]
    cell_sds: CellValues

    @classmethod
    def from_folds(
        cls, folds: Sequence[Fold], signal_draws: Float[np.ndarray, "draw cell"], y_validation: CellValues
    ) -> _SimulatedErrors:
        draw_indices = np.linspace(0, len(signal_draws) - 1, _SIMULATION_COUNT).round().astype(int)
        signal_draws = signal_draws[draw_indices]
        # In column-major order, `sum_by_group` needs no transposed copy.
        errors = np.empty((1 + _SIMULATION_COUNT, len(y_validation)), order="F")
        clipped_errors = np.empty_like(errors)
        squared_clipped_errors = np.empty_like(errors)
        cell_sds = np.empty(len(y_validation))

        def simulate_fold(fold_index: int) -> None:
            cells, distribution, _ = folds[fold_index]
            rng = np.random.default_rng(fold_index)
            samples = distribution.sample_observations(signal_draws[:, cells], rng)
            cell_sds[cells] = distribution.compute_moments().predictive_sd
            max_error = _MAX_STANDARDIZED_ERROR * cell_sds[cells]
            fold_errors = np.vstack([y_validation[cells], samples]) - samples.mean(0)
            clipped_fold_errors = np.clip(fold_errors, -max_error, max_error)
            errors[:, cells] = fold_errors
            clipped_errors[:, cells] = clipped_fold_errors
            squared_clipped_errors[:, cells] = clipped_fold_errors**2

        parallel_map(simulate_fold, range(len(folds)))
        return cls(errors, clipped_errors, squared_clipped_errors, cell_sds)

    def fit_correction(self, group_ids: IndexArray) -> _Correction | None:
        """Fit the correction for one grouping of the cells, or return None if it has too few totals.

        The weight of a total is its cell count minus 1.
        """
        group_sizes = np.bincount(group_ids)
        group_count = len(group_sizes)
        totals = sum_by_group(self.errors, group_ids, group_count)
        variances = totals[1:].var(0)
        weights = (group_sizes - 1) * (variances > 0)
        variances = np.maximum(variances, _MIN_VARIANCE)
        effective_count = weights.sum() ** 2 / max(weights @ weights, 1)
        if effective_count < _PRIOR_GROUP_COUNT:
            return None
        data_weight = effective_count / (effective_count + _PRIOR_GROUP_COUNT)

        # Match the sum of the products of distinct cells' errors to its simulated mean.
        max_increase = _compute_max_variance_increase(self.cell_sds, variances, group_ids)
        clipped_totals = sum_by_group(self.clipped_errors, group_ids, group_count)
        sums_of_squares = sum_by_group(self.squared_clipped_errors, group_ids, group_count)
        cross_products = (clipped_totals**2 - sums_of_squares) / variances
        cross_products = np.minimum(cross_products, _MAX_STANDARDIZED_CROSS_PRODUCT)
        observed_sum, *simulated_sums = cross_products @ weights
        excess = observed_sum - np.mean(simulated_sums)
        excess = shrink_estimate(excess, _CORRELATION_THRESHOLD * float(np.std(simulated_sums)))
        correlation = data_weight * excess / max(weights @ max_increase, 1e-9)
        correlation = float(np.clip(correlation, 0, 1))

        # Match the quantile of the absolute standardized errors to its simulated value.
        row_count = 2 + int(_SIMULATED_TOTAL_COUNT / effective_count)
        scores = np.abs(totals[:row_count]) / np.sqrt(variances)
        observed_quantile = _compute_score_quantile(
            scores[0] / np.sqrt(1 + correlation * max_increase), weights
        )
        expected_quantile = _compute_score_quantile(scores[1:], weights)
        simulated_quantiles = [_compute_score_quantile(row, weights) for row in scores[1:]]
        standard_error = float(np.std(np.log(simulated_quantiles)))
        log_factor = shrink_estimate(np.log(observed_quantile / expected_quantile), standard_error)
        return _Correction(float(np.exp(data_weight * log_factor)), correlation)


def _compute_score_quantile(
    scores: Float[np.ndarray, "*rows group"], weights: Int[np.ndarray, " group"]
) -> float:
    score_weights = np.broadcast_to(weights, scores.shape)
    quantile = np.quantile(scores, _INTERVAL_LEVEL, weights=score_weights, method="inverted_cdf")
    return max(quantile, _MIN_SCORE_QUANTILE)


@dataclass(frozen=True)
class AggregateCalibration:
    """A correction to the spread of a total, for each set of modes that it may sum over.

    The correlation is what the model omits between two cells of a total, so it affects large totals more.
    The scale factor then corrects the coverage of 90% intervals.
    """

    mode_bitmasks: Int[np.ndarray, " mode_set"]  # bit m is set if the total sums over mode m
    scale_factors: Float[np.ndarray, " mode_set"]
    correlations: Float[np.ndarray, " mode_set"]

    @classmethod
    def create_empty(cls) -> AggregateCalibration:
        """Return a calibration that leaves all totals unchanged."""
        return cls(np.zeros(0, int), np.zeros(0), np.zeros(0))

    @classmethod
    def fit(
        cls,
        folds: Sequence[Fold],
        signal_draws: Float[np.ndarray, "draw cell"],
        y_validation: CellValues,
        multi_index: Sequence[IndexArray],
    ) -> AggregateCalibration:
        """Fit to the totals of the validation cells, whose indices along each mode are `multi_index`."""
        errors = _SimulatedErrors.from_folds(folds, signal_draws, y_validation)
        order = len(multi_index)

        def fit_mode_set(summed_modes: tuple[int, ...]) -> _Correction | None:
            group_index = [indices for mode, indices in enumerate(multi_index) if mode not in summed_modes]
            group_codes = np.ravel_multi_index(group_index, [indices.max() + 1 for indices in group_index])
            _, group_ids = np.unique(group_codes, return_inverse=True)
            return errors.fit_correction(group_ids)

        mode_sets = [
            summed_modes
            for mode_count in range(1, min(order - 1, _MAX_SUMMED_MODE_COUNT) + 1)
            for summed_modes in combinations(range(order), mode_count)
        ]
        corrections = {
            sum(1 << mode for mode in summed_modes): correction
            for summed_modes, correction in zip(mode_sets, parallel_map(fit_mode_set, mode_sets), strict=True)
            if correction is not None
        }
        correlations = np.array([correction.correlation for correction in corrections.values()])
        return cls(
            mode_bitmasks=np.array(list(corrections), int),
            scale_factors=np.array([correction.scale_factor for correction in corrections.values()]),
            correlations=correlations + np.mean([fold.error_correlation for fold in folds]),
        )

    def apply(
        self,
        totals: Float[np.ndarray, "draw group"],
        cell_sds: CellValues,
        multi_index: Sequence[IndexArray],
        group_ids: IndexArray,
    ) -> Float[np.ndarray, "draw group"]:
        """Rescale the draws of every total about their mean, according to the modes that it sums over."""
        if len(self.mode_bitmasks) == 0 or len(group_ids) == 0:
            return totals
        bitmasks = _compute_mode_bitmasks(multi_index, group_ids, group_count=totals.shape[1])
        # A set of modes without a correction uses that of the nearest set in Hamming distance.
        nearest = np.bitwise_count(bitmasks[:, None] ^ self.mode_bitmasks).argmin(1)
        max_increase = _compute_max_variance_increase(cell_sds, totals.var(0), group_ids)
        factors = self.scale_factors[nearest] * np.sqrt(1 + self.correlations[nearest] * max_increase)
        means = totals.mean(0)
        return means + (totals - means) * np.where(bitmasks > 0, factors, 1)


def _compute_mode_bitmasks(
    multi_index: Sequence[IndexArray], group_ids: IndexArray, group_count: int
) -> Int[np.ndarray, " group"]:
    """Return for every group the bitmask of the modes along which the indices of its cells differ."""
    reference_cells = np.zeros(group_count, int)
    reference_cells[group_ids] = np.arange(len(group_ids))
    bitmasks = np.zeros(group_count, int)
    for mode, indices in enumerate(multi_index):
        differs_from_reference = indices != indices[reference_cells[group_ids]]
        bitmasks |= (np.bincount(group_ids, differs_from_reference, group_count) > 0) << mode
    return bitmasks
