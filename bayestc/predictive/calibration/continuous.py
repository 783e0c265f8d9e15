"""Calibrate the scale and the shape of a continuous predictive distribution.

The scale is multiplied by one factor per feature of a cell: its prediction, its uncalibrated scale, the
residuals in its neighborhood, and its slices. Each feature sorts the cells into bins, and cross-validation
selects how strongly the factor of a bin is shrunk toward 1.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues
from bayestc.linalg.cell_index import CellIndex, IndexArray
from bayestc.linalg.tensor import reshape_for_broadcast, slice_rows
from bayestc.predictive.calibration.censoring import CensoredCells
from bayestc.predictive.calibration.data import CalibrationData, Fold, assign_folds
from bayestc.predictive.calibration.features import (
    assign_bins,
    compute_marginal_features,
    compute_neighborhood_features,
)
from bayestc.predictive.calibration.mean_matching import match_validation_mean
from bayestc.predictive.calibration.scale_factors import BinnedResiduals, RegularizationStrength, ScaleFactors
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.preprocessing.transforms import FloatArray
from bayestc.runtime.chunking import map_chunks
from bayestc.runtime.parallel import parallel_map

logger = logging.getLogger(__name__)

_MIN_BIN_COUNT = 3
_MAX_BIN_COUNT = 16
_MAX_MATCHED_CELL_COUNT = 30_000
_CANDIDATE_STRENGTHS = (
    RegularizationStrength(feature_prior_count=np.inf, slice_prior_count=np.inf),
    RegularizationStrength(feature_prior_count=300.0, slice_prior_count=np.inf),
    RegularizationStrength(feature_prior_count=30.0, slice_prior_count=np.inf),
    RegularizationStrength(feature_prior_count=100.0, slice_prior_count=500.0),
    RegularizationStrength(feature_prior_count=30.0, slice_prior_count=40.0),
)
# Added to the loss per kind of factor that is fitted. By chance alone, a kind lowers the loss by about 1.
_COMPLEXITY_PENALTY = 2


@dataclass(frozen=True)
class ContinuousCalibration:
    bin_edges: list[Float[np.ndarray, " edge"]]  # per continuous feature
    scale_factors: ScaleFactors

    def apply(
        self,
        distribution: PredictiveDistribution,
        index: CellIndex,
        observations: Observations | None = None,
        fitted_values: CellValues | None = None,
    ) -> PredictiveDistribution:
        """Calibrate the cells of `index`. The neighborhood features require the last two arguments."""
        scale = distribution.predictive_scale * np.float32(self.scale_factors.global_factor)
        if any(np.ptp(factors) > 0 for factors in self.scale_factors.bin_factors):
            neighborhood_features = []
            if observations is not None and fitted_values is not None:
                neighborhood_features = compute_neighborhood_features(
                    distribution, observations, fitted_values
                )
            scale = self._apply_feature_factors(scale, distribution, neighborhood_features)
            for axis, factors in enumerate(self.scale_factors.bin_factors[len(self.bin_edges) :]):
                slice_factors = reshape_for_broadcast(factors.astype(np.float32), axis, len(index.shape))
                scale *= index.broadcast_to_cells(slice_factors)
        return replace(distribution, predictive_scale=scale, residual_map=self.scale_factors.residual_map)

    def _apply_feature_factors(
        self, scale: FloatArray, distribution: PredictiveDistribution, neighborhood_features: list[FloatArray]
    ) -> FloatArray:
        def rescale_rows(rows: slice) -> list[FloatArray]:
            features = compute_marginal_features(distribution.slice_rows(rows))
            features += [slice_rows(feature, rows) for feature in neighborhood_features]
            row_scale = scale[rows]
            # `bin_factors` continues with the factors of the slices.
            for feature, edges, factors in zip(
                features, self.bin_edges, self.scale_factors.bin_factors, strict=False
            ):
                row_scale = row_scale * factors.astype(np.float32).take(assign_bins(edges, feature))
            return [row_scale]

        (rescaled,) = map_chunks(rescale_rows, scale.shape)
        return rescaled


class _CrossValidationSplit(NamedTuple):
    training: BinnedResiduals
    test: BinnedResiduals


class _CrossValidationResult(NamedTuple):
    loss: float
    strength: RegularizationStrength
    fold_factors: list[ScaleFactors]  # per split, fitted to its training cells


class _ValidationCells:
    """The validation cells of all data sets, indexed in the order of `residuals`."""

    def __init__(self, datasets: Sequence[CalibrationData], residuals: BinnedResiduals) -> None:
        self._datasets = datasets
        self._residuals = residuals
        cell_counts = [len(data.y_validation) for data in datasets]
        self._dataset_ids = np.repeat(np.arange(len(datasets)), cell_counts)
        self._local_indices = np.concatenate([np.arange(cell_count) for cell_count in cell_counts])

    def predict_cells(
        self, scale_factors: ScaleFactors, cell_indices: IndexArray
    ) -> list[tuple[PredictiveDistribution, CellValues]]:
        """Return the calibrated distribution and the values of the cells, by data set."""
        predictions = []
        for dataset_id in np.unique(self._dataset_ids[cell_indices]):
            data = self._datasets[dataset_id]
            indices = cell_indices[self._dataset_ids[cell_indices] == dataset_id]
            uncalibrated = data.distribution.select_cells(self._local_indices[indices])
            scales = scale_factors.compute_scales([bins[indices] for bins in self._residuals.bin_indices])
            calibrated = replace(
                uncalibrated,
                predictive_scale=uncalibrated.predictive_scale * scales,
                residual_map=scale_factors.residual_map,
            )
            predictions.append((calibrated, data.y_validation[self._local_indices[indices]]))
        return predictions

    def match_mean(self, scale_factors: ScaleFactors, cell_indices: IndexArray) -> tuple[ScaleFactors, float]:
        """Apply `match_validation_mean` on the cells. Return the factors and the error correlation."""
        cell_indices = cell_indices[:: 1 + len(cell_indices) // _MAX_MATCHED_CELL_COUNT]
        group_codes = self._residuals.group_ids * len(self._datasets) + self._dataset_ids
        group_count = len(np.unique(group_codes[cell_indices]))
        match = match_validation_mean(self.predict_cells(scale_factors, cell_indices), group_count)
        return replace(scale_factors, residual_map=match.residual_map), match.error_correlation


def fit_continuous_calibration(
    datasets: Sequence[CalibrationData],
) -> tuple[ContinuousCalibration, list[Fold]]:
    """Implement `fit_calibration` for a continuous likelihood."""
    bin_edges, residuals = _bin_residuals(datasets)
    residuals = CensoredCells.from_datasets(datasets).impute_residuals(residuals)

    fold_ids = assign_folds(residuals.group_ids)
    splits = [
        _CrossValidationSplit(
            training=residuals.select_cells(fold_ids != fold_id),
            test=residuals.select_cells(fold_ids == fold_id),
        )
        for fold_id in np.unique(fold_ids)
    ]
    results = parallel_map(lambda strength: _cross_validate(strength, splits), _CANDIDATE_STRENGTHS)
    best = min(results, key=lambda result: result.loss)
    logger.info("Using %s for the calibration, on %d cells", best.strength, len(fold_ids))

    cells = _ValidationCells(datasets, residuals)
    folds = []
    for fold_id, fold_factors in zip(np.unique(fold_ids), best.fold_factors, strict=True):
        test_indices = np.flatnonzero(fold_ids[: len(datasets[0].y_validation)] == fold_id)
        if len(test_indices) > 0:
            scale_factors, correlation = cells.match_mean(fold_factors, np.flatnonzero(fold_ids != fold_id))
            ((distribution, _),) = cells.predict_cells(scale_factors, test_indices)
            folds.append(Fold(test_indices, distribution, correlation))
    scale_factors, _ = cells.match_mean(residuals.fit_scale_factors(best.strength), np.arange(len(fold_ids)))
    return ContinuousCalibration(bin_edges, scale_factors), folds


def _bin_residuals(
    datasets: Sequence[CalibrationData],
) -> tuple[list[Float[np.ndarray, " edge"]], BinnedResiduals]:
    """Concatenate the data sets, and cut every continuous feature at equally spaced quantiles."""
    residuals = np.concatenate([data.distribution.compute_residuals(data.y_validation) for data in datasets])
    features = np.concatenate([data.continuous_features for data in datasets], axis=-1)
    multi_index = np.concatenate([data.multi_index for data in datasets], axis=-1)

    bin_count = int(np.clip(len(residuals) ** 0.5 / 6, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    bin_edges = [np.quantile(feature, np.arange(1, bin_count) / bin_count) for feature in features]
    feature_bins = [
        assign_bins(edges, feature).astype(np.intp)
        for edges, feature in zip(bin_edges, features, strict=True)
    ]
    return bin_edges, BinnedResiduals(
        residuals=residuals,
        group_ids=np.unique(np.concatenate([data.group_ids for data in datasets]), return_inverse=True)[1],
        bin_indices=[*feature_bins, *multi_index],
        bin_counts=[bin_count] * len(features) + list(datasets[0].tensor_shape),
        continuous_feature_count=len(features),
    )


def _cross_validate(
    strength: RegularizationStrength, splits: Sequence[_CrossValidationSplit]
) -> _CrossValidationResult:
    """Return the penalized out-of-fold loss of `strength`."""
    loss = 0.0
    fold_factors = [split.training.fit_scale_factors(strength) for split in splits]
    for (_, test), scale_factors in zip(splits, fold_factors, strict=True):
        scales = scale_factors.compute_scales(test.bin_indices)
        # The negative log density of Student's t with 4 degrees of freedom, so that no single cell dominates.
        loss += np.sum(np.log(scales) + 2.5 * np.log1p((test.residuals / scales) ** 2 / 2.5))
    loss += _COMPLEXITY_PENALTY * np.isfinite(strength).sum()
    return _CrossValidationResult(loss, strength, fold_factors)
