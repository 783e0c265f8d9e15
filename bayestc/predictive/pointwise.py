"""Pointwise log likelihoods, and the bias correction of leave-one-out cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from bayestc.likelihoods.base import CellValues, Likelihood
from bayestc.likelihoods.registry import OUTLIER_LIKELIHOOD
from bayestc.linalg.cell_index import IndexArray
from bayestc.models.noise import Noise
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer
from bayestc.runtime.chunking import map_chunks

type CellDraws = Float[np.ndarray, "chain draw cell"]


@dataclass(frozen=True)
class PointwiseLikelihood:
    """The uncalibrated likelihood of a fit, per posterior draw and cell, in the data's unit."""

    noise: Noise  # with leading (chain, draw) axes
    transformer: TargetTransformer
    likelihood: Likelihood
    shape: tuple[int, ...]

    def compute_log_likelihood(
        self,
        signal: CellDraws,
        flat_indices: IndexArray,
        values: CellValues,
        outlier_mask: Bool[np.ndarray, " cell"],
    ) -> CellDraws:
        """Return the log density of `values`. Gross outliers get that of `OUTLIER_LIKELIHOOD`."""
        likelihood = self.likelihood
        transformer = self.transformer.select_cells(flat_indices, self.shape)
        link_offset = likelihood.get_link_offset(transformer)
        log_jacobian = likelihood.compute_log_jacobian(values, transformer)
        targets = likelihood.transform_observations(values, transformer)
        # A density cannot replace a probability mass.
        replaces_outliers = outlier_mask.any() and not likelihood.is_discrete

        log_likelihood = np.empty(signal.shape, np.float32)
        for draw_index, dispersion in self._iterate_dispersions(flat_indices):
            linear_predictor = link_offset + signal[draw_index]
            log_density = likelihood.compute_log_density(targets, linear_predictor, dispersion)
            if replaces_outliers:
                robust_density = OUTLIER_LIKELIHOOD.compute_log_density(targets, linear_predictor, dispersion)
                log_density = np.where(outlier_mask, robust_density, log_density)
            log_likelihood[draw_index] = log_jacobian + log_density
        return log_likelihood

    def sample_posterior_predictive(
        self, signal: CellDraws, flat_indices: IndexArray, seed: int
    ) -> CellDraws:
        """Sample one observation per posterior draw and cell."""
        rng = np.random.default_rng(seed)
        transformer = self.transformer.select_cells(flat_indices, self.shape)
        link_offset = self.likelihood.get_link_offset(transformer)
        replicates = np.empty(signal.shape)
        for draw_index, dispersion in self._iterate_dispersions(flat_indices):
            samples = self.likelihood.sample(rng, link_offset + signal[draw_index], dispersion)
            replicates[draw_index] = self.likelihood.inverse_transform_observations(samples, transformer)
        return replicates

    def _iterate_dispersions(self, flat_indices: IndexArray) -> Iterator[tuple[tuple[int, ...], FloatArray]]:
        """Yield every (chain, draw) index with the dispersion of the cells in that draw."""
        multi_index = np.unravel_index(flat_indices, self.shape)
        heteroscedastic_modes = [
            (np.asarray(multiplier), slice_indices)
            for multiplier, slice_indices in zip(self.noise.multipliers, multi_index, strict=True)
            if np.any(multiplier != 1)
        ]
        for draw_index in np.ndindex(self.noise.variance.shape):
            cell_multipliers = [
                multiplier[draw_index][slice_indices] for multiplier, slice_indices in heteroscedastic_modes
            ]
            yield draw_index, float(self.noise.variance[draw_index]) * np.prod(cell_multipliers, 0)


def estimate_loo_optimism(log_likelihood: CellDraws, validation_log_scores: CellValues) -> float:
    """Return the mean excess of leave-one-out scores over held-out scores, on the validation cells.

    `log_likelihood` comes from the final fit, which includes those cells. Importance sampling cannot remove
    a cell from fitted covariances, or from a chain that stays at one binary feature matrix. It also leaves
    out single cells, whereas the missing data may be whole series.
    """
    log_likelihood = log_likelihood.reshape(-1, len(validation_log_scores))
    draw_count = len(log_likelihood)

    def compute_loo_scores(cells: slice) -> list[CellValues]:
        # Truncated importance sampling. Ratios are scaled so that ratio * density = minimum density.
        chunk = log_likelihood[:, cells]
        min_log_likelihood = chunk.min(0)
        ratios = np.exp(min_log_likelihood - chunk)
        weights = np.minimum(ratios, ratios.sum(0) / np.sqrt(draw_count))
        truncation_factors = np.divide(weights, ratios, out=np.ones_like(ratios), where=weights < ratios)
        return [min_log_likelihood + np.log(truncation_factors.sum(0) / weights.sum(0))]

    (loo_scores,) = map_chunks(compute_loo_scores, validation_log_scores.shape, elements_per_cell=draw_count)
    return float(np.mean(loo_scores - validation_log_scores))
