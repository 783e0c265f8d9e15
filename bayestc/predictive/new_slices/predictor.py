"""The predictive distribution and the joint draws of new slices, given their observed cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from bayestc.data.observations import Observations
from bayestc.inference.streams import Stream
from bayestc.models.new_slices import NewSlicePosterior
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.new_slices.calibration import estimate_scale_factors
from bayestc.predictive.new_slices.irls import fit_gaussian_approximation
from bayestc.predictive.new_slices.rescaling import LinkRescaler, Rescaler, Rescaling, StandardizingRescaler
from bayestc.preprocessing.outliers import detect_new_slice_outliers
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer
from bayestc.runtime.devices import use_full_precision
from bayestc.runtime.random import make_key

_MIN_SIGNAL_SD = 1e-7
_SD_JITTER = 1e-12


class NewSlicePrediction(NamedTuple):
    distribution: PredictiveDistribution
    signal_draws: Float[np.ndarray, "draw *shape"]  # standardized
    outlier_mask: Bool[np.ndarray, "*shape"]


class NewSlicePredictor:
    """Holds everything that is independent of the values of the new slices, so that it can be reused.

    Parameters
    ----------
    posterior
        The model of the new slices.
    axis
        The mode along which they extend the tensor.
    distribution, observations, outlier_mask
        The predictive distribution, the dense data and the gross outliers of the fit.
    seed
        The seed of the fit.
    has_explicit_bounds
        Whether the user set `bounds`. Otherwise the lower bound was inferred from the training data.
    calibrate
        Whether `predict_calibrated` corrects the predictive scale on the new cells.
    """

    def __init__(
        self,
        posterior: NewSlicePosterior,
        axis: int,
        distribution: PredictiveDistribution,
        observations: Observations,
        outlier_mask: Bool[np.ndarray, "*shape"],
        *,
        seed: int,
        has_explicit_bounds: bool,
        calibrate: bool,
    ) -> None:
        self._posterior = posterior
        self._axis = axis
        self._training_distribution = distribution
        self._likelihood = distribution.likelihood
        self._seed = seed
        self._has_explicit_bounds = has_explicit_bounds
        self._calibrate = calibrate

        # Each series along `axis` is summarized by its geometric mean over the training slices.
        calibration_factors = distribution.predictive_scale / distribution.uncalibrated_scale
        self._calibration_factor = _compute_geometric_mean(calibration_factors, axis)
        self._noise_sd = _compute_geometric_mean(distribution.noise_sd, axis)
        self._training_signal_sd = _compute_geometric_mean(distribution.signal_sd, axis)
        self._has_training_data = observations.observed_mask.any(axis, keepdims=True)
        self._reference_magnitude = max(float(np.abs(distribution.location).max()), 1)

        self._rescaler: Rescaler
        transformer = distribution.transformer
        if self._likelihood.supports_preprocessing:
            inlier_mask = observations.observed_mask & ~outlier_mask
            imputed_values = np.where(
                inlier_mask, transformer.transform(observations.values), distribution.location
            )
            self._rescaler = StandardizingRescaler(transformer, imputed_values, axis, posterior.covariates)
        else:
            self._rescaler = LinkRescaler(transformer, axis)

    @use_full_precision()
    def predict_calibrated(self, values: Float[np.ndarray, "*shape"]) -> NewSlicePrediction:
        """Run `predict_slices`, then correct each slice's predictive scale on a split of its own cells."""
        prediction = self.predict_slices(values)
        if not (self._calibrate and self._likelihood.supports_preprocessing):
            return prediction
        scale_factors = estimate_scale_factors(
            np.where(prediction.outlier_mask, np.nan, values),
            self._axis,
            lambda training_values: self.predict_slices(training_values).distribution,
        )
        distribution = prediction.distribution
        predictive_scale = (distribution.predictive_scale * scale_factors).astype(np.float32)
        return prediction._replace(distribution=replace(distribution, predictive_scale=predictive_scale))

    def predict_slices(self, values: Float[np.ndarray, "*shape"]) -> NewSlicePrediction:
        """Predict with the calibration of the fit alone. `values` is NaN at the missing cells."""
        likelihood = self._likelihood
        rescaling = self._rescaler.compute_rescaling(values)
        transformer = self._relax_inferred_lower_bound(rescaling.transformer, values)
        standardized_values = likelihood.transform_observations(
            transformer.clip_to_bounds(values), transformer
        )
        if likelihood.supports_preprocessing:
            outlier_mask = detect_new_slice_outliers(
                standardized_values, self._axis, self._reference_magnitude
            )
        else:
            outlier_mask = np.zeros(values.shape, bool)

        key = make_key(self._seed, Stream.NEW_SLICES)
        approximation = fit_gaussian_approximation(
            key,
            self._posterior,
            likelihood,
            np.where(outlier_mask, np.nan, standardized_values),
            link_offset=likelihood.get_link_offset(transformer),
            dispersion=self._noise_sd**2,
        )
        signal_draws = self._posterior.sample_signal(key, approximation.values, approximation.precision)
        signal_draws = self._add_scaling_uncertainty(signal_draws, rescaling)
        if not np.isfinite(signal_draws).all():
            raise FloatingPointError(
                "A draw of the new slices is not finite. Check that they have the unit of the training data, "
                "or refit with them."
            )

        location = approximation.signal
        sample_sd = np.sqrt(np.mean((signal_draws - location) ** 2, 0, float)) + _SD_JITTER
        signal_sd = np.maximum(sample_sd, self._compute_min_signal_sd(values)).astype(np.float32)
        signal_draws = (location + (signal_draws - location) * (signal_sd / sample_sd)).astype(np.float32)
        distribution = self._build_distribution(transformer, location, signal_sd)
        return NewSlicePrediction(distribution, signal_draws, outlier_mask)

    def _relax_inferred_lower_bound(
        self, transformer: TargetTransformer, values: FloatArray
    ) -> TargetTransformer:
        """Remove the lower bound if `values` violates it and neither the user nor a transform requires it."""
        is_required = self._has_explicit_bounds or transformer.transform_name != "none"
        if is_required or not np.any(values < transformer.lower):
            return transformer
        return replace(transformer, lower=np.full_like(transformer.lower, -np.inf))

    def _add_scaling_uncertainty(
        self, signal_draws: Float[np.ndarray, "draw *shape"], rescaling: Rescaling
    ) -> Float[np.ndarray, "draw *shape"]:
        """Give each draw a random center and scale in the groups where those are uncertain."""
        _, center_sd, log_scale_sd = rescaling
        if not (np.any(center_sd) or np.any(log_scale_sd)):
            return signal_draws
        rng = np.random.default_rng(self._seed)
        scale_normals, center_normals = rng.standard_normal((2, len(signal_draws), *center_sd.shape))
        perturbed_draws = signal_draws * np.exp(log_scale_sd * scale_normals) + center_sd * center_normals
        return perturbed_draws.astype(np.float32)

    def _compute_min_signal_sd(self, values: FloatArray) -> FloatArray:
        """In a series with no observed cell, new slices are at least as uncertain as the training slices."""
        has_new_data = ~np.isnan(values).all(self._axis, keepdims=True)
        return np.where(self._has_training_data | has_new_data, _MIN_SIGNAL_SD, self._training_signal_sd)

    def _build_distribution(
        self, transformer: TargetTransformer, location: FloatArray, signal_sd: FloatArray
    ) -> PredictiveDistribution:
        """Return the distribution of the new cells under the calibration of the fit."""
        distribution = replace(
            self._training_distribution,
            transformer=transformer,
            location=location,
            signal_sd=signal_sd,
            noise_sd=np.broadcast_to(self._noise_sd, signal_sd.shape).astype(np.float32),
        )
        # The validation cells of the fit give no evidence on the signal variance that new slices have in
        # excess of the training slices, so a calibration factor below 1 does not apply to that excess.
        excess_variance = np.maximum(signal_sd**2 - self._training_signal_sd**2, 0)
        restored_variance = excess_variance * np.maximum(1 - self._calibration_factor**2, 0)
        variance = (distribution.uncalibrated_scale * self._calibration_factor) ** 2 + restored_variance
        return replace(distribution, predictive_scale=np.sqrt(variance).astype(np.float32))


def concatenate_predictions(predictions: Sequence[NewSlicePrediction], axis: int) -> NewSlicePrediction:
    """Join the predictions of consecutive blocks of slices along `axis`."""
    block_sizes = [prediction.outlier_mask.shape[axis] for prediction in predictions]

    def concatenate_broadcast_arrays(*arrays: np.ndarray) -> np.ndarray:
        """Keep a size of 1 along `axis` if every slice of every block has the same value."""
        if all(array.shape[axis] == 1 and np.array_equal(array, arrays[0]) for array in arrays):
            return arrays[0]
        expanded_arrays = [
            array.repeat(block_size // array.shape[axis], axis)
            for array, block_size in zip(arrays, block_sizes, strict=True)
        ]
        return np.concatenate(expanded_arrays, axis)

    first, *others = (prediction.distribution for prediction in predictions)
    transformer = first.transformer.map_arrays(
        concatenate_broadcast_arrays, *(other.transformer for other in others)
    )
    distribution = first.map_cell_arrays(lambda *arrays: np.concatenate(arrays, axis), *others)
    return NewSlicePrediction(
        distribution=replace(distribution, transformer=transformer),
        signal_draws=np.concatenate([prediction.signal_draws for prediction in predictions], axis + 1),
        outlier_mask=np.concatenate([prediction.outlier_mask for prediction in predictions], axis),
    )


def _compute_geometric_mean(array: FloatArray, axis: int) -> FloatArray:
    return np.exp(np.log(array).mean(axis, float, keepdims=True))
