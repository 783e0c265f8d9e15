"""The transformer of new slices, derived from the transformer of the training data."""

from dataclasses import replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float

from bayestc.linalg.cell_index import DenseIndex
from bayestc.predictive.new_slices.kriging import KrigingPrediction, krige_slices
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer, compute_transform_limits

_MIN_SCALE_CELL_COUNT = 3  # a group with fewer observed cells keeps the prior uncertainty of its scale
_MAX_LOG_SCALE_SD = 1
_VARIANCE_JITTER = 1e-12
_MIN_RELATIVE_VARIANCE = 1e-24  # of a group, over its squared mean; anything lower is rounding error
_LINK_OFFSET_TOLERANCE = 1e-9


class Rescaling(NamedTuple):
    """The transformer of new slices, and its uncertainty in scaling groups with almost no observed cell."""

    transformer: TargetTransformer
    center_sd: FloatArray  # in units of the group's scale
    log_scale_sd: FloatArray

    @classmethod
    def from_known_transformer(cls, transformer: TargetTransformer) -> Self:
        return cls(transformer, center_sd=np.zeros(1), log_scale_sd=np.zeros(1))


class Rescaler(Protocol):
    def compute_rescaling(self, values: FloatArray) -> Rescaling:
        """Fit the transformer to new slices, given in the data's unit with NaN at the missing cells."""


class LinkRescaler:
    """For a likelihood with a fixed link function: new slices have the link offset of the training slices."""

    def __init__(self, transformer: TargetTransformer, axis: int) -> None:
        if np.ptp(transformer.center, axis).max() > _LINK_OFFSET_TOLERANCE:
            raise ValueError(
                f"The `exposure` of the fit varies along mode {axis}, so it is unknown for new slices of "
                "that mode. Refit with the new slices and their exposure."
            )
        self._transformer = transformer.map_arrays(lambda array: array.take([0], axis))

    def compute_rescaling(self, values: FloatArray) -> Rescaling:
        return Rescaling.from_known_transformer(self._transformer)


class _ScalingPrior(NamedTuple):
    center: KrigingPrediction
    log_scale: KrigingPrediction


class StandardizingRescaler:
    """For standardized data: estimates a center and a scale for each scaling group that is new.

    The prior is kriged from the groups of the training data. `standardized_values` is the training tensor
    with its missing cells imputed.
    """

    def __init__(
        self,
        transformer: TargetTransformer,
        standardized_values: FloatArray,
        axis: int,
        covariates: Float[np.ndarray, "slice covariate"],
    ) -> None:
        self._training_transformer = transformer
        self._axis = axis
        self._series_means = standardized_values.mean(axis, keepdims=True)
        self._series_sds = standardized_values.std(axis, keepdims=True)
        self._prior: _ScalingPrior | None = None  # None if all slices along `axis` share their scaling
        center, scale = np.broadcast_arrays(transformer.center, transformer.scale)
        if center.shape[axis] > 1:
            self._prior = _ScalingPrior(
                center=krige_slices(center, axis, covariates),
                log_scale=krige_slices(np.log(scale), axis, covariates),
            )

    def compute_rescaling(self, values: FloatArray) -> Rescaling:
        transformer = self._fit_transform_limits(values)
        if self._prior is None:
            return Rescaling.from_known_transformer(transformer)
        return self._fit_scaling(values, transformer, self._prior)

    def _fit_transform_limits(self, values: FloatArray) -> TargetTransformer:
        """Pool the bounds of the training slices. If transform limits are per slice, fit new ones."""
        training_transformer = self._training_transformer
        transformer = replace(
            training_transformer,
            lower=training_transformer.lower.min(self._axis, keepdims=True),
            upper=training_transformer.upper.max(self._axis, keepdims=True),
            transformed_mask=training_transformer.transformed_mask.all(self._axis, keepdims=True),
        )
        if training_transformer.linear_threshold.shape[self._axis] == 1:
            return transformer
        offset, linear_threshold = compute_transform_limits(
            values,
            DenseIndex(values.shape),
            [self._axis],
            fallback_offset=np.median(training_transformer.offset),
            fallback_threshold=training_transformer.linear_threshold.max(),
        )
        return replace(transformer, offset=offset, linear_threshold=linear_threshold)

    def _fit_scaling(
        self, values: FloatArray, transformer: TargetTransformer, prior: _ScalingPrior
    ) -> Rescaling:
        """Match the moments of each group's observed cells to those of the same cells in training slices.

        Because the same cells are compared, observing only the peaks of a slice does not bias its center.
        """
        transformed_values = replace(transformer, center=np.zeros(1), scale=np.ones(1)).transform(values)
        observed_mask = ~np.isnan(values)
        pooled_modes = tuple(
            mode for mode, size in enumerate(prior.center.mean.shape) if size == 1 and mode != self._axis
        )
        observed_counts = observed_mask.sum(pooled_modes, keepdims=True)

        def average_observed(array: FloatArray) -> FloatArray:
            group_sums = np.where(observed_mask, array, 0).sum(pooled_modes, keepdims=True)
            return group_sums / np.maximum(observed_counts, 1)

        # The moments that the observed cells have in a standardized training slice.
        expected_mean = average_observed(self._series_means)
        between_variance = average_observed((self._series_means - expected_mean) ** 2)
        within_variance = average_observed(self._series_sds**2) + _VARIANCE_JITTER
        expected_variance = between_variance + within_variance * (1 - 1 / np.maximum(observed_counts, 2))

        sample_mean = average_observed(transformed_values)
        sample_variance = average_observed((transformed_values - sample_mean) ** 2)
        has_variance = sample_variance > _MIN_RELATIVE_VARIANCE * sample_mean**2
        sample_log_scale = np.log(np.where(has_variance, sample_variance, 1) / expected_variance) / 2
        within_fraction = within_variance / (between_variance + within_variance)
        sampling_variance = within_fraction / np.maximum(observed_counts - 1, 1)

        # A discrepancy beyond the sampling error widens the prior, because a new slice may have another unit.
        discrepancy = sample_log_scale - prior.log_scale.mean
        prior_variance = prior.log_scale.sd**2 + np.maximum(discrepancy**2 - sampling_variance, 0)
        shrinkage_weight = np.where(has_variance, prior_variance / (prior_variance + sampling_variance), 0)
        scale = np.exp(prior.log_scale.mean + shrinkage_weight * discrepancy)
        center = np.where(observed_counts > 0, sample_mean - scale * expected_mean, prior.center.mean)

        prior_log_scale_sd = np.minimum(prior.log_scale.sd, _MAX_LOG_SCALE_SD)
        return Rescaling(
            transformer=replace(transformer, center=center, scale=scale),
            center_sd=np.where(observed_counts > 0, 0, prior.center.sd / scale),
            log_scale_sd=np.where(observed_counts < _MIN_SCALE_CELL_COUNT, prior_log_scale_sd, 0),
        )
