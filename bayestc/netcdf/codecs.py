"""Paired functions that convert the parts of a fit to and from the keys of `bayestc.netcdf.schema`.

An encoder returns some variables of a group, and its decoder reads them from the whole group.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayestc.data.modes import ModeOrdering, infer_ordering_from_types
from bayestc.likelihoods.base import Likelihood
from bayestc.model_selection.candidates import CandidateResult
from bayestc.models.noise import Noise
from bayestc.netcdf.schema import (
    CANDIDATE_COLUMNS,
    DRAW_DIMS,
    CandidateColumn,
    CandidateOutcome,
    Dim,
    OrderingKey,
    PosteriorKey,
    RootKey,
    SettingsKey,
    ValidationKey,
    WorkingKey,
    get_mode_dims,
)
from bayestc.predictive.aggregates import AggregateCalibration
from bayestc.predictive.calibration.continuous import ContinuousCalibration
from bayestc.predictive.calibration.discrete import DiscreteCalibration
from bayestc.predictive.calibration.fitting import Calibration
from bayestc.predictive.calibration.scale_factors import ScaleFactors
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.factory import create_distribution
from bayestc.predictive.residual_quantiles import ResidualQuantileMap
from bayestc.preprocessing.transforms import TargetTransformer, TransformName

type Variables = dict[str, tuple[Sequence[str], Any]]  # (dims, values) by key, as `xarray.Dataset` accepts


def encode_json(value: Any) -> str:
    """Serialize `value` for an attribute. Arrays become lists."""
    return json.dumps(value, default=lambda array: np.asarray(array).tolist())


# Settings


@dataclass(frozen=True, kw_only=True)
class ResultSettings:
    """The requested and the selected settings of a fit. `SettingsKey` describes each one."""

    seed: int
    chain_count: int
    warmup_count: int | None
    draw_count: int
    transform_name: TransformName
    scale_description: str
    bounds: Sequence[float | None] | None
    validation_fraction: float
    calibrate: bool
    likelihood_name: str
    is_sparse: bool
    model_name: str
    model_config: Mapping[str, Any]
    scaling_groups: Sequence[Sequence[int]]
    noise_modes: Sequence[int]
    requested_model_name: str


def encode_settings(settings: ResultSettings) -> str:
    return encode_json(
        {
            SettingsKey.SEED: settings.seed,
            SettingsKey.CHAIN_COUNT: settings.chain_count,
            SettingsKey.WARMUP_COUNT: settings.warmup_count,
            SettingsKey.DRAW_COUNT: settings.draw_count,
            SettingsKey.TRANSFORM_NAME: settings.transform_name,
            SettingsKey.SCALE_DESCRIPTION: settings.scale_description,
            SettingsKey.BOUNDS: settings.bounds,
            SettingsKey.VALIDATION_FRACTION: settings.validation_fraction,
            SettingsKey.CALIBRATE: settings.calibrate,
            SettingsKey.LIKELIHOOD_NAME: settings.likelihood_name,
            SettingsKey.IS_SPARSE: settings.is_sparse,
            SettingsKey.MODEL_NAME: settings.model_name,
            SettingsKey.MODEL_CONFIG: settings.model_config,
            SettingsKey.SCALING_GROUPS: settings.scaling_groups,
            SettingsKey.NOISE_MODES: settings.noise_modes,
            SettingsKey.REQUESTED_MODEL_NAME: settings.requested_model_name,
        }
    )


def decode_settings(text: str) -> ResultSettings:
    stored = json.loads(text)
    return ResultSettings(
        seed=stored[SettingsKey.SEED],
        chain_count=stored[SettingsKey.CHAIN_COUNT],
        warmup_count=stored[SettingsKey.WARMUP_COUNT],
        draw_count=stored[SettingsKey.DRAW_COUNT],
        transform_name=stored[SettingsKey.TRANSFORM_NAME],
        scale_description=stored[SettingsKey.SCALE_DESCRIPTION],
        bounds=stored[SettingsKey.BOUNDS],
        validation_fraction=stored[SettingsKey.VALIDATION_FRACTION],
        calibrate=stored[SettingsKey.CALIBRATE],
        likelihood_name=stored[SettingsKey.LIKELIHOOD_NAME],
        is_sparse=stored[SettingsKey.IS_SPARSE],
        model_name=stored[SettingsKey.MODEL_NAME],
        model_config=stored[SettingsKey.MODEL_CONFIG],
        scaling_groups=stored[SettingsKey.SCALING_GROUPS],
        noise_modes=stored[SettingsKey.NOISE_MODES],
        requested_model_name=stored[SettingsKey.REQUESTED_MODEL_NAME],
    )


# The interpretation of the input


def encode_ordering(ordering: ModeOrdering, template: xr.DataArray) -> dict[str, str]:
    """Return the root attribute for `ordering`, or none if the types of the labels imply it."""
    if ordering == infer_ordering_from_types(template):
        return {}
    stored = {
        OrderingKey.SERIES_AXIS: ordering.series_axis,
        OrderingKey.IDENTIFIER_AXES: ordering.identifier_axes,
    }
    return {RootKey.ORDERING: encode_json(stored)}


def decode_ordering(attrs: Mapping[Any, Any], template: xr.DataArray) -> ModeOrdering:
    if RootKey.ORDERING not in attrs:
        return infer_ordering_from_types(template)
    stored = json.loads(attrs[RootKey.ORDERING])
    return ModeOrdering(stored[OrderingKey.SERIES_AXIS], tuple(stored[OrderingKey.IDENTIFIER_AXES]))


# The `posterior` group


class Convergence(NamedTuple):
    """Convergence diagnostics that nine in ten of the diagnostic cells meet or surpass."""

    r_hat: float
    ess: float


def encode_convergence(convergence: Convergence | None) -> dict[str, float]:
    if convergence is None:
        return {}
    return {PosteriorKey.R_HAT: convergence.r_hat, PosteriorKey.ESS: convergence.ess}


def decode_convergence(attrs: Mapping[Any, Any]) -> Convergence | None:
    if PosteriorKey.R_HAT not in attrs:
        return None
    return Convergence(float(attrs[PosteriorKey.R_HAT]), float(attrs[PosteriorKey.ESS]))


# The `working` group


def encode_transformer(transformer: TargetTransformer) -> Variables:
    """Encode the arrays, without their axes of length 1. The name of the transform is a setting."""
    mode_dims = get_mode_dims(transformer.center.ndim)

    def encode_array(array: np.ndarray) -> tuple[list[str], np.ndarray]:
        return [dim for dim, size in zip(mode_dims, array.shape, strict=True) if size > 1], array.squeeze()

    return {
        WorkingKey.TRANSFORMED_MASK: encode_array(transformer.transformed_mask),
        WorkingKey.OFFSET: encode_array(transformer.offset),
        WorkingKey.LINEAR_THRESHOLD: encode_array(transformer.linear_threshold),
        WorkingKey.CENTER: encode_array(transformer.center),
        WorkingKey.SCALE: encode_array(transformer.scale),
        WorkingKey.LOWER_BOUND: encode_array(transformer.lower),
        WorkingKey.UPPER_BOUND: encode_array(transformer.upper),
    }


def decode_transformer(group: xr.Dataset, transform_name: TransformName, order: int) -> TargetTransformer:
    def decode_array(key: str) -> np.ndarray:
        return group[key].variable.set_dims(get_mode_dims(order)).values

    return TargetTransformer(
        transform_name=transform_name,
        transformed_mask=decode_array(WorkingKey.TRANSFORMED_MASK),
        offset=decode_array(WorkingKey.OFFSET),
        linear_threshold=decode_array(WorkingKey.LINEAR_THRESHOLD),
        center=decode_array(WorkingKey.CENTER),
        scale=decode_array(WorkingKey.SCALE),
        lower=decode_array(WorkingKey.LOWER_BOUND),
        upper=decode_array(WorkingKey.UPPER_BOUND),
    )


def encode_residual_map(residual_map: ResidualQuantileMap) -> Variables:
    return {
        WorkingKey.RESIDUAL_QUANTILES: ([Dim.KNOT], residual_map.quantiles),
        WorkingKey.MAX_BOUND_SHIFT: ([], residual_map.max_bound_shift),
        WorkingKey.MAX_TAIL_RATIO: ([], residual_map.max_tail_ratio),
    }


def decode_residual_map(group: xr.Dataset) -> ResidualQuantileMap:
    return ResidualQuantileMap(
        quantiles=group[WorkingKey.RESIDUAL_QUANTILES].values,
        max_bound_shift=float(group[WorkingKey.MAX_BOUND_SHIFT]),
        max_tail_ratio=float(group[WorkingKey.MAX_TAIL_RATIO]),
    )


def encode_distribution(distribution: PredictiveDistribution) -> Variables:
    """Encode the per-cell arrays of the distribution of a dense tensor."""
    mode_dims = get_mode_dims(distribution.location.ndim)
    return {
        WorkingKey.LOCATION: (mode_dims, distribution.location),
        WorkingKey.SIGNAL_SD: (mode_dims, distribution.signal_sd),
        WorkingKey.NOISE_SD: (mode_dims, distribution.noise_sd),
        WorkingKey.PREDICTIVE_SCALE: (mode_dims, distribution.predictive_scale),
    }


def decode_distribution(
    group: xr.Dataset,
    likelihood: Likelihood,
    transformer: TargetTransformer,
    residual_map: ResidualQuantileMap,
) -> PredictiveDistribution:
    return create_distribution(
        likelihood,
        transformer,
        location=group[WorkingKey.LOCATION].values,
        signal_sd=group[WorkingKey.SIGNAL_SD].values,
        noise_sd=group[WorkingKey.NOISE_SD].values,
        predictive_scale=group[WorkingKey.PREDICTIVE_SCALE].values,
        residual_map=residual_map,
    )


def encode_noise(noise: Noise) -> Variables:
    """Encode noise with leading (chain, draw) axes, omitting the modes whose multipliers are all 1."""
    mode_dims = get_mode_dims(len(noise.multipliers))
    variables: Variables = {WorkingKey.NOISE_VARIANCE: (DRAW_DIMS, noise.variance)}
    for mode, multipliers in enumerate(noise.multipliers):
        if np.any(multipliers != 1):
            key = WorkingKey.NOISE_MULTIPLIERS.format(mode=mode)
            variables[key] = ((*DRAW_DIMS, mode_dims[mode]), multipliers)
    return variables


def decode_noise(group: xr.Dataset, order: int) -> Noise:
    """Decode the noise. The multipliers of an omitted mode have length 1 along that mode."""
    variance = group[WorkingKey.NOISE_VARIANCE].values
    unit_multipliers = np.ones((*variance.shape, 1))
    keys = [WorkingKey.NOISE_MULTIPLIERS.format(mode=mode) for mode in range(order)]
    return Noise(variance, tuple(group[key].values if key in group else unit_multipliers for key in keys))


def encode_calibration(calibration: Calibration | None) -> Variables:
    if calibration is None:
        return {}
    if isinstance(calibration, DiscreteCalibration):
        return {WorkingKey.DISCRETE_CALIBRATION: ([Dim.CALIBRATION_PARAMETER], calibration.parameters)}

    scale_factors = calibration.scale_factors
    feature_count = len(calibration.bin_edges)
    feature_factors = scale_factors.bin_factors[:feature_count]
    slice_factors = scale_factors.bin_factors[feature_count:]
    slice_variables: Variables = {
        WorkingKey.SLICE_FACTORS.format(mode=mode): ([dim], slice_factors[mode])
        for mode, dim in enumerate(get_mode_dims(len(slice_factors)))
    }
    return {
        **slice_variables,
        WorkingKey.GLOBAL_FACTOR: ([], scale_factors.global_factor),
        WorkingKey.BIN_EDGES: ([Dim.FEATURE, Dim.BIN_EDGE], np.array(calibration.bin_edges)),
        WorkingKey.BIN_FACTORS: ([Dim.FEATURE, Dim.BIN], np.array(feature_factors)),
        **encode_residual_map(scale_factors.residual_map),
    }


def decode_calibration(group: xr.Dataset, order: int) -> Calibration | None:
    if WorkingKey.DISCRETE_CALIBRATION in group:
        return DiscreteCalibration(group[WorkingKey.DISCRETE_CALIBRATION].values)
    if WorkingKey.GLOBAL_FACTOR not in group:
        return None

    slice_factors = [group[WorkingKey.SLICE_FACTORS.format(mode=mode)].values for mode in range(order)]
    scale_factors = ScaleFactors(
        global_factor=group[WorkingKey.GLOBAL_FACTOR].item(),
        bin_factors=[*group[WorkingKey.BIN_FACTORS].values, *slice_factors],
        residual_map=decode_residual_map(group),
    )
    return ContinuousCalibration(list(group[WorkingKey.BIN_EDGES].values), scale_factors)


# The `validation` group


def encode_aggregate_calibration(calibration: AggregateCalibration) -> Variables:
    return {
        ValidationKey.MODE_BITMASKS: ([Dim.MODE_SET], calibration.mode_bitmasks),
        ValidationKey.SCALE_FACTORS: ([Dim.MODE_SET], calibration.scale_factors),
        ValidationKey.CORRELATIONS: ([Dim.MODE_SET], calibration.correlations),
    }


def decode_aggregate_calibration(group: xr.Dataset) -> AggregateCalibration:
    return AggregateCalibration(
        mode_bitmasks=group[ValidationKey.MODE_BITMASKS].values,
        scale_factors=group[ValidationKey.SCALE_FACTORS].values,
        correlations=group[ValidationKey.CORRELATIONS].values,
    )


class CandidateRecord(NamedTuple):
    """One row of the candidate table. `CandidateColumn` describes each field."""

    model_name: str
    outcome: str
    error: float
    relative_error: float
    options: str = ""
    likelihood_name: str = ""
    transform_name: str = ""
    scale_description: str = ""


def encode_outcome(result: CandidateResult) -> str:
    if result.eliminated_by is None:
        return CandidateOutcome.SELECTED
    return CandidateOutcome.STOPPED_EARLY if result.is_stopped_early else CandidateOutcome.ELIMINATED


def encode_candidates(records: Sequence[CandidateRecord]) -> Variables:
    columns = {
        CandidateColumn.MODEL: np.array([record.model_name for record in records], object),
        CandidateColumn.OPTIONS: np.array([record.options for record in records], object),
        CandidateColumn.LIKELIHOOD: np.array([record.likelihood_name for record in records], object),
        CandidateColumn.TRANSFORM: np.array([record.transform_name for record in records], object),
        CandidateColumn.SCALE: np.array([record.scale_description for record in records], object),
        CandidateColumn.OUTCOME: np.array([record.outcome for record in records], object),
        CandidateColumn.ERROR: np.array([record.error for record in records]),
        CandidateColumn.RELATIVE_ERROR: np.array([record.relative_error for record in records]),
    }
    return {
        ValidationKey.CANDIDATE.format(column=column): ([Dim.CANDIDATE], values)
        for column, values in columns.items()
    }


def decode_candidates(group: xr.Dataset) -> dict[str, np.ndarray]:
    """Return the candidate table by column."""
    return {
        column: group[ValidationKey.CANDIDATE.format(column=column)].values for column in CANDIDATE_COLUMNS
    }
