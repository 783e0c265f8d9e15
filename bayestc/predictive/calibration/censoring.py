"""Calibration on validation values that lie on a bound, as a censored (Tobit) regression.

Each value is a latent residual that has been clipped at the bounds. The location of the latent residuals
follows from their scale, because the model has estimated the mean after clipping.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from bayestc.likelihoods.base import CellValues
from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.calibration.data import CalibrationData
from bayestc.predictive.calibration.scale_factors import BinnedResiduals, RegularizationStrength
from bayestc.predictive.residual_quantiles import ResidualQuantileMap

_STRENGTH = RegularizationStrength(feature_prior_count=30.0, slice_prior_count=np.inf)
_MIN_ITERATION_COUNT = 4
_MAX_ITERATION_COUNT = 30
_CONVERGENCE_TOLERANCE = 0.05
_CANDIDATE_BOUND_SHIFTS = (2.5, 2.0, 1.5, 1.0, 0.5, 0.0)
_LOG_LIKELIHOOD_MARGIN = 2.0  # of a likelihood-ratio test at 5%
_MIN_LOG_LIKELIHOOD = -9.0  # per cell, so that no outlier selects a parameter
_SCALE_STEPS = np.array([1.0, 0.85, 1.2, 1.5])
_MAX_LIKELIHOOD_CELL_COUNT = 10_000


class CensoredCells(NamedTuple):
    """The bounds of the validation cells, in the unit of their uncalibrated residuals."""

    censoring: IndexArray  # as from `PredictiveDistribution.compute_censoring`
    lower: CellValues
    upper: CellValues

    @classmethod
    def from_datasets(cls, datasets: Sequence[CalibrationData]) -> CensoredCells:
        censoring = [data.distribution.compute_censoring(data.y_validation) for data in datasets]
        lower, upper = np.concatenate([data.distribution.compute_bound_residuals() for data in datasets], 1)
        return cls(np.concatenate(censoring), lower, upper)

    def impute_residuals(self, observed: BinnedResiduals) -> BinnedResiduals:
        """Return latent residuals, which are sampled beyond the bound where censored, by stochastic EM."""
        if not self.censoring.any():
            return observed
        # EM converges at a rate of about the fraction of censored cells.
        rate = min(np.mean(self.censoring != 0), 0.99)
        iteration_count = np.log(_CONVERGENCE_TOLERANCE) / np.log(rate) * 2
        uniforms = np.random.default_rng(0).random(len(self.censoring))
        latent = observed
        for _ in range(int(np.clip(iteration_count, _MIN_ITERATION_COUNT, _MAX_ITERATION_COUNT))):
            scale_factors = latent.fit_scale_factors(_STRENGTH)
            scales = scale_factors.compute_scales(observed.bin_indices)
            residual_map = scale_factors.residual_map
            # A direct step on the likelihood, since EM alone can stall at a narrow scale with a heavy tail.
            log_likelihoods = [
                self._compute_log_likelihood(observed.residuals, residual_map, scales * step)
                for step in _SCALE_STEPS
            ]
            scales = scales * _SCALE_STEPS[np.argmax(log_likelihoods)]
            residual_map = self._select_bound_shift(observed.residuals, residual_map, scales)
            shifts = residual_map.compute_bound_shift(self.lower / scales, self.upper / scales)
            residuals = observed.residuals / scales - shifts
            tail_masses = ndtr(-self.censoring * residual_map.to_normal_score(residuals))
            tail_probabilities = np.maximum(tail_masses * uniforms, 1e-300)
            samples = residual_map.from_normal_score(-self.censoring * ndtri(tail_probabilities))
            latent = replace(
                observed,
                residuals=scales * np.where(self.censoring == 0, residuals, samples),
                max_bound_shift=residual_map.max_bound_shift,
            )
        return latent

    def _select_bound_shift(
        self, residuals: CellValues, residual_map: ResidualQuantileMap, scales: CellValues
    ) -> ResidualQuantileMap:
        """Take the largest `max_bound_shift`, and so the least bias, that the cells do not reject."""
        candidates = [residual_map._replace(max_bound_shift=limit) for limit in _CANDIDATE_BOUND_SHIFTS]
        log_likelihoods = np.array(
            [self._compute_log_likelihood(residuals, candidate, scales) for candidate in candidates]
        )
        return candidates[np.argmax(log_likelihoods >= log_likelihoods.max() - _LOG_LIKELIHOOD_MARGIN)]

    def _compute_log_likelihood(
        self, residuals: CellValues, residual_map: ResidualQuantileMap, scales: CellValues
    ) -> float:
        """Return the censored log likelihood of the observed `residuals`, or of an evenly spaced subset."""
        subset = slice(None, None, 1 + len(scales) // _MAX_LIKELIHOOD_CELL_COUNT)
        scales, censoring = scales[subset], self.censoring[subset]
        shifts = residual_map.compute_bound_shift(self.lower[subset] / scales, self.upper[subset] / scales)
        residuals = residuals[subset] / scales - shifts
        log_densities = np.maximum(residual_map.compute_log_density(residuals), _MIN_LOG_LIKELIHOOD)
        log_masses = log_ndtr(-censoring * residual_map.to_normal_score(residuals))
        log_masses = np.maximum(log_masses, _MIN_LOG_LIKELIHOOD)
        return float(np.where(censoring == 0, log_densities - np.log(scales), log_masses).sum())
