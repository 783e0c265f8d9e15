"""A fitted Kronecker model, and its ``factors`` group.

The group holds the hyperparameters, the posterior mean and one PRNG key per draw, from which a solve
reconstructs that draw. With independent blocks, every variable except ``key`` has the dimension ``part``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, Int, UInt32
from scipy import fft

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.linalg.cell_index import CellIndex
from bayestc.models.base import Term
from bayestc.models.kronecker.blocks import merge_signals, split_observations
from bayestc.models.kronecker.conditional import LinearSystem, SignalConditional
from bayestc.models.kronecker.covariance import Covariance
from bayestc.models.kronecker.kernels import KernelDictionary
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.new_slices.kernel import WeightedKernels
from bayestc.models.kronecker.new_slices.posterior import KroneckerNewSlicePosterior
from bayestc.models.kronecker.operators import Basis, CosineBasis, MatrixBasis
from bayestc.models.kronecker.prior import SpectralPrior, build_operator
from bayestc.models.kronecker.state import HyperparameterState
from bayestc.models.new_slices import NewSlicePosterior, NewSlices
from bayestc.models.noise import Noise
from bayestc.models.posterior import DRAW_DIMS, Posterior, SignalSampler
from bayestc.models.structure import ModeCovariance, Structure
from bayestc.runtime.random import wrap_key_data


class KroneckerPosterior(Posterior[Term]):
    @classmethod
    def from_states(
        cls,
        term: Term,
        states: Sequence[HyperparameterState],
        independent_mode: int | None,
        key_data: UInt32[np.ndarray, "chain draw 2"],
    ) -> Self:
        """Build the posterior from the final state of each block and the PRNG key of each draw."""
        blocks = [_encode_block(state) for state in states]
        if independent_mode is None:
            (dataset,) = blocks
        else:
            # The outer join pads with NaN the blocks that have fewer periods, and so fewer kernels.
            dataset = xr.concat(blocks, "part", join="outer").rename({f"mode_{independent_mode}": "single"})
            dataset.attrs["separate_mode"] = independent_mode
        return cls(term, dataset.assign(key=((*DRAW_DIMS, "word"), key_data)))

    @property
    def independent_mode(self) -> int | None:
        mode = self.dataset.attrs.get("separate_mode")
        return None if mode is None else int(mode)

    def build_signal_sampler(self, data: TrainingData, index: CellIndex) -> SignalSampler:
        """The model supports only dense data, so `index` is always the whole tensor."""
        conditionals = self._decode_conditionals(data)
        independent_mode = self.independent_mode
        key_data = self.dataset["key"].values

        def sample_signal(chain: int, draw: int) -> Float[Array, "*shape"]:
            key = wrap_key_data(key_data[chain, draw])
            signals = [
                conditional.sample_signal(key, block_index).signal
                for block_index, conditional in enumerate(conditionals)
            ]
            return merge_signals(signals, independent_mode)

        return sample_signal

    def predict_new_slices(self, data: TrainingData, new_slices: NewSlices) -> NewSlicePosterior:
        if new_slices.axis == self.independent_mode:
            raise ValueError(
                f"New slices of mode {data.modes[new_slices.axis].name!r} cannot be predicted, because the "
                "fit models the slices of that mode as independent. Refit with Kronecker(separate=False), or "
                "complete the new slices on their own."
            )
        block_kernels = [_decode_kernels(block, new_slices.axis) for block in self._list_blocks()]
        return KroneckerNewSlicePosterior.from_blocks(
            self._decode_conditionals(data), block_kernels, self.independent_mode, new_slices
        )

    def describe_structure(self) -> Structure:
        covariances = [
            [_decode_covariance(block, mode) for mode in range(block["mean"].ndim)]
            for block in self._list_blocks()
        ]
        return Structure(covariances=covariances, independent_mode=self.independent_mode)

    def _list_blocks(self) -> list[xr.Dataset]:
        if self.independent_mode is None:
            return [self.dataset]
        return [self.dataset.isel(part=block_index) for block_index in range(self.dataset.sizes["part"])]

    def _decode_conditionals(self, data: TrainingData) -> list[SignalConditional]:
        block_observations = split_observations(data.observations, self.independent_mode)
        return [
            _decode_conditional(block, observations)
            for block, observations in zip(self._list_blocks(), block_observations, strict=True)
        ]


@dataclass(frozen=True)
class _DenseModeCovariance:
    matrix: Float[np.ndarray, "size size"]

    @property
    def is_stationary(self) -> bool:
        return False

    def compute_matrix(self, selection: slice) -> Float[np.ndarray, "slice slice"]:
        return self.matrix[selection, selection].astype(float)


@dataclass(frozen=True)
class _CosineModeCovariance:
    spectrum: Float[np.ndarray, " rank"]
    grid_indices: Int[np.ndarray, " size"]

    @property
    def is_stationary(self) -> bool:
        return True

    def compute_matrix(self, selection: slice) -> Float[np.ndarray, "slice slice"]:
        one_hot = self.grid_indices[selection, None] == np.arange(len(self.spectrum))
        basis_rows = fft.dct(one_hot, norm="ortho")
        return basis_rows * self.spectrum @ basis_rows.T


def _encode_block(state: HyperparameterState) -> xr.Dataset:
    hyperparameters = state.hyperparameters
    modes = range(len(hyperparameters.covariances))
    block = xr.Dataset(
        {
            "mean": ([f"mode_{mode}" for mode in modes], np.asarray(state.signal)),
            "interaction": ([f"knot_{mode}" for mode in modes], hyperparameters.interaction),
            "noise_variance": hyperparameters.noise.variance,
        }
    )
    for mode in modes:
        mode_dim, rank_dim = f"mode_{mode}", f"rank_{mode}"
        basis = hyperparameters.prior.bases[mode]
        spectrum = hyperparameters.prior.spectra[mode]
        block.update(_encode_kernels(hyperparameters.covariances[mode], mode))
        block[f"spectrum_{mode}"] = (rank_dim, spectrum)
        block[f"metric_{mode}"] = (mode_dim, np.asarray(hyperparameters.system.slice_weights[mode]))
        block[f"noise_{mode}"] = (mode_dim, hyperparameters.noise.multipliers[mode])
        if isinstance(basis, MatrixBasis):
            covariance = (basis.vectors * spectrum) @ basis.vectors.T
            block[f"basis_{mode}"] = ((mode_dim, rank_dim), basis.vectors)
            block[f"covariance_{mode}"] = ((mode_dim, f"other_{mode}"), covariance)
        else:
            block[f"slots_{mode}"] = (mode_dim, basis.grid_indices)
    return block


def _decode_conditional(block: xr.Dataset, observations: WeightedObservations) -> SignalConditional:
    modes = range(observations.values.ndim)
    bases = [_decode_basis(block, mode) for mode in modes]
    spectra = [block[f"spectrum_{mode}"].values for mode in modes]
    has_matrix_basis = [isinstance(basis, MatrixBasis) for basis in bases]
    system = LinearSystem(
        operator=build_operator(SpectralPrior.from_spectra(bases, spectra, block["interaction"].values)),
        slice_weights=tuple(block[f"metric_{mode}"].values for mode in modes),
        noise=Noise(block["noise_variance"].values, tuple(block[f"noise_{mode}"].values for mode in modes)),
        missingness=MissingnessPattern.from_weights(np.asarray(observations.weights), has_matrix_basis),
    )
    return SignalConditional(jax.device_put(system), observations, jax.device_put(block["mean"].values))


def _decode_basis(block: xr.Dataset, mode: int) -> Basis:
    if f"basis_{mode}" in block:
        return MatrixBasis(block[f"basis_{mode}"].values)
    return CosineBasis.from_grid_indices(block[f"slots_{mode}"].values, block.sizes[f"rank_{mode}"])


def _decode_covariance(block: xr.Dataset, mode: int) -> ModeCovariance:
    if f"covariance_{mode}" in block:
        return _DenseModeCovariance(block[f"covariance_{mode}"].values)
    return _CosineModeCovariance(block[f"spectrum_{mode}"].values, block[f"slots_{mode}"].values)


def _encode_kernels(covariance: Covariance, mode: int) -> xr.Dataset:
    dictionary = covariance.dictionary
    weights = covariance.mixture.weights
    lengths = np.array([dictionary.spacing, dictionary.span, *dictionary.periods])
    kernel_dim, length_dim = f"kernel_{mode}", f"length_{mode}"
    dataset = xr.Dataset(
        {f"weights_{mode}": (kernel_dim, weights), f"lengths_{mode}": (length_dim, lengths)},
        coords={kernel_dim: np.arange(len(weights)), length_dim: np.arange(len(lengths))},
    )
    if dictionary.positions is not None:
        dataset[f"positions_{mode}"] = (f"mode_{mode}", dictionary.positions)
    if dictionary.features is not None:
        dataset[f"features_{mode}"] = ((f"mode_{mode}", f"feature_{mode}"), dictionary.features)
    return dataset


def _decode_kernels(block: xr.Dataset, mode: int) -> WeightedKernels:
    positions = block[f"positions_{mode}"].values if f"positions_{mode}" in block else None
    features = block[f"features_{mode}"].values if f"features_{mode}" in block else None
    spacing, span, *periods = block[f"lengths_{mode}"].dropna(f"length_{mode}").values
    weights = block[f"weights_{mode}"].dropna(f"kernel_{mode}").values
    dictionary = KernelDictionary(positions, spacing, span, tuple(periods), features)
    return WeightedKernels(dictionary, dictionary.label_weights(weights))
