"""Reads a result tree back into the objects from which it was built, whichever layout it has."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, NoReturn, Self, override

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float, Int

from bayestc.data.imputation_type import ImputationType, from_stored_names
from bayestc.data.labels import record_label_text
from bayestc.data.observations import DenseObservations, Observations, SparseObservations
from bayestc.data.sparse import SparseTensor, make_densify_error, make_shape_placeholder
from bayestc.data.training import TrainingData
from bayestc.inference.registry import get_algorithm_class
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.registry import get_likelihood
from bayestc.linalg.cell_index import CellIndex, COOIndex, DenseIndex, IndexArray
from bayestc.models.base import Term
from bayestc.models.noise import Noise
from bayestc.models.posterior import Posterior, SignalSampler, compute_draw_moments
from bayestc.models.registry import get_term_class
from bayestc.models.structure import Structure
from bayestc.netcdf import codecs
from bayestc.netcdf.coordinates import LabelMetadata, decode_coordinates
from bayestc.netcdf.migrations import migrate_tree
from bayestc.netcdf.schema import (
    DRAW_DIMS,
    CompletionKey,
    Dim,
    Group,
    LabelsKey,
    ObservedKey,
    RootKey,
    WorkingKey,
)
from bayestc.predictive.aggregates import AggregateCalibration
from bayestc.predictive.distribution import MIN_OBSERVED_COUNT, PredictiveDistribution
from bayestc.predictive.pointwise import PointwiseLikelihood
from bayestc.predictive.predictor import Predictor
from bayestc.preprocessing.transforms import TargetTransformer
from bayestc.results.groups import STATISTIC_KEYS, compute_cell_statistics
from bayestc.runtime.compilation_cache import enable_compilation_cache
from bayestc.runtime.devices import use_full_precision
from bayestc.runtime.parallel import parallel_map

# Maps the position (chain, draw) of a draw to the standardized signal of the queried cells.
type CellSampler = Callable[[int, int], Float[np.ndarray, " cell"]]

MAX_SIGNAL_SIZE = 250_000_000  # draws x cells that one query may request
_MAX_CACHE_SIZE = 60_000_000  # draws x cells that are kept in memory between queries

_SUBSET_ERROR_MESSAGE = (
    "This result was cut or reordered along the data's dimensions. Query the whole result, then select from "
    "the output."
)


def open_result(tree: xr.DataTree) -> ResultReader:
    """Return the reader for the layout of `tree`. Raises ValueError if `tree` is not an intact result."""
    tree = migrate_tree(tree)
    if RootKey.NEW_SLICE_DIM in tree.attrs:
        return PredictedSlicesReader(tree)
    if tree[Group.COMPLETION].data_vars:
        return DenseResultReader(tree)
    return SparseResultReader(tree)


class ResultReader(ABC):
    """A read-only view of a result in the current format. `open_result` creates it.

    Cells are identified by their flat indices. Each part of the result is decoded on first use, so a query
    that needs no draws works even if the class of a user-defined model has not been imported.

    Attributes
    ----------
    observed_flat_indices, observed_values
        The observed cells, in ascending order, and their values.
    draw_shape
        The number of chains and of draws per chain in the tree, which the user may have thinned.
    """

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree = tree
        self.settings = codecs.decode_settings(tree.attrs[RootKey.SETTINGS])
        self.completion = self.get_group(Group.COMPLETION)
        self._working = self.get_group(Group.WORKING)
        self._label_metadata: LabelMetadata = json.loads(tree.attrs[RootKey.LABELS])

        observed = self.get_group(Group.OBSERVED_DATA)[ObservedKey.VALUE]
        self.observed_flat_indices: IndexArray = observed[Dim.OBSERVED_CELL].values
        self.observed_values: Float[np.ndarray, " cell"] = observed.values

        self._encoded_template = self._read_encoded_template()
        self.shape: tuple[int, ...] = self._encoded_template.shape
        if not set(DRAW_DIMS) <= set(self._working.dims):
            raise ValueError(
                "This result has no `chain` or no `draw` dimension. Select with a list, as in `chain=[0]`."
            )
        self.draw_shape = (self._working.sizes[Dim.CHAIN], self._working.sizes[Dim.DRAW])

    @abstractmethod
    def require_dense(self) -> DenseResultReader:
        """Return this reader, or raise ValueError if the result has no arrays with the shape of the data."""

    @property
    def has_cell_arrays(self) -> bool:
        """Whether the result has arrays with the shape of the data, so that `require_dense` succeeds."""
        return bool(self.completion.data_vars)

    def require_fit(self) -> Self:
        """Return this reader, or raise ValueError if the result holds predictions without their fit."""
        return self

    # Groups and attributes

    def get_group(self, name: str) -> xr.Dataset:
        return self.tree[name].to_dataset()

    @property
    def has_validation(self) -> bool:
        return Group.VALIDATION in self.tree

    def get_validation_group(self) -> xr.Dataset:
        if not self.has_validation:
            raise ValueError(
                "No cell was held out of this fit. Fit it with `validation` above 0, on at least "
                f"{MIN_OBSERVED_COUNT} observed cells."
            )
        return self.get_group(Group.VALIDATION)

    @property
    def settings_dict(self) -> dict[str, Any]:
        """The settings under their stored keys, which users see."""
        return json.loads(self.tree.attrs[RootKey.SETTINGS])

    @property
    def warnings(self) -> list[str]:
        return json.loads(self.tree.attrs[RootKey.WARNINGS])

    @property
    def sentinel_codes(self) -> list[float]:
        return json.loads(self.tree.attrs.get(RootKey.SENTINEL_CODES, "[]"))

    @property
    def library_versions(self) -> dict[str, str]:
        return json.loads(self.tree.attrs[RootKey.LIBRARY_VERSIONS])

    @property
    def convergence(self) -> codecs.Convergence | None:
        """None if the draws are independent, too few or constant."""
        return codecs.decode_convergence(self.tree[Group.POSTERIOR].attrs)

    @property
    def loo_optimism(self) -> float | None:
        """The bias of a pointwise leave-one-out score, or None if it is unknown."""
        return self._working.attrs.get(WorkingKey.OPTIMISM)

    # Labels

    @abstractmethod
    def _read_encoded_template(self) -> xr.DataArray:
        """Return an array with the stored dimensions and coordinates of the data, after checking them."""

    @cached_property
    def template(self) -> xr.DataArray:
        """The dimensions, labels and attributes of the data, without its values."""
        return self.to_data_array(make_shape_placeholder(self.shape))

    def to_data_array(self, values: np.ndarray, leading_dim: str | None = None) -> xr.DataArray:
        """Attach the name, labels and attributes of the data to `values`."""
        template = self._encoded_template
        dims = template.dims if leading_dim is None else (leading_dim, *template.dims)
        name = self._label_metadata[LabelsKey.ARRAY_NAME]
        array = xr.DataArray(values, template.coords, dims, name, template.attrs)
        array = decode_coordinates(array, self._label_metadata)
        record_label_text(array)
        return array

    def to_dataset(self, variables: Mapping[str, np.ndarray]) -> xr.Dataset:
        """Attach the labels and attributes of the data to several arrays."""
        template = self._encoded_template
        data_vars = {name: (template.dims, values, template.attrs) for name, values in variables.items()}
        return decode_coordinates(xr.Dataset(data_vars, template.coords), self._label_metadata)

    # The data

    @property
    @abstractmethod
    def observations(self) -> Observations:
        """The input data, in the format of the result's layout. The exposure is not stored."""

    def get_values(self, flat_indices: IndexArray) -> Float[np.ndarray, " cell"]:
        """Return the observed value of each cell, or NaN if it has none."""
        observed_count = len(self.observed_flat_indices)
        if not observed_count:
            return np.full(len(flat_indices), np.nan)
        nearest = np.searchsorted(self.observed_flat_indices, flat_indices) % observed_count
        is_observed = self.observed_flat_indices[nearest] == flat_indices
        return np.where(is_observed, self.observed_values[nearest], np.nan)

    @abstractmethod
    def get_outlier_mask(self, flat_indices: IndexArray) -> Bool[np.ndarray, " cell"]:
        """Return whether each cell is a gross outlier, which was observed but not fitted."""

    @abstractmethod
    def get_imputation_types(self, flat_indices: IndexArray) -> Int[np.ndarray, " cell"]:
        """Return the `ImputationType` code of each cell."""

    # The model

    @cached_property
    def likelihood(self) -> Likelihood:
        return get_likelihood(self.settings.likelihood_name)

    @cached_property
    def term_class(self) -> type[Term]:
        return get_term_class(self.settings.model_name)

    @property
    def is_mcmc(self) -> bool:
        return get_algorithm_class(self.term_class).tags.is_mcmc

    @cached_property
    def posterior(self) -> Posterior:
        term = self.term_class.from_config(self.settings.model_config)
        return self.term_class.posterior_class(term, self.get_group(Group.FACTORS).load())

    @cached_property
    def structure(self) -> Structure:
        return self.posterior.describe_structure()

    @cached_property
    def transformer(self) -> TargetTransformer:
        return codecs.decode_transformer(self._working, self.settings.transform_name, len(self.shape))

    @cached_property
    def noise(self) -> Noise:
        """The noise, with leading (chain, draw) axes."""
        return codecs.decode_noise(self._working, len(self.shape))

    @property
    def pointwise_likelihood(self) -> PointwiseLikelihood:
        return PointwiseLikelihood(self.noise, self.transformer, self.likelihood, self.shape)

    @cached_property
    def aggregate_calibration(self) -> AggregateCalibration:
        if not self.has_validation:
            return AggregateCalibration.create_empty()
        return codecs.decode_aggregate_calibration(self.get_validation_group())

    @cached_property
    def training_data(self) -> TrainingData:
        """The data on which the draws are conditioned, in the storage format of the fit."""
        # This precedes all compilation for a reopened result, which has not been through `complete`.
        enable_compilation_cache()
        observations = self.observations.to_sparse() if self.settings.is_sparse else self.observations
        data = self.likelihood.build_training_data(
            observations, self.get_fitted_values(observations), self.transformer, self.settings.noise_modes
        )
        return self.posterior.restore_pseudo_observations(data)

    def get_fitted_values(self, observations: Observations) -> Float[np.ndarray, " cell"]:
        """Return the values at `observations.observed_index`, with NaN at the gross outliers."""
        values = observations.gather_observed(observations.values).copy()
        observed_indices = np.flatnonzero(~np.isnan(values))
        values[observed_indices[self.get_outlier_mask(self.observed_flat_indices)]] = np.nan
        return values

    # Predictions and draws

    @abstractmethod
    def predict_cells(self, flat_indices: IndexArray) -> PredictiveDistribution:
        """Return the calibrated distribution of each cell."""

    @abstractmethod
    def get_cell_statistics(
        self, flat_indices: IndexArray, distribution: PredictiveDistribution
    ) -> dict[str, Float[np.ndarray, " cell"]]:
        """Return the statistics under `STATISTIC_KEYS` of the cells, which have the given distribution."""

    @property
    def total_draw_count(self) -> int:
        return prod(self.draw_shape)

    def sample_signal(
        self, flat_indices: IndexArray, draw_indices: Int[np.ndarray, " draw"] | None = None
    ) -> Float[np.ndarray, "draw cell"]:
        """Reconstruct draws of the standardized signal, by default all. They are numbered chain by chain."""
        if draw_indices is None:
            draw_indices = np.arange(self.total_draw_count)
        if len(draw_indices) * len(flat_indices) > MAX_SIGNAL_SIZE:
            raise ValueError(
                f"{len(draw_indices):,} draws of {len(flat_indices):,} cells exceed the limit of "
                f"{MAX_SIGNAL_SIZE:,} values. Request fewer cells, or thin the draws with "
                "`idata.sel(draw=slice(None, None, 10))`."
            )
        sample_cells = self._build_cell_sampler(flat_indices)
        signal = np.empty((len(draw_indices), len(flat_indices)), np.float32)
        _, draws_per_chain = self.draw_shape

        def store_draw(draw_index: int) -> None:
            chain, draw = divmod(draw_index, draws_per_chain)
            signal[draw_indices == draw_index] = sample_cells(chain, draw)

        if len(flat_indices):
            parallel_map(store_draw, np.unique(draw_indices).tolist())
        return signal

    @abstractmethod
    def _build_cell_sampler(self, flat_indices: IndexArray) -> CellSampler: ...

    @use_full_precision()
    def _build_cached_sampler(self, index: CellIndex) -> SignalSampler:
        return _cache_draws(self.posterior.build_signal_sampler(self.training_data, index))


class DenseResultReader(ResultReader):
    """A result that stores the predictive distribution of every cell."""

    @override
    def require_dense(self) -> Self:
        return self

    @override
    def _read_encoded_template(self) -> xr.DataArray:
        mean = self.completion[CompletionKey.MEAN]
        observed_flat_indices = np.flatnonzero(self.completion[CompletionKey.OBSERVED_MASK].values)
        has_original_shape = mean.shape == self._working[WorkingKey.LOCATION].shape
        if not (has_original_shape and np.array_equal(observed_flat_indices, self.observed_flat_indices)):
            raise ValueError(_SUBSET_ERROR_MESSAGE)
        return mean

    @property
    def mean(self) -> Float[np.ndarray, "*shape"]:
        """The predictive mean of every cell, with NaN at the excluded cells."""
        return self.completion[CompletionKey.MEAN].values

    @cached_property
    @override
    def observations(self) -> Observations:
        values = np.full(self.shape, np.nan)
        values.ravel()[self.observed_flat_indices] = self.observed_values
        array = self.to_data_array(values)
        ordering = codecs.decode_ordering(self.tree.attrs, array)
        return DenseObservations.from_array(array, excluded_mask=np.isnan(self.mean), ordering=ordering)

    @property
    def outlier_mask(self) -> Bool[np.ndarray, "*shape"]:
        return self._working[WorkingKey.OUTLIERS].values

    @cached_property
    def distribution(self) -> PredictiveDistribution:
        """The calibrated distribution of every cell."""
        residual_map = codecs.decode_residual_map(self._working)
        return codecs.decode_distribution(self._working, self.likelihood, self.transformer, residual_map)

    @override
    def get_outlier_mask(self, flat_indices: IndexArray) -> Bool[np.ndarray, " cell"]:
        return self.outlier_mask.ravel()[flat_indices]

    @override
    def get_imputation_types(self, flat_indices: IndexArray) -> Int[np.ndarray, " cell"]:
        return from_stored_names(self.completion[CompletionKey.IMPUTATION_TYPE].values.ravel()[flat_indices])

    @override
    def predict_cells(self, flat_indices: IndexArray) -> PredictiveDistribution:
        return self.distribution.select_cells(flat_indices)

    @override
    def get_cell_statistics(
        self, flat_indices: IndexArray, distribution: PredictiveDistribution
    ) -> dict[str, Float[np.ndarray, " cell"]]:
        return {key: self.completion[key].values.ravel()[flat_indices] for key in STATISTIC_KEYS}

    @override
    def _build_cell_sampler(self, flat_indices: IndexArray) -> CellSampler:
        sample_tensor = self._tensor_sampler
        return lambda chain, draw: np.ravel(sample_tensor(chain, draw))[flat_indices]

    @cached_property
    def _tensor_sampler(self) -> SignalSampler:
        return self._build_cached_sampler(DenseIndex(self.shape))


class PredictedSlicesReader(DenseResultReader):
    """The output of ``predict``, which stores its draws in place of a posterior."""

    @override
    def require_fit(self) -> NoReturn:
        raise ValueError(
            "This result holds predicted slices, and no fit. Ask the fit on which `predict` was called."
        )

    @cached_property
    @override
    def _tensor_sampler(self) -> SignalSampler:
        signal = self._working[WorkingKey.SIGNAL].values
        return lambda chain, draw: signal[chain, draw]


class _SparseQuery(NamedTuple):
    flat_indices: IndexArray
    cell_index: COOIndex  # the same cells, followed by padding
    sample_signal: SignalSampler


class SparseResultReader(ResultReader):
    """A result that is too large for dense arrays. Its cells are predicted on demand."""

    _last_query: _SparseQuery | None = None

    @override
    def require_dense(self) -> NoReturn:
        raise make_densify_error(self.shape, "Query some cells, with `to_frame(index)`, `cells` or `region`.")

    @override
    def _read_encoded_template(self) -> xr.DataArray:
        sizes = dict(self._label_metadata[LabelsKey.SIZES])
        # A dimension without labels is absent from the group.
        if any(self.completion.sizes.get(dim, size) != size for dim, size in sizes.items()):
            raise ValueError(_SUBSET_ERROR_MESSAGE)
        placeholder = make_shape_placeholder(tuple(sizes.values()))
        return xr.DataArray(placeholder, self.completion.coords, tuple(sizes), attrs=self.completion.attrs)

    @cached_property
    @override
    def observations(self) -> Observations:
        tensor = SparseTensor(self.template, self.observed_flat_indices, self.observed_values)
        ordering = codecs.decode_ordering(self.tree.attrs, self.template)
        return SparseObservations.from_sparse(tensor, ordering=ordering)

    @override
    def get_outlier_mask(self, flat_indices: IndexArray) -> Bool[np.ndarray, " cell"]:
        return np.isin(flat_indices, self._working[WorkingKey.OUTLIERS].values)

    @override
    def get_imputation_types(self, flat_indices: IndexArray) -> Int[np.ndarray, " cell"]:
        index = COOIndex(self.shape, np.unravel_index(flat_indices, self.shape))
        is_missing = np.isnan(self.get_values(flat_indices))
        return np.where(
            is_missing, self.observations.classify_by_slice(index), np.int8(ImputationType.OBSERVED)
        )

    @override
    def predict_cells(self, flat_indices: IndexArray) -> PredictiveDistribution:
        query = self._get_cached_query(flat_indices)
        mean, sd = compute_draw_moments(query.sample_signal, *self.draw_shape)
        calibration = codecs.decode_calibration(self._working, len(self.shape))
        predictor = Predictor(self.noise, self.transformer, self.likelihood, calibration)
        padded_distribution = predictor.predict_from_moments(mean, sd, query.cell_index)
        distribution = padded_distribution.select_cells(np.arange(len(flat_indices)))
        imputation_types = self.get_imputation_types(flat_indices)
        return distribution.apply_scale_floor(imputation_types, len(self.observed_flat_indices))

    @override
    def get_cell_statistics(
        self, flat_indices: IndexArray, distribution: PredictiveDistribution
    ) -> dict[str, Float[np.ndarray, " cell"]]:
        return compute_cell_statistics(distribution, excluded_mask=np.zeros(len(flat_indices), bool))

    @override
    def _build_cell_sampler(self, flat_indices: IndexArray) -> CellSampler:
        sample_padded_cells = self._get_cached_query(flat_indices).sample_signal
        return lambda chain, draw: np.asarray(sample_padded_cells(chain, draw))[: len(flat_indices)]

    def _get_cached_query(self, flat_indices: IndexArray) -> _SparseQuery:
        """Reuse the last query if it had the same cells, so that their moments and draws share one cache."""
        query = self._last_query
        if query is None or not np.array_equal(query.flat_indices, flat_indices):
            index = COOIndex.from_flat_indices(flat_indices, self.shape)
            query = _SparseQuery(flat_indices, index, self._build_cached_sampler(index))
            self._last_query = query
        return query


def _cache_draws(sample_signal: SignalSampler) -> SignalSampler:
    """Keep draws in memory up to `_MAX_CACHE_SIZE`, since each may cost a solve over the whole tensor."""
    cache: dict[tuple[int, int], np.ndarray] = {}

    def sample_cached_signal(chain: int, draw: int) -> Any:
        signal = cache.get((chain, draw))
        if signal is None:
            signal = np.asarray(sample_signal(chain, draw))
            if (len(cache) + 1) * signal.size <= _MAX_CACHE_SIZE:
                cache[chain, draw] = signal
        return signal

    return sample_cached_signal
