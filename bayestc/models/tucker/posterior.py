"""The stored draws of a Tucker model, and the keys under which a result holds them."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, ArrayLike, Float, Int

from bayestc.data.training import TrainingData
from bayestc.linalg.cell_index import CellIndex
from bayestc.linalg.moments import MomentAccumulator, Moments, compute_moments
from bayestc.models.new_slices import NewSlicePosterior, NewSlices
from bayestc.models.posterior import DRAW_DIMS, Posterior, SignalSampler
from bayestc.models.structure import Structure
from bayestc.models.tucker.new_slices import TuckerDraws, TuckerNewSlicePosterior
from bayestc.models.tucker.state import TuckerPriors, TuckerState, reconstruct_signal, reconstruct_signal_jit
from bayestc.runtime.chunking import map_chunks
from bayestc.runtime.devices import use_full_precision


class HasTuckerPriors(Protocol):
    """The part of `Tucker` on which its posterior depends."""

    @property
    def priors(self) -> TuckerPriors: ...


def get_stored_variables(state: TuckerState) -> dict[str, ArrayLike]:
    """Return the arrays of one draw, still padded, under their keys in the ``factors`` group."""
    factors = {f"factor_{mode}": factor for mode, factor in enumerate(state.factors)}
    return {**factors, "core": state.core, "level": state.intercept}


class TuckerPosterior(Posterior[HasTuckerPriors]):
    """Stores the core, the factors and the intercept of every draw, and the ranks that all draws have."""

    @classmethod
    def from_draws(
        cls, term: HasTuckerPriors, draws: Mapping[str, np.ndarray], ranks: Int[np.ndarray, " mode"]
    ) -> Self:
        """Remove the padding from `get_stored_variables`, stacked as (chain, draw, ...)."""
        component_dims = [f"component_{mode}" for mode in range(len(ranks))]
        core = draws["core"][:, :, *map(slice, ranks)]
        variables = {"core": xr.Variable((*DRAW_DIMS, *component_dims), core)}
        for mode, rank in enumerate(ranks):
            dims = (*DRAW_DIMS, f"mode_{mode}", component_dims[mode])
            variables[f"factor_{mode}"] = xr.Variable(dims, draws[f"factor_{mode}"][..., :rank])
        variables["level"] = xr.Variable(DRAW_DIMS, draws["level"])
        variables["rank"] = xr.Variable("mode", ranks)
        return cls(term, xr.Dataset(variables))

    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        cores = self.dataset["core"].values
        factor_draws = self._get_factor_draws()
        intercepts = self.dataset["level"].values
        ops = index.ops

        def sample_signal(chain: int, draw: int) -> Float[Array, "*cells"]:
            factors = tuple(values[chain, draw] for values in factor_draws)
            return reconstruct_signal_jit(cores[chain, draw], factors, intercepts[chain, draw], ops)

        return sample_signal

    @use_full_precision()
    def compute_moments(self, data: TrainingData, index: CellIndex) -> Moments:
        """Return the moments of the signal. A dense tensor is processed in chunks that fit in the cache."""
        if index.is_sparse:
            return super().compute_moments(data, index)
        cores, (first_factors, *other_factors), intercepts = self._concatenate_chains()
        other_factors = jax.device_put(other_factors)

        def compute_chunk_moments(rows: slice) -> Moments:
            accumulator = _accumulate_moments(cores, [first_factors[:, rows], *other_factors], intercepts)
            return compute_moments([accumulator], len(intercepts))

        return Moments(*map_chunks(compute_chunk_moments, index.shape))

    def describe_structure(self) -> Structure:
        return Structure(ranks=tuple(self.dataset["rank"].values.tolist()))

    def predict_new_slices(self, data: TrainingData, new_slices: NewSlices) -> NewSlicePosterior:
        new_slices.check_features(None)
        return TuckerNewSlicePosterior.from_draws(self._concatenate_chains(), self.term.priors, new_slices)

    def _get_factor_draws(self) -> list[Float[np.ndarray, "chain draw _size _rank"]]:
        return [self.dataset[f"factor_{mode}"].values for mode in range(self.dataset.sizes["mode"])]

    def _concatenate_chains(self) -> TuckerDraws:
        return TuckerDraws(
            core=np.concatenate(self.dataset["core"].values),
            factors=tuple(np.concatenate(values) for values in self._get_factor_draws()),
            intercept=np.concatenate(self.dataset["level"].values),
        )


@jax.jit
def _accumulate_moments(
    cores: Float[Array, "draw *ranks"],
    factor_draws: Sequence[Float[Array, "draw _size _rank"]],
    intercepts: Float[Array, " draw"],
) -> MomentAccumulator:
    def add_draw(accumulator: MomentAccumulator, draw: tuple) -> tuple[MomentAccumulator, None]:
        accumulator, _ = accumulator.add_draws(reconstruct_signal(*draw))
        return accumulator, None

    first_signal = reconstruct_signal(cores[0], [values[0] for values in factor_draws], intercepts[0])
    accumulator = MomentAccumulator.from_center(first_signal)
    accumulator, _ = jax.lax.scan(add_draw, accumulator, (cores, factor_draws, intercepts))
    return accumulator
