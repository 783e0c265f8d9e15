"""Changes of basis and of rank, which warm-up applies to a core and its factors as small NumPy arrays.

Component r of a mode is column r of its factor, together with slice r of the core along that mode.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from bayestc.models.tucker.conditionals import compute_column_conditional
from bayestc.models.tucker.state import TuckerPriors, TuckerState

type Matrix = Float[np.ndarray, "_ _"]
type Vector = Float[np.ndarray, " _"]

_MIN_EIGENVALUE = 1e-12  # of a correlation matrix that is inverted


@dataclass(frozen=True)
class Components:
    """A core and its factors, in float64 and without padding."""

    core: Float[np.ndarray, "*ranks"]
    factors: tuple[Matrix, ...]

    @classmethod
    def from_state(cls, state: TuckerState) -> Components:
        factors = tuple(np.asarray(factor, float) for factor in state.factors)
        return cls(np.asarray(state.core, float), factors).truncate_to_ranks(state.get_ranks())

    @classmethod
    def sample_gaussian(
        cls, rng: np.random.Generator, shape: Sequence[int], ranks: Sequence[int]
    ) -> Components:
        """Return random components whose product has unit variance."""
        factors = tuple(
            rng.standard_normal((size, rank)) / np.sqrt(rank) for size, rank in zip(shape, ranks, strict=True)
        )
        return cls(rng.standard_normal(ranks), factors)

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.core.shape

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    def to_state(
        self,
        intercept: Float[Any, ""],
        padded_ranks: Sequence[int],
        priors: TuckerPriors,
        variance_floors: Sequence[Vector] = (),
    ) -> TuckerState:
        """Return a padded state, with column means and variances that are estimated from the factors."""
        factors = tuple(
            _pad_to_shape(factor, (len(factor), padded_rank))
            for factor, padded_rank in zip(self.factors, padded_ranks, strict=True)
        )
        conditionals = [compute_column_conditional(factor, priors) for factor in factors]
        marginals = [conditional.variance_marginal for conditional in conditionals]
        column_variances = tuple(
            np.array(marginal.rate / marginal.concentration, np.float32) for marginal in marginals
        )
        for variances, floors in zip(column_variances, variance_floors, strict=False):
            variances[: len(floors)] = np.maximum(variances[: len(floors)], floors)
        arrays = {
            "core": _pad_to_shape(self.core, padded_ranks),
            "factors": factors,
            "column_means": tuple(conditional.center for conditional in conditionals),
            "column_variances": column_variances,
            "ranks": np.array(self.ranks, np.int32),
        }
        return TuckerState(intercept=intercept, **jax.device_put(arrays))

    def reparameterize(self) -> Components:
        """Express the same signal in the basis that the prior favors, which Gibbs sweeps reach only slowly.

        The core is whitened, the columns are uncorrelated and sorted by decreasing variance, and all factors
        have the same scale.
        """
        rotated = self
        for mode, factor in enumerate(self.factors):
            unfolded_core = _unfold(rotated.core, mode)
            core_gram = unfolded_core @ unfolded_core.T / unfolded_core.shape[1]
            column_sums = factor.sum(0)
            scatter = factor.T @ factor - np.outer(column_sums, column_sums) / (len(factor) + 1)
            rotated, _ = rotated._diagonalize_mode(mode, core_gram, scatter)
        scales = np.sqrt([np.vdot(factor, factor) / len(factor) for factor in rotated.factors])
        common_scale = np.exp(np.log(scales).mean())
        factors = tuple(
            factor * (common_scale / scale) for factor, scale in zip(rotated.factors, scales, strict=True)
        )
        return Components(rotated.core, factors)

    def compute_hosvd(self, slice_precisions: Sequence[Vector]) -> tuple[Components, list[Vector]]:
        """Rotate to the higher-order SVD of the signal, with every slice weighted by its total precision.

        Also returns the squared singular values of each mode in decreasing order. They are the sums of
        squares of the components, in units of the noise variance.
        """
        total_precision = slice_precisions[0].sum()
        rotated = self
        squared_singular_values = []
        for mode in range(self.core.ndim):
            factor_grams = [
                (factor.T * (precision / total_precision)) @ factor
                for factor, precision in zip(rotated.factors, slice_precisions, strict=True)
            ]
            weighted_core = rotated.core
            for other_mode, factor_gram in enumerate(factor_grams):
                if other_mode != mode:
                    weighted_core = _multiply_mode(weighted_core, factor_gram, other_mode)
            core_gram = _unfold(weighted_core, mode) @ _unfold(rotated.core, mode).T
            rotated, eigenvalues = rotated._diagonalize_mode(mode, core_gram, factor_grams[mode])
            squared_singular_values.append(total_precision * eigenvalues)
        return rotated, squared_singular_values

    def truncate_to_ranks(self, ranks: Sequence[int]) -> Components:
        factors = tuple(factor[:, :rank] for factor, rank in zip(self.factors, ranks, strict=True))
        return Components(self.core[tuple(map(slice, ranks))], factors)

    def extend_to_ranks(
        self, ranks: Sequence[int], rng: np.random.Generator, relative_scale: float
    ) -> Components:
        """Append random components, whose columns have `relative_scale` times the scale of the smallest."""
        core = rng.standard_normal(ranks)
        core[tuple(map(slice, self.ranks))] = self.core
        factors = []
        for factor, rank in zip(self.factors, ranks, strict=True):
            sd = relative_scale * np.sqrt(np.mean(factor**2, 0).min())
            new_columns = rng.normal(0, sd, (len(factor), rank - factor.shape[1]))
            factors.append(np.hstack([factor, new_columns]))
        return Components(core, tuple(factors))

    def _diagonalize_mode(
        self, mode: int, core_gram: Matrix, factor_gram: Matrix
    ) -> tuple[Components, Vector]:
        """Change the basis of `mode` so that `core_gram` is the identity and `factor_gram` is diagonal.

        Also returns that diagonal, which is decreasing.
        """
        scales = np.sqrt(np.diag(core_gram))
        core_eigenvalues, core_eigenvectors = np.linalg.eigh(core_gram / np.outer(scales, scales))
        sds = np.sqrt(np.maximum(core_eigenvalues, _MIN_EIGENVALUE))
        root = scales[:, None] * core_eigenvectors * sds
        inverse_root = (core_eigenvectors / sds).T / scales

        eigenvalues, rotation = np.linalg.eigh(root.T @ factor_gram @ root)
        rotation = rotation[:, ::-1]
        factors = list(self.factors)
        factors[mode] = factors[mode] @ (root @ rotation)
        core = _multiply_mode(self.core, rotation.T @ inverse_root, mode)
        return Components(core, tuple(factors)), np.maximum(eigenvalues[::-1], 0)


def _unfold(core: np.ndarray, mode: int) -> Matrix:
    """Unfold in NumPy. The column order differs from that of `bayestc.linalg.tensor.unfold`."""
    return core.swapaxes(0, mode).reshape(core.shape[mode], -1)


def _multiply_mode(core: np.ndarray, matrix: Matrix, mode: int) -> np.ndarray:
    return (core.swapaxes(mode, -1) @ matrix.T).swapaxes(mode, -1)


def _pad_to_shape(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded
