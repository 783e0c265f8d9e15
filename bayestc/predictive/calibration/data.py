"""The validation cells on which a calibration is fitted, and their cross-validation folds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bayestc.data.observations import Observations
from bayestc.data.splits import ValidationSplit
from bayestc.likelihoods.base import CellValues
from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.calibration.features import compute_marginal_features, compute_neighborhood_features
from bayestc.predictive.distribution import PredictiveDistribution

_FOLD_COUNT = 5


@dataclass(frozen=True)
class CalibrationData:
    """The validation cells of one split, as predicted by the fit that excludes them."""

    distribution: PredictiveDistribution
    y_validation: CellValues
    group_ids: IndexArray
    continuous_features: Float[np.ndarray, "feature cell"]
    multi_index: Int[np.ndarray, "mode cell"]
    tensor_shape: tuple[int, ...]

    @classmethod
    def from_split(
        cls,
        distribution: PredictiveDistribution,
        observations: Observations,
        fitted_values: CellValues,
        split: ValidationSplit,
    ) -> CalibrationData:
        """Select the cells of `split` from the uncalibrated `distribution` of all cells.

        `fitted_values` lies over `observations.observed_index`, with NaN at the cells that were not fitted.
        """
        multi_index = observations.index.to_multi_index(split.storage_indices)
        validation_distribution = distribution.select_cells(split.storage_indices)
        features = []
        if not distribution.likelihood.is_discrete:  # `DiscreteCalibration` uses no features
            features += compute_marginal_features(validation_distribution)
            features += [
                np.broadcast_to(feature, distribution.location.shape)[multi_index]
                for feature in compute_neighborhood_features(distribution, observations, fitted_values)
            ]
        return cls(
            distribution=validation_distribution,
            y_validation=observations.values.ravel()[split.storage_indices],
            group_ids=split.group_ids,
            continuous_features=np.array(features),
            multi_index=np.array(multi_index),
            tensor_shape=observations.shape,
        )


class Fold(NamedTuple):
    """Some validation cells, with their distribution as calibrated on the cells of the other folds."""

    cell_indices: IndexArray  # into the validation cells
    distribution: PredictiveDistribution
    error_correlation: float = 0.0  # between any two cells, due to the sampling error of the calibration


def assign_folds(group_ids: IndexArray) -> IndexArray:
    """Return the fold of every cell. A group stays in one fold, unless it is the only group."""
    _, group_indices = np.unique(group_ids, return_inverse=True)
    if group_indices.max() == 0:
        group_indices = np.arange(len(group_ids))
    return group_indices % _FOLD_COUNT
