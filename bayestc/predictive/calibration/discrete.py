"""Calibrate a discrete predictive distribution by maximizing the log score of the validation cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues, DiscreteLikelihood
from bayestc.likelihoods.marginal import CalibrationParameters
from bayestc.linalg.cell_index import CellIndex
from bayestc.predictive.calibration.data import CalibrationData, Fold, assign_folds
from bayestc.predictive.distribution import PredictiveDistribution

_MAX_FITTED_CELL_COUNT = 10_000  # per split; suffices for five parameters
_MAX_PRIOR_SCORE = 5  # in prior standard deviations
_SLOPE_LOCATION_RANGE = (-5, 3)  # outside it, the factors are constant in the location


@dataclass(frozen=True)
class DiscreteCalibration:
    parameters: Float[np.ndarray, " 5"]  # in the order of `CalibrationParameters`

    @classmethod
    def fit(cls, predictions: Sequence[tuple[PredictiveDistribution, CellValues]]) -> DiscreteCalibration:
        """Return the posterior mode, given pairs of an uncalibrated distribution and its observed values."""
        from scipy.optimize import minimize  # slow to import

        subsamples = []
        for distribution, values in predictions:
            cell_indices = np.arange(0, len(values), 1 + len(values) // _MAX_FITTED_CELL_COUNT)
            subsamples.append((distribution.select_cells(cell_indices), values[cell_indices]))
        likelihood = distribution.likelihood
        assert isinstance(likelihood, DiscreteLikelihood)
        prior_sds = np.array(likelihood.marginal_class.calibration_prior_sds)

        def compute_negative_log_posterior(prior_scores: Float[np.ndarray, " 5"]) -> float:
            calibration = cls(prior_sds * prior_scores)
            log_score = sum(
                calibration.apply(distribution).compute_log_density(values).sum()
                for distribution, values in subsamples
            )
            return prior_scores @ prior_scores / 2 - log_score

        result = minimize(
            compute_negative_log_posterior,
            np.zeros(len(prior_sds)),
            method="L-BFGS-B",
            bounds=[(-_MAX_PRIOR_SCORE, _MAX_PRIOR_SCORE)] * len(prior_sds),
            options={"eps": 1e-3, "ftol": 1e-6},
        )
        return cls(prior_sds * result.x)

    def apply(
        self,
        distribution: PredictiveDistribution,
        index: CellIndex | None = None,
        observations: Observations | None = None,
        fitted_values: CellValues | None = None,
    ) -> PredictiveDistribution:
        """Rescale `distribution`. The other arguments are for compatibility with `ContinuousCalibration`."""
        parameters = CalibrationParameters(*self.parameters.astype(np.float32))
        location = np.clip(distribution.location, *_SLOPE_LOCATION_RANGE)
        log_scale_factor = parameters.log_predictive_scale + parameters.predictive_scale_slope * location
        log_noise_factor = parameters.log_noise_sd + parameters.noise_sd_slope * location
        link_scale = distribution.transformer.scale * np.exp(parameters.log_link_scale)
        return replace(
            distribution,
            transformer=replace(distribution.transformer, scale=link_scale),
            predictive_scale=distribution.predictive_scale * np.exp(log_scale_factor),
            noise_sd=distribution.noise_sd * np.exp(log_noise_factor),
        )


def fit_discrete_calibration(datasets: Sequence[CalibrationData]) -> tuple[DiscreteCalibration, list[Fold]]:
    """Implement `fit_calibration` for a discrete likelihood."""
    fold_ids = assign_folds(np.concatenate([dataset.group_ids for dataset in datasets]))
    dataset_ends = np.cumsum([len(dataset.y_validation) for dataset in datasets])
    fold_ids_by_dataset = np.split(fold_ids, dataset_ends[:-1])

    folds = []
    for fold_id in np.unique(fold_ids_by_dataset[0]):
        predictions = []
        for dataset, dataset_fold_ids in zip(datasets, fold_ids_by_dataset, strict=True):
            training_indices = np.flatnonzero(dataset_fold_ids != fold_id)
            training_distribution = dataset.distribution.select_cells(training_indices)
            predictions.append((training_distribution, dataset.y_validation[training_indices]))
        test_indices = np.flatnonzero(fold_ids_by_dataset[0] == fold_id)
        test_distribution = datasets[0].distribution.select_cells(test_indices)
        folds.append(Fold(test_indices, DiscreteCalibration.fit(predictions).apply(test_distribution)))

    calibration = DiscreteCalibration.fit([(data.distribution, data.y_validation) for data in datasets])
    return calibration, folds
