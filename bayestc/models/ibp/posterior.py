"""The stored form of a fit.

The core is not stored. A draw holds the variables on which its conditional depends, and the PRNG key that
sampled it, so that it can be sampled again from the training data.
"""

from collections.abc import Mapping
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.linalg.cell_index import CellIndex
from bayestc.models.base import Term
from bayestc.models.ibp.state import CoreConditioningState
from bayestc.models.ibp.sweep import sample_core
from bayestc.models.ibp.unfolding_factory import create_unfolding
from bayestc.models.noise import Noise
from bayestc.models.posterior import DRAW_DIMS, Posterior, SignalSampler
from bayestc.models.structure import BinaryFeatures, Structure
from bayestc.runtime.random import wrap_key_data


def get_stored_variables(conditioning: CoreConditioningState, core_key: PRNGKeyArray) -> dict[str, Array]:
    """Return the variables of one draw, whose core `sample_core` produced from these arguments."""
    noise = conditioning.noise
    return {
        "features": conditioning.features.astype(jnp.int8),
        "core_means": conditioning.means,
        "core_variances": conditioning.variances,
        "noise_variance": noise.variance,
        **{f"noise_multipliers_{mode}": multipliers for mode, multipliers in enumerate(noise.multipliers)},
        "key": jax.random.key_data(core_key),
    }


class IBPPosterior(Posterior[Term]):
    """Posterior draws of an `IBPTucker` model."""

    @classmethod
    def from_draws(cls, term: Term, draws: Mapping[str, np.ndarray], unfolded_mode: int, order: int) -> Self:
        """Label the results of `get_stored_variables`, which are stacked as (chain, draw, ...)."""
        variable_dims = {
            "features": (f"mode_{unfolded_mode}", "feature"),
            "core_means": ("core_mean", "feature"),
            "core_variances": ("core_term",),
            "noise_variance": (),
            **{f"noise_multipliers_{mode}": (f"mode_{mode}",) for mode in range(order)},
            "key": ("key_word",),
        }
        variables = {name: ((*DRAW_DIMS, *dims), draws[name]) for name, dims in variable_dims.items()}
        return cls(term, xr.Dataset(variables, attrs={"unfolded_mode": unfolded_mode}))

    @property
    def unfolded_mode(self) -> int:
        return int(self.dataset.attrs["unfolded_mode"])

    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        has_core_means = self.dataset.sizes["core_term"] > 1
        unfolding = create_unfolding(
            data.index, data.observations.weights, self.unfolded_mode, has_core_means
        )
        unfolding = jax.device_put(unfolding.with_query_index(index))
        arrays = {name: variable.values for name, variable in self.dataset.data_vars.items()}

        def sample_signal(chain: int, draw: int) -> Float[Array, "*cells"]:
            def load_variable(name: str) -> Array:
                return jax.device_put(np.asarray(arrays[name][chain, draw], np.float32))

            multipliers = tuple(load_variable(f"noise_multipliers_{mode}") for mode in range(len(data.shape)))
            conditioning = CoreConditioningState(
                features=load_variable("features"),
                means=load_variable("core_means"),
                variances=load_variable("core_variances"),
                noise=Noise(load_variable("noise_variance"), multipliers),
            )
            with jax.enable_x64(True):
                core_key = wrap_key_data(arrays["key"][chain, draw])
                return sample_core(core_key, conditioning, data.observations, unfolding).signal

        return sample_signal

    def describe_structure(self) -> Structure:
        return Structure(features=BinaryFeatures(self.unfolded_mode, self.dataset["features"].values))
