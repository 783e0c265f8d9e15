"""Prediction of new slices from a stored fit."""

import logging
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayestc.data.observations import Observations
from bayestc.data.sentinels import Sentinels, mask_new_sentinels
from bayestc.models.new_slices import NewSlices
from bayestc.models.registry import BUILTIN_MODELS
from bayestc.predictive.new_slices.predictor import NewSlicePredictor, concatenate_predictions
from bayestc.results.diagnostics import CompletionWarning
from bayestc.results.new_slices.alignment import align_new_slices
from bayestc.results.new_slices.classification import classify_new_cells
from bayestc.results.reader import MAX_SIGNAL_SIZE, ResultReader
from bayestc.results.tree import build_new_slices_tree
from bayestc.runtime.devices import use_full_precision

logger = logging.getLogger(__name__)

_BLOCK_SIZE = 256  # the number of slices that are conditioned jointly
_MAX_DRAW_COUNT = 64  # of any built-in model
_MAX_CELL_COUNT = MAX_SIGNAL_SIZE // _MAX_DRAW_COUNT


def predict_new_slices(
    reader: ResultReader, new_data: Any, mode: int | str | None, features: Any, detect_sentinels: bool
) -> xr.DataTree:
    """Return the result for `new_data`. `CompletionAccessor.predict` documents the arguments."""
    training_observations = reader.require_dense().observations
    feature_names = {} if features is None else reader.posterior.term.get_feature_names()
    observations, new_slices = align_new_slices(
        training_observations.array, new_data, mode, features, feature_names
    )
    axis = new_slices.axis
    sentinels = Sentinels()
    if detect_sentinels:
        declaring_array = new_data if isinstance(new_data, xr.DataArray) else xr.DataArray()
        observations, sentinels = mask_new_sentinels(
            observations, declaring_array, training_observations, axis, reader.sentinel_codes
        )
    for message in sentinels.warnings:
        warnings.warn(message, CompletionWarning, stacklevel=3)
    _check_new_values(reader, observations, axis)
    # A series that is excluded in all training slices is also excluded in new ones, except where observed.
    is_series_excluded = training_observations.excluded_mask.all(axis, keepdims=True)
    observations = replace(observations, excluded_mask=is_series_excluded & ~observations.observed_mask)

    logger.info("Predicting %d new slice(s) along %r", new_slices.size, observations.array.dims[axis])
    block_predictions = []
    for start in range(0, new_slices.size, _BLOCK_SIZE):
        slice_indices = np.arange(start, min(start + _BLOCK_SIZE, new_slices.size))
        predictor = create_predictor(reader, _select_slices(new_slices, slice_indices))
        block_predictions.append(predictor.predict_calibrated(observations.values.take(slice_indices, axis)))
    prediction = concatenate_predictions(block_predictions, axis)

    return build_new_slices_tree(
        reader,
        observations,
        axis,
        distribution=prediction.distribution,
        imputation_types=classify_new_cells(training_observations, observations, new_slices),
        outlier_mask=prediction.outlier_mask,
        signal_draws=prediction.signal_draws,
        sentinels=sentinels,
    )


@use_full_precision()
def create_predictor(reader: ResultReader, new_slices: NewSlices) -> NewSlicePredictor:
    """Build the predictor of `new_slices`. Raises ValueError if the fit does not support new slices."""
    if not reader.term_class.posterior_class.supports_new_slices():
        supported_names = [
            term_class.name
            for term_class in BUILTIN_MODELS
            if term_class.posterior_class.supports_new_slices()
        ]
        raise ValueError(
            f"The {reader.settings.model_name} model cannot predict new slices. Refit with model='auto' or "
            f"one of {supported_names}."
        )
    dense_reader = reader.require_dense()
    return NewSlicePredictor(
        reader.posterior.predict_new_slices(reader.training_data, new_slices),
        new_slices.axis,
        dense_reader.distribution,
        dense_reader.observations,
        dense_reader.outlier_mask,
        seed=reader.settings.seed,
        has_explicit_bounds=reader.settings.bounds is not None,
        calibrate=reader.settings.calibrate and reader.has_validation,
    )


def _check_new_values(reader: ResultReader, observations: Observations, axis: int) -> None:
    """Raise ValueError if there are too many cells, or a value that the fit's distribution excludes."""
    values = observations.values
    if values.size > _MAX_CELL_COUNT:
        raise ValueError(
            f"`new_data` has {values.size:,} cells, and the limit is {_MAX_CELL_COUNT:,}. "
            "Predict it in parts."
        )
    reader.likelihood.check_support(observations)

    transformer = reader.transformer
    has_limited_range = reader.settings.bounds is not None or transformer.transform_name != "none"
    if not (reader.likelihood.supports_preprocessing and has_limited_range):
        return
    is_below = values < transformer.lower.min(axis, keepdims=True)
    is_above = values > transformer.upper.max(axis, keepdims=True)
    if (is_below | is_above).any():
        raise ValueError(
            "`new_data` lies outside the range that the `bounds` and the `transform` of the fit allow: "
            f"{observations.format_first_cell(is_below | is_above)}. Replace such values with NaN, or refit "
            "with them."
        )


def _select_slices(new_slices: NewSlices, slice_indices: np.ndarray) -> NewSlices:
    axis, _, positions, features = new_slices
    return NewSlices(
        axis=axis,
        size=len(slice_indices),
        positions=None if positions is None else positions[slice_indices],
        features=None if features is None else features[slice_indices],
    )
