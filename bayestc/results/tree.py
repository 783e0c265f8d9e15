"""Builds the `xarray.DataTree` of a fit or of predicted slices. `bayestc.netcdf.schema` lists its keys."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float, Int

from bayestc.data.labels import format_cells
from bayestc.data.observations import Observations
from bayestc.data.sentinels import Sentinels
from bayestc.fit import Fit
from bayestc.linalg.cell_index import COOIndex, IndexArray
from bayestc.netcdf import codecs
from bayestc.netcdf.coordinates import LabelMetadata, encode_coordinates
from bayestc.netcdf.schema import (
    DRAW_DIMS,
    FORMAT_VERSION,
    Dim,
    Group,
    LabelsKey,
    LogPriorKey,
    ObservedKey,
    PosteriorKey,
    RootKey,
    SampleStatsKey,
    WorkingKey,
    get_mode_dims,
)
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.pointwise import PointwiseLikelihood, estimate_loo_optimism
from bayestc.preprocessing.search_space import describe_scaling
from bayestc.results.diagnostics import compute_convergence, list_convergence_warnings, list_fit_warnings
from bayestc.results.groups import (
    assign_draw_coords,
    build_completion_group,
    build_observed_group,
    build_working_group,
)
from bayestc.results.reader import ResultReader
from bayestc.results.validation import build_validation_group

_MONITORED_CELL_COUNT = 12  # the diagnostic cells whose draws the `posterior` group holds
_NEW_SLICE_CHAIN_COUNT = 2  # their draws are independent, but ArviZ's diagnostics require two chains
_RECORDED_LIBRARIES = ("bayestc", "jax", "numpy", "xarray")
_LOG_PRIOR_STAT = "log_prior"  # the key of `Draw.stats` that is stored as a group of its own


class _MonitoredCells(NamedTuple):
    """The first diagnostic cells, in ascending order of storage index."""

    trace_indices: IndexArray  # along the last axis of the traced signal
    storage_indices: IndexArray
    flat_indices: IndexArray


class _Layout(NamedTuple):
    """The parts of a result that differ between the dense and the sparse layout."""

    completion: xr.Dataset
    working: xr.Dataset
    label_metadata: LabelMetadata
    monitored_distribution: PredictiveDistribution


class _Scalars(NamedTuple):
    """The scalar parameters, by stored name."""

    posterior_draws: Mapping[str, Float[np.ndarray, "chain draw"]]
    tuned_values: Mapping[str, float]  # of the parameters that have no posterior


class _LogLikelihood(NamedTuple):
    values: Float[np.ndarray, "chain draw cell"]  # with `optimism` subtracted
    flat_indices: IndexArray
    optimism: float


def build_tree(
    fit: Fit, input_observations: Observations, requested_model_name: str, sentinels: Sentinels
) -> xr.DataTree:
    """Build the result of `complete`.

    The result has the format of `input_observations`, dense or sparse, whichever format was fitted.
    """
    monitored_cells = _select_monitored_cells(fit)
    build_layout = _build_sparse_layout if input_observations.is_sparse else _build_dense_layout
    layout = build_layout(fit, input_observations, monitored_cells)

    diagnostic_signal, _ = fit.traced_cells.split_signal(fit.samples.traced_signal)
    convergence = compute_convergence(diagnostic_signal) if fit.algorithm.tags.is_mcmc else None
    scalars = _build_scalars(fit)
    posterior = _build_posterior_group(
        fit, input_observations, monitored_cells, layout.monitored_distribution, scalars.posterior_draws
    )

    groups = {
        Group.POSTERIOR: posterior.assign_attrs(codecs.encode_convergence(convergence)),
        Group.COMPLETION: layout.completion,
        Group.OBSERVED_DATA: build_observed_group(input_observations),
        Group.FACTORS: fit.posterior.dataset,
        Group.WORKING: layout.working.assign(codecs.encode_noise(fit.samples.noise)),
        **_build_sampler_groups(fit, scalars.tuned_values),
    }
    if validation_result := fit.selection.validation_result:
        groups[Group.VALIDATION] = build_validation_group(fit, validation_result)
    if log_likelihood := _compute_log_likelihood(fit):
        groups[Group.WORKING].attrs[WorkingKey.OPTIMISM] = log_likelihood.optimism
        if len(log_likelihood.flat_indices) == fit.validation.observations.observed_mask.sum():
            groups[Group.LOG_LIKELIHOOD] = _build_log_likelihood_group(log_likelihood)

    warnings = [*list_fit_warnings(fit, input_observations), *list_convergence_warnings(convergence)]
    attrs = {
        RootKey.FORMAT_VERSION: FORMAT_VERSION,
        RootKey.MODEL_NAME: fit.selection.candidate.term.name,
        RootKey.SETTINGS: codecs.encode_settings(_collect_settings(fit, requested_model_name)),
        RootKey.LABELS: codecs.encode_json(layout.label_metadata),
        RootKey.WARNINGS: codecs.encode_json([*sentinels.warnings, *warnings]),
        RootKey.LIBRARY_VERSIONS: codecs.encode_json({name: version(name) for name in _RECORDED_LIBRARIES}),
        **codecs.encode_ordering(input_observations.ordering, input_observations.array),
    }
    if sentinels.codes:
        attrs[RootKey.SENTINEL_CODES] = codecs.encode_json(sentinels.codes)
    return _assemble_tree(attrs, groups)


def build_new_slices_tree(
    reader: ResultReader,
    observations: Observations,
    axis: int,
    *,
    distribution: PredictiveDistribution,
    imputation_types: Int[np.ndarray, "*shape"],
    outlier_mask: Bool[np.ndarray, "*shape"],
    signal_draws: Float[np.ndarray, "draw *shape"],
    sentinels: Sentinels,
) -> xr.DataTree:
    """Build the result of `predict` for `observations`, which extend the fit of `reader` along `axis`."""
    encoded_array, label_metadata = encode_coordinates(observations.array)
    working = build_working_group(distribution, outlier_mask)
    working[WorkingKey.SIGNAL] = (
        (*DRAW_DIMS, *get_mode_dims(encoded_array.ndim)),
        signal_draws.reshape(_NEW_SLICE_CHAIN_COUNT, -1, *encoded_array.shape),
    )
    groups = {
        Group.COMPLETION: build_completion_group(encoded_array, observations, distribution, imputation_types),
        Group.OBSERVED_DATA: build_observed_group(observations),
        Group.WORKING: working,
    }
    if reader.has_validation:
        groups[Group.VALIDATION] = xr.Dataset(
            codecs.encode_aggregate_calibration(reader.aggregate_calibration)
        )
    attrs = {
        **reader.tree.attrs,
        RootKey.LABELS: codecs.encode_json(label_metadata),
        RootKey.WARNINGS: codecs.encode_json([*sentinels.warnings, *reader.warnings]),
        RootKey.NEW_SLICE_DIM: str(encoded_array.dims[axis]),
    }
    return _assemble_tree(attrs, groups)


def _assemble_tree(attrs: Mapping[Any, Any], groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
    children = {name: assign_draw_coords(group) for name, group in groups.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **children})


def _select_monitored_cells(fit: Fit) -> _MonitoredCells:
    diagnostic_indices = fit.traced_cells.diagnostic_indices
    trace_indices = np.argsort(diagnostic_indices[:_MONITORED_CELL_COUNT])
    storage_indices = diagnostic_indices[trace_indices]
    return _MonitoredCells(trace_indices, storage_indices, fit.data.index.to_flat_indices(storage_indices))


def _find_outlier_flat_indices(fit: Fit) -> IndexArray:
    return fit.data.index.to_flat_indices(np.flatnonzero(fit.validation.profile.outlier_mask))


def _build_dense_layout(fit: Fit, observations: Observations, monitored_cells: _MonitoredCells) -> _Layout:
    encoded_array, label_metadata = encode_coordinates(observations.array)
    imputation_types = observations.classify_cells()
    observed_count = int(observations.observed_mask.sum())
    distribution = _predict_all_cells(fit, observations).apply_scale_floor(imputation_types, observed_count)
    outlier_mask = np.zeros(observations.shape, bool)
    outlier_mask.flat[_find_outlier_flat_indices(fit)] = True
    return _Layout(
        completion=build_completion_group(encoded_array, observations, distribution, imputation_types),
        working=build_working_group(distribution, outlier_mask),
        label_metadata=label_metadata,
        monitored_distribution=distribution.select_cells(monitored_cells.flat_indices),
    )


def _predict_all_cells(fit: Fit, observations: Observations) -> PredictiveDistribution:
    index = observations.index
    if fit.data.index != index:
        # The sampler accumulated moments only at the cells of its COO index.
        mean, sd = fit.posterior.compute_moments(fit.data, index)
        return fit.predictor.predict_from_moments(mean, sd, index)
    fitted_values = fit.validation.get_fitted_values(include_validation=True)
    return fit.predictor.predict_from_moments(
        fit.samples.mean, fit.samples.sd, index, fit.validation.observations, fitted_values
    )


def _build_sparse_layout(fit: Fit, observations: Observations, monitored_cells: _MonitoredCells) -> _Layout:
    encoded_array, label_metadata = encode_coordinates(observations.array)
    predictor = fit.predictor
    working_variables = {
        **codecs.encode_transformer(predictor.transformer),
        **codecs.encode_calibration(predictor.calibration),
        WorkingKey.OUTLIERS: ([Dim.CELL], _find_outlier_flat_indices(fit)),
    }
    monitored_distribution = predictor.predict_from_moments(
        fit.samples.mean[monitored_cells.storage_indices],
        fit.samples.sd[monitored_cells.storage_indices],
        COOIndex(observations.shape, np.unravel_index(monitored_cells.flat_indices, observations.shape)),
    )
    return _Layout(
        completion=xr.Dataset(coords=encoded_array.coords, attrs=encoded_array.attrs),
        working=xr.Dataset(working_variables),
        label_metadata={**label_metadata, LabelsKey.SIZES: list(encoded_array.sizes.items())},
        monitored_distribution=monitored_distribution,
    )


def _build_scalars(fit: Fit) -> _Scalars:
    samples = fit.samples
    parameters = samples.parameters | samples.scale_parameters
    scalars = fit.selection.candidate.likelihood.build_posterior_scalars(
        parameters={name: parameters[name] for name in sorted(parameters)},
        scale_names=samples.scale_parameters.keys(),
        noise_variance=samples.noise.variance,
        noise_multipliers=samples.noise.multipliers,
        transformer=fit.transformer,
        observations=fit.validation.observations,
    )
    if fit.algorithm.tags.has_noise_posterior:
        return _Scalars(scalars, tuned_values={})
    noise_names = [name for name in scalars if name not in parameters]
    tuned_values = {name: float(scalars.pop(name).mean()) for name in noise_names}
    return _Scalars(scalars, tuned_values)


def _build_posterior_group(
    fit: Fit,
    input_observations: Observations,
    monitored_cells: _MonitoredCells,
    monitored_distribution: PredictiveDistribution,
    scalars: Mapping[str, Float[np.ndarray, "chain draw"]],
) -> xr.Dataset:
    standardized_signal = fit.samples.traced_signal[..., monitored_cells.trace_indices]
    signal = monitored_distribution.inverse_transform_signal(standardized_signal)
    variables = {
        **{name: (DRAW_DIMS, draws) for name, draws in scalars.items()},
        PosteriorKey.SIGNAL: ((*DRAW_DIMS, Dim.CELL), signal),
    }
    cell_names = format_cells(input_observations.array, monitored_cells.flat_indices)
    return xr.Dataset(variables, {Dim.CELL: cell_names})


def _build_sampler_groups(fit: Fit, tuned_values: Mapping[str, float]) -> dict[str, xr.Dataset]:
    """Build ``sample_stats``, and ``log_prior`` if the algorithm computes it."""
    groups = {}
    stats: codecs.Variables = {name: (DRAW_DIMS, values) for name, values in fit.samples.stats.items()}
    if _LOG_PRIOR_STAT in stats:
        groups[Group.LOG_PRIOR] = xr.Dataset({LogPriorKey.JOINT: stats.pop(_LOG_PRIOR_STAT)})
    if (cost_trace := fit.algorithm.get_cost_trace(fit.samples.states[0])) is not None:
        stats[SampleStatsKey.COST] = ([Dim.ITERATION], cost_trace)
    groups[Group.SAMPLE_STATS] = xr.Dataset(stats).assign(tuned_values)
    return groups


def _compute_log_likelihood(fit: Fit) -> _LogLikelihood | None:
    """Return the log likelihood of the traced cells, corrected for the optimism of leave-one-out scores.

    Return None if hyperparameters were estimated from all cells and no validation cell measures the optimism.
    """
    validation_result = fit.selection.validation_result
    if validation_result is None and not fit.algorithm.tags.is_mcmc:
        return None

    observations = fit.validation.observations
    storage_indices = fit.traced_cells.log_likelihood_indices
    flat_indices = observations.index.to_flat_indices(storage_indices)
    _, signal = fit.traced_cells.split_signal(fit.samples.traced_signal)
    pointwise_likelihood = PointwiseLikelihood(
        fit.samples.noise, fit.transformer, fit.selection.candidate.likelihood, observations.shape
    )
    log_likelihood = pointwise_likelihood.compute_log_likelihood(
        signal,
        flat_indices,
        values=observations.values.ravel()[storage_indices],
        outlier_mask=fit.validation.profile.outlier_mask.ravel()[storage_indices],
    )
    if validation_result is None:
        return _LogLikelihood(log_likelihood, flat_indices, optimism=0.0)

    _, trace_indices, validation_indices = np.intersect1d(
        storage_indices, fit.validation.split.storage_indices, assume_unique=True, return_indices=True
    )
    optimism = estimate_loo_optimism(
        log_likelihood[..., trace_indices], validation_result.scores.log_score[validation_indices]
    )
    log_likelihood -= optimism
    return _LogLikelihood(log_likelihood, flat_indices, optimism)


def _build_log_likelihood_group(log_likelihood: _LogLikelihood) -> xr.Dataset:
    return xr.Dataset(
        {ObservedKey.VALUE: ((*DRAW_DIMS, Dim.OBSERVED_CELL), log_likelihood.values)},
        {Dim.OBSERVED_CELL: log_likelihood.flat_indices},
        attrs={ObservedKey.OPTIMISM: log_likelihood.optimism},
    )


def _collect_settings(fit: Fit, requested_model_name: str) -> codecs.ResultSettings:
    term, likelihood, preprocessing = fit.selection.candidate
    chain_count, draw_count, _ = fit.samples.traced_signal.shape
    return codecs.ResultSettings(
        seed=fit.settings.seed,
        chain_count=chain_count,
        warmup_count=fit.settings.warmup_count,
        draw_count=draw_count,
        transform_name=preprocessing.transform,
        scale_description=describe_scaling(preprocessing, fit.data.modes),
        bounds=fit.settings.bounds,
        validation_fraction=fit.settings.validation_fraction,
        calibrate=fit.settings.calibrate,
        likelihood_name=likelihood.name,
        is_sparse=fit.data.is_sparse,
        model_name=term.name,
        model_config=term.get_config(),
        scaling_groups=preprocessing.scaling_groups,
        noise_modes=preprocessing.noise_modes,
        requested_model_name=requested_model_name,
    )
