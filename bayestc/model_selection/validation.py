"""The validation cells, the training data that remains, and the loss on which every choice is based."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from bayestc.data.observations import Observations
from bayestc.data.splits import FAR_DISTANCE_CLASS, ValidationSplit
from bayestc.data.training import TrainingData
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD
from bayestc.linalg.cell_index import COOIndex
from bayestc.model_selection.candidates import Candidate
from bayestc.model_selection.loss import SliceStatistics, StratifiedLoss
from bayestc.predictive.distribution import MIN_OBSERVED_COUNT
from bayestc.preprocessing.outliers import detect_gross_outliers
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.search_space import PreprocessingConfig
from bayestc.preprocessing.transforms import TargetTransformer

_CROP_CELL_COUNT = 250_000
_CROP_OBSERVED_COUNT = 40_000
_MIN_CROP_REDUCTION = 3  # a tensor is cropped only if it is this many times larger than the block
_CROP_STEP = 0.9


@dataclass(frozen=True)
class ValidationSet:
    """The observations with some cells held out. The split is empty if nothing is validated."""

    observations: Observations
    profile: DataProfile
    split: ValidationSplit

    @classmethod
    def from_observations(
        cls, observations: Observations, profile: DataProfile, fraction: float, repeat: int = 0
    ) -> ValidationSet:
        """Hold out `fraction` of the observed cells. Each value of `repeat` gives another split."""
        if fraction == 0 or observations.observed_mask.sum() < MIN_OBSERVED_COUNT:
            return cls(observations, profile, ValidationSplit.create_empty())
        split = observations.split_validation(fraction, repeat)
        inlier_mask = ~profile.outlier_mask.ravel()[split.storage_indices]
        return cls(observations, profile, split.select_cells(inlier_mask))

    def crop_center(self, fraction: float) -> ValidationSet | None:
        """Split a central block of a large tensor, on which a search is faster. None if it is not worthwhile.

        The block keeps every slice of the mixed-scale mode.
        """
        shape = self.observations.shape
        target_size = max(_CROP_CELL_COUNT, _CROP_OBSERVED_COUNT / self.observations.observed_mask.mean())
        if self.observations.values.size < _MIN_CROP_REDUCTION * target_size:
            return None
        block_shape = np.array(shape)
        is_croppable = np.arange(len(shape)) != self.profile.mixed_scale_mode
        while block_shape.prod() > target_size and (block_shape * is_croppable).max() > 1:
            block_shape[np.argmax(block_shape * is_croppable)] *= _CROP_STEP
        block = tuple(
            slice((size - block_size) // 2, (size + block_size) // 2)
            for size, block_size in zip(shape, block_shape, strict=True)
        )
        cropped = self.observations.crop_block(block)
        if cropped is None or cropped.observed_mask.sum() < _CROP_OBSERVED_COUNT / 2:
            return None
        profile = replace(self.profile, outlier_mask=self.profile.outlier_mask[block])
        return self.from_observations(cropped, profile, fraction)

    def revise_outliers(self, preprocessing: PreprocessingConfig) -> ValidationSet:
        """Return the same split, with the gross outliers that apply under `preprocessing`.

        If all slices share one unit, a value that is far out only in its low-variance slice is ordinary data.
        """
        outlier_mask = self.profile.outlier_mask
        if self.profile.mixed_scale_mode is None or not preprocessing.is_uniform or not outlier_mask.any():
            return self
        outlier_mask = outlier_mask & detect_gross_outliers(self.observations, mixed_scale_mode=None)
        return replace(self, profile=replace(self.profile, outlier_mask=outlier_mask))

    @property
    def cell_count(self) -> int:
        return len(self.split.storage_indices)

    @cached_property
    def group_count(self) -> int:
        """The number of groups of cells that were held out together, and so of independent errors."""
        return len(np.unique(self.split.group_ids))

    @property
    def has_whole_fibres(self) -> bool:
        """Whether most validation cells are far from every training cell."""
        return np.median(self.split.distance_class) == FAR_DISTANCE_CLASS

    @cached_property
    def y_validation(self) -> Float[np.ndarray, " validation"]:
        return self.observations.values.ravel()[self.split.storage_indices]

    @cached_property
    def multi_index(self) -> tuple[Int[np.ndarray, " validation"], ...]:
        return self.observations.index.to_multi_index(self.split.storage_indices)

    @property
    def flat_indices(self) -> Int[np.ndarray, " validation"]:
        return self.observations.index.to_flat_indices(self.split.storage_indices)

    def get_fitted_values(self, include_validation: bool) -> Float[np.ndarray, " cell"]:
        """Return the values at `observations.observed_index`, with NaN at the cells that are not fitted."""
        omitted_mask = self.profile.outlier_mask.copy()
        if not include_validation:
            omitted_mask.flat[self.split.storage_indices] = True
        gather_observed = self.observations.gather_observed
        return np.where(gather_observed(omitted_mask), np.nan, gather_observed(self.observations.values))

    def build_training_data(
        self, candidate: Candidate, include_validation: bool
    ) -> tuple[TrainingData, TargetTransformer]:
        """Standardize the values with the preprocessing of `candidate`."""
        likelihood, preprocessing = candidate.likelihood, candidate.preprocessing
        get_fitted_values = self.revise_outliers(preprocessing).get_fitted_values
        values = get_fitted_values(include_validation)
        # One global center and scale leak nothing. Fitting them to all cells lets a chain continue unchanged
        # when the validation cells are restored.
        uses_own_values = include_validation or preprocessing.scaling_groups
        scaling_values = values if uses_own_values else get_fitted_values(include_validation=True)
        transformer = likelihood.fit_transformer(
            scaling_values, preprocessing, self.observations, self.profile
        )
        is_linear = preprocessing.transform == "none" and not preprocessing.scaling_groups
        if (
            candidate.term.preserves_zero
            and is_linear
            and np.nanmin(scaling_values) <= 0 <= np.nanmax(scaling_values)
        ):
            transformer = replace(transformer, center=np.zeros_like(transformer.center))
        data = likelihood.build_training_data(
            self.observations, values, transformer, preprocessing.noise_modes, self.profile.mixed_scale_mode
        )
        return data, transformer

    def compute_loss(
        self, predictions: Float[np.ndarray, " validation"], likelihood: Likelihood = DEFAULT_LIKELIHOOD
    ) -> float:
        """Return the logarithm of a typical error of `predictions`, which are in the data's unit."""
        errors = np.abs(predictions - self.y_validation)
        return likelihood.compute_validation_loss(errors, self.compute_trimmed_log_error)

    def compute_trimmed_log_error(
        self,
        errors: Float[np.ndarray, " validation"],
        trim_quantile: float = DEFAULT_LIKELIHOOD.trim_quantile,
    ) -> float:
        """Return the logarithm of a typical error, after capping `errors` at the quantile `trim_quantile`."""
        return self._loss.compute_log_error(errors, trim_quantile)

    @cached_property
    def _loss(self) -> StratifiedLoss:
        y_train = self.get_fitted_values(include_validation=False)
        mode = self.profile.mixed_scale_mode
        if mode is None:
            slice_ids = np.zeros(self.cell_count, int)
            statistics = [SliceStatistics.from_values(y_train, self.y_validation)]
        else:
            slice_indices, slice_ids = np.unique(self.multi_index[mode], return_inverse=True)
            training_keys = self.observations.observed_index.iterate_slices(mode, slice_indices)
            validation_index = COOIndex(self.observations.shape, self.multi_index)
            validation_keys = validation_index.iterate_slices(mode, slice_indices)
            statistics = [
                SliceStatistics.from_values(y_train[training_key], self.y_validation[validation_key])
                for training_key, validation_key in zip(training_keys, validation_keys, strict=True)
            ]
        return StratifiedLoss.from_slices(slice_ids, self.split.distance_class, self.y_validation, statistics)
