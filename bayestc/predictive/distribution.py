"""The base class of the marginal predictive distributions of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Int
from scipy.special import ndtri

from bayestc.data.imputation_type import ImputationType
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.marginal import PredictiveMoments
from bayestc.linalg.cell_index import IndexArray
from bayestc.predictive.residual_quantiles import ResidualQuantileMap
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer
from bayestc.runtime.chunking import map_chunks

MIN_OBSERVED_COUNT = 30  # below this, no cell can be held out for validation


@dataclass(frozen=True)
class PredictiveDistribution(ABC):
    """One marginal distribution per cell. `bayestc.predictive.factory.create_distribution` creates it.

    The arrays are in standardized units. `location`, `signal_sd` and `noise_sd` come from the posterior, and
    calibration sets `predictive_scale` and `residual_map`. Methods take and return values in the data's unit,
    except that `signal_draws` is standardized.
    """

    likelihood: Likelihood
    transformer: TargetTransformer
    location: FloatArray
    signal_sd: FloatArray
    noise_sd: FloatArray
    predictive_scale: FloatArray
    residual_map: ResidualQuantileMap

    @property
    @abstractmethod
    def uncalibrated_scale(self) -> FloatArray:
        """The `predictive_scale` that the posterior implies."""

    @cached_property
    def predictive_location(self) -> FloatArray:
        """The origin of the residuals. It differs from `location` near a bound that has a mass."""
        if self.residual_map.max_bound_shift == 0:
            return self.location
        shift = self.residual_map.compute_bound_shift(*self.compute_bound_residuals())
        return self.location + self.predictive_scale * shift

    # Selecting cells

    def map_cell_arrays(self, function: Callable[..., FloatArray], *others: Self) -> Self:
        """Apply `function` to every per-cell array, together with the corresponding arrays of `others`."""
        return replace(
            self,
            location=function(self.location, *(other.location for other in others)),
            signal_sd=function(self.signal_sd, *(other.signal_sd for other in others)),
            noise_sd=function(self.noise_sd, *(other.noise_sd for other in others)),
            predictive_scale=function(self.predictive_scale, *(other.predictive_scale for other in others)),
        )

    def select_cells(self, storage_indices: IndexArray) -> Self:
        transformer = self.transformer.select_cells(storage_indices, self.location.shape)
        selection = self.map_cell_arrays(lambda array: array.ravel()[storage_indices])
        return replace(selection, transformer=transformer)

    def slice_rows(self, rows: slice) -> Self:
        """Select a range of the first axis."""
        selection = self.map_cell_arrays(lambda array: array[rows])
        return replace(selection, transformer=self.transformer.slice_rows(rows))

    def map_chunks(self, function: Callable[[Self], Sequence[FloatArray]]) -> Sequence[FloatArray]:
        """Evaluate the elementwise `function(self)` in chunks, which bounds the size of temporary arrays."""
        return map_chunks(lambda rows: function(self.slice_rows(rows)), self.location.shape)

    def apply_scale_floor(self, imputation_types: Int[np.ndarray, "..."], observed_count: int) -> Self:
        """Widen the distribution of the missing cells for which validation gives no evidence."""
        if observed_count < MIN_OBSERVED_COUNT:
            # Cover the range of the data, whose unit standard deviation is estimated from these few cells.
            data_sd = np.sqrt(1 + 6 / observed_count) * min(1, 10 / observed_count)
            floor = np.where(imputation_types == ImputationType.OBSERVED, 0, data_sd)
        else:
            floor = np.where(imputation_types == ImputationType.NO_DATA, self.uncalibrated_scale, 0)
        return replace(self, predictive_scale=np.maximum(self.predictive_scale, floor, dtype=np.float32))

    # The signal

    @abstractmethod
    def _compute_credible_sd(self) -> FloatArray:
        """Return the standard deviation of the signal that credible intervals use."""

    def _inverse_transform(self, standardized_values: FloatArray) -> FloatArray:
        return self.transformer.clip_to_bounds(self.transformer.inverse_transform(standardized_values))

    def compute_signal_quantile(self, probability: float) -> FloatArray:
        return self._inverse_transform(self.location + ndtri(probability) * self._compute_credible_sd())

    def inverse_transform_signal(self, signal_draws: FloatArray) -> FloatArray:
        """Convert posterior draws to the data's unit, rescaled to agree with the credible intervals."""
        deviations = (signal_draws - self.location) * self._compute_credible_sd() / self.signal_sd
        return self._inverse_transform(self.location + deviations)

    # Observations

    @abstractmethod
    def compute_moments(self) -> PredictiveMoments: ...

    @abstractmethod
    def compute_quantile(self, probability: float) -> FloatArray: ...

    @abstractmethod
    def sample_observations(self, signal_draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Add noise to posterior draws, so that every cell follows its calibrated distribution."""

    @abstractmethod
    def compute_cdf(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return P(Y < value) and P(Y <= value)."""

    @abstractmethod
    def compute_log_density(self, values: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_crps(self, values: FloatArray) -> FloatArray:
        """Return the continuous ranked probability score."""

    @abstractmethod
    def compute_outlier_scores(self, values: FloatArray) -> FloatArray:
        """Return the signed distance of every value from its prediction, in normal standard deviations."""

    def sample_pit(self, values: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the probability integral transform, randomized at point masses."""
        left_limit, cdf = self.compute_cdf(values)
        return left_limit + (cdf - left_limit) * rng.random(left_limit.shape)

    def compute_residuals(self, values: FloatArray) -> FloatArray:
        """Return the errors of the transformed values in units of `predictive_scale`."""
        return (self.transformer.transform(values) - self.predictive_location) / self.predictive_scale

    def compute_bound_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return the distances from `location` to the two bounds, in units of `predictive_scale`."""
        transformer = self.transformer
        # A transform has no image of a negative bound.
        is_transformed = transformer.transformed_mask & (transformer.transform_name != "none")
        is_unreachable = is_transformed & (transformer.lower < 0)
        lower = np.where(is_unreachable, -np.inf, transformer.transform(transformer.lower))
        upper = transformer.transform(transformer.upper)
        scale = self.predictive_scale
        return (lower - self.location) / scale, (upper - self.location) / scale

    def compute_censoring(self, values: FloatArray) -> Int[np.ndarray, "..."]:
        """Return -1 for a value censored at the lower bound, 1 at the upper bound, and 0 otherwise."""
        return (values >= self.transformer.upper).astype(int) - (values <= self.transformer.lower)
