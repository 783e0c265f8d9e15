"""The base class of all fitted models. It is the only view of a model that `bayestc.results` has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.linalg.cell_index import CellIndex
from bayestc.linalg.moments import MomentAccumulator, Moments, compute_moments
from bayestc.models.new_slices import NewSlicePosterior, NewSlices
from bayestc.models.structure import Structure
from bayestc.runtime.devices import use_full_precision
from bayestc.runtime.parallel import parallel_map

# Maps the position (chain, draw) of a stored draw to its standardized signal.
type SignalSampler = Callable[[int, int], Float[Array, "*cells"]]

DRAW_DIMS = ("chain", "draw")
_PSEUDO_VALUES_KEY = "stand_in_values"
_PSEUDO_WEIGHTS_KEY = "stand_in_weights"
_ACCUMULATOR_COUNT = 2  # fixed, so that rounding does not depend on the number of cores


class Posterior[TermT](ABC):
    """A compact representation of a fit, from which any draw of any cell can be reconstructed.

    `dataset` is stored as the ``factors`` group. It has the dimensions `DRAW_DIMS`, mode ``m`` has the
    dimension ``mode_m``, and its attributes are strings or numbers. Subclasses name its variables with
    literals, which are part of the file format.
    """

    def __init__(self, term: TermT, dataset: xr.Dataset) -> None:
        self.term = term
        self.dataset = dataset

    @abstractmethod
    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        """Return a function that reconstructs a draw at the cells of `index`, given the training `data`."""

    def compute_moments(self, data: TrainingData, index: CellIndex) -> Moments:
        """Return the mean and standard deviation of the signal at the cells of `index`."""
        with use_full_precision():
            sample_signal = self.build_signal_sampler(data, index)
        return compute_draw_moments(sample_signal, self.dataset.sizes["chain"], self.dataset.sizes["draw"])

    def describe_structure(self) -> Structure:
        return Structure()

    def predict_new_slices(self, data: TrainingData, new_slices: NewSlices) -> NewSlicePosterior:
        """Return the posterior of `new_slices`. Subclasses that support prediction override this."""
        raise NotImplementedError

    @classmethod
    def supports_new_slices(cls) -> bool:
        return cls.predict_new_slices is not Posterior.predict_new_slices

    def with_pseudo_observations(self, observations: WeightedObservations) -> Self:
        """Return a copy that stores the Gaussian approximation on which its draws are conditioned."""
        dims = [f"mode_{mode}" for mode in range(observations.values.ndim)]
        variables = {
            _PSEUDO_VALUES_KEY: (dims, np.asarray(observations.values)),
            _PSEUDO_WEIGHTS_KEY: (dims, np.asarray(observations.weights)),
        }
        return type(self)(self.term, self.dataset.assign(variables))

    def restore_pseudo_observations(self, data: TrainingData) -> TrainingData:
        """Return `data` with the stored pseudo-observations, if there are any, as its observations."""
        if _PSEUDO_VALUES_KEY not in self.dataset:
            return data
        values = jnp.asarray(self.dataset[_PSEUDO_VALUES_KEY].values)
        weights = jnp.asarray(self.dataset[_PSEUDO_WEIGHTS_KEY].values)
        return data.with_observations(data.observations._replace(values=values, weights=weights))


@use_full_precision()
def compute_draw_moments(sample_signal: SignalSampler, chain_count: int, draw_count: int) -> Moments:
    """Accumulate the moments of all draws without holding more than one draw per thread."""
    center = sample_signal(0, 0)
    positions = list(product(range(chain_count), range(draw_count)))

    def accumulate_draws(offset: int) -> MomentAccumulator:
        accumulator = MomentAccumulator.from_center(center)
        for chain, draw in positions[offset::_ACCUMULATOR_COUNT]:
            accumulator, _ = jax.block_until_ready(accumulator.add_draws(sample_signal(chain, draw)))
        return accumulator

    return compute_moments(parallel_map(accumulate_draws, range(_ACCUMULATOR_COUNT)), len(positions))
