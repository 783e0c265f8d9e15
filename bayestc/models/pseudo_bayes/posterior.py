"""A fitted pseudo-Bayesian model, and its ``factors`` group.

The covariance of mode ``m`` is ``root_m @ root_m.T``. The estimate is ``level`` plus ``core`` multiplied by
every root. Each draw is stored as its ``key`` and ``offset_scale``, from which one solve reconstructs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from jaxtyping import Array, Float, UInt32

from bayestc.data.training import TrainingData
from bayestc.linalg.cell_index import CellIndex
from bayestc.linalg.tensor import get_other_modes, unfold_on_host
from bayestc.models.base import Term
from bayestc.models.noise import Noise
from bayestc.models.posterior import DRAW_DIMS, Posterior, SignalSampler
from bayestc.models.pseudo_bayes.descent import Parameters
from bayestc.models.pseudo_bayes.draws import recover_format_1_offset_scale, solve_draw
from bayestc.models.pseudo_bayes.linearization import JacobianOperator
from bayestc.models.pseudo_bayes.truncation import pad_ranks
from bayestc.models.structure import Structure
from bayestc.runtime.random import wrap_key_data


class PseudoBayesPosterior(Posterior[Term]):
    @classmethod
    def from_estimate(
        cls,
        term: Term,
        parameters: Parameters,
        ranks: Sequence[int],
        noise: Noise,
        key_data: UInt32[np.ndarray, "chain draw 2"],
        offset_scales: Float[np.ndarray, "chain draw"],
        *,
        nu: float,
        converged: bool,
    ) -> Self:
        """Build the posterior from `parameters`, without their padding, and the inputs of each draw."""
        component_dims = [f"component_{mode}" for mode in range(len(ranks))]
        variables = {
            "core": (component_dims, np.asarray(parameters.core)[*map(slice, ranks)]),
            "level": ((), np.asarray(parameters.intercept)),
            "rank": ("mode", np.array(ranks)),
            "noise_variance": ((), np.asarray(noise.variance)),
            "key": ((*DRAW_DIMS, "word"), key_data),
            "offset_scale": (DRAW_DIMS, offset_scales),
        }
        for mode, rank in enumerate(ranks):
            root = np.asarray(parameters.roots[mode])[:, :rank]
            variables[f"root_{mode}"] = ((f"mode_{mode}", component_dims[mode]), root)
            variables[f"noise_{mode}"] = (f"mode_{mode}", np.asarray(noise.multipliers[mode]))
        return cls(term, xr.Dataset(variables, attrs={"converged": int(converged), "nu": nu}))

    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        """The model supports only dense data, so `index` is always the whole tensor."""
        dataset = self.dataset
        parameters = Parameters(self._get_roots(), dataset["core"].values, dataset["level"].values)
        jacobian = JacobianOperator.from_parameters(pad_ranks(parameters), data.observations)
        multipliers = tuple(dataset[f"noise_{mode}"].values for mode in range(len(data.shape)))
        noise = Noise(dataset["noise_variance"].values, multipliers)
        key_data = dataset["key"].values
        if "offset_scale" in dataset:
            offset_scales = dataset["offset_scale"].values
        else:
            offset_scales = np.apply_along_axis(recover_format_1_offset_scale, -1, key_data)

        def sample_signal(chain: int, draw: int) -> Float[Array, "*shape"]:
            key = wrap_key_data(key_data[chain, draw])
            return solve_draw(
                key, offset_scales[chain, draw].item(), jacobian, noise, data.observations
            ).signal

        return sample_signal

    def describe_structure(self) -> Structure:
        roots, core = self._get_roots(), self.dataset["core"].values
        return Structure(
            ranks=tuple(self.dataset["rank"].values.tolist()),
            covariances=[[_SignalCovariance(roots, core, mode) for mode in range(core.ndim)]],
            optimizer_converged=bool(self.dataset.attrs["converged"]),
        )

    def _get_roots(self) -> tuple[Float[np.ndarray, "_size _rank"], ...]:
        return tuple(self.dataset[f"root_{mode}"].values for mode in range(self.dataset["core"].ndim))


@dataclass(frozen=True)
class _SignalCovariance:
    """The sample covariance between the slices of the estimate along `mode`.

    ``root @ root.T`` spans the same subspace, but its eigenvalues are penalty weights and not variances, so
    its correlations are not those of the signal.
    """

    roots: tuple[Float[np.ndarray, "_size _rank"], ...]
    core: Float[np.ndarray, "*ranks"]
    mode: int

    @property
    def is_stationary(self) -> bool:
        return False

    def compute_matrix(self, selection: slice) -> Float[np.ndarray, "slice slice"]:
        components = self.core.astype(float)
        for mode in get_other_modes(self.core.ndim, self.mode):
            components = np.moveaxis(np.tensordot(self.roots[mode], components, (1, mode)), 0, mode)
        component_covariance = np.atleast_2d(np.cov(unfold_on_host(components, self.mode), bias=True))
        rows = self.roots[self.mode][selection]
        return rows @ component_covariance @ rows.T
