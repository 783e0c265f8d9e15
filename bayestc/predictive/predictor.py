"""Convert the posterior moments of the signal to calibrated predictive distributions."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import CellValues, Likelihood
from bayestc.linalg.cell_index import CellIndex
from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.models.noise import Noise
from bayestc.predictive.calibration.fitting import Calibration
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.factory import create_distribution
from bayestc.preprocessing.transforms import TargetTransformer


@dataclass(frozen=True)
class Predictor:
    """The parts of a fit, other than the signal, that determine the distribution of an observation."""

    noise: Noise  # with leading (chain, draw) axes
    transformer: TargetTransformer
    likelihood: Likelihood
    calibration: Calibration | None = None

    def predict_from_moments(
        self,
        mean: Float[np.ndarray, "*cells"],
        sd: Float[np.ndarray, "*cells"],
        index: CellIndex,
        observations: Observations | None = None,
        fitted_values: CellValues | None = None,
    ) -> PredictiveDistribution:
        """Return the distribution of the cells of `index`, given the moments of their standardized signal.

        The calibration of a dense fit also requires `observations`, and `fitted_values` over
        `observations.observed_index` with NaN at the cells that were not fitted.
        """
        distribution = create_distribution(
            self.likelihood,
            self.transformer.broadcast_to_cells(index),
            location=mean,
            signal_sd=sd,
            noise_sd=self._compute_noise_sd(index, mean.shape),
        )
        if self.calibration is None:
            return distribution
        return self.calibration.apply(distribution, index, observations, fitted_values)

    def _compute_noise_sd(self, index: CellIndex, shape: tuple[int, ...]) -> Float[np.ndarray, "*cells"]:
        variance = np.full(shape, self.noise.variance.mean(), np.float32)
        for axis, multiplier in enumerate(self.noise.multipliers):
            if np.any(multiplier != 1):
                # The multiplier of an empty slice is too heavy-tailed for the arithmetic mean over draws.
                geometric_mean = np.exp(np.log(multiplier).mean((0, 1)))
                slice_multipliers = reshape_for_broadcast(geometric_mean, axis, len(index.shape))
                variance *= index.broadcast_to_cells(slice_multipliers)
        return np.sqrt(variance)
