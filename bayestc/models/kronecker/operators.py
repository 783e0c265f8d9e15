"""The eigenbases of the modes, and the linear operator that maps a whitened core to the signal."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import fft
from jaxtyping import Array, Float, Int

from bayestc.linalg.tensor import mode_dot, multi_mode_dot


class MatrixBasis(NamedTuple):
    """A basis that is stored as the columns of a matrix. Methods multiply a tensor along `mode`."""

    vectors: Float[Any, "size rank"]

    def matvec(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        return mode_dot(tensor, self.vectors, mode)

    def rmatvec(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        return mode_dot(tensor, self.vectors.T, mode)

    def rmatvec_squared(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        """Multiply by the transpose of the elementwise square of the basis."""
        return mode_dot(tensor, self.vectors.T**2, mode)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CosineBasis:
    """Cosines on a regular grid, evaluated at `grid_indices`. They nearly diagonalize a stationary kernel."""

    grid_indices: Int[np.ndarray, " size"]
    grid_size: int = field(metadata={"static": True})
    is_contiguous: bool = field(metadata={"static": True})  # the indices 0, 1, 2, ... need no scatter

    @classmethod
    def from_grid_indices(cls, grid_indices: Int[np.ndarray, " size"], grid_size: int) -> CosineBasis:
        return cls(grid_indices, grid_size, np.array_equal(grid_indices, np.arange(len(grid_indices))))

    def matvec(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        return fft.idct(tensor, axis=mode, norm="ortho")[self._get_indexer(mode)]

    def rmatvec(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        grid_points = jnp.zeros(self._get_grid_shape(tensor, mode), tensor.dtype).at[self._get_indexer(mode)]
        gridded = grid_points.set(tensor) if self.is_contiguous else grid_points.add(tensor)
        return fft.dct(gridded, axis=mode, norm="ortho")

    def rmatvec_squared(self, tensor: Float[Array, "..."], mode: int) -> Float[Array, "..."]:
        """Approximate `MatrixBasis.rmatvec_squared`, with each squared cosine replaced by its mean."""
        grid_mean = tensor.sum(mode, keepdims=True) / self.grid_size
        return jnp.broadcast_to(grid_mean, self._get_grid_shape(tensor, mode))

    def _get_indexer(self, mode: int) -> tuple:
        mode_indexer = slice(len(self.grid_indices)) if self.is_contiguous else self.grid_indices
        return (slice(None),) * mode + (mode_indexer,)

    def _get_grid_shape(self, tensor: Float[Array, "..."], mode: int) -> tuple[int, ...]:
        return (*tensor.shape[:mode], self.grid_size, *tensor.shape[mode + 1 :])


type Basis = MatrixBasis | CosineBasis


class SpectralOperator(NamedTuple):
    """A square root of the prior covariance, as a `LinearOperator`."""

    bases: tuple[Basis, ...]
    prior_sds: Float[Array, "*ranks"]  # of the coefficient of each product of basis vectors

    def matvec(self, core: Float[Array, "*ranks"]) -> Float[Array, "*shape"]:
        tensor = self.prior_sds * core
        if matrices := self._get_matrices():
            return multi_mode_dot(tensor, matrices)
        for mode, basis in enumerate(self.bases):
            tensor = basis.matvec(tensor, mode)
        return tensor

    def rmatvec(self, tensor: Float[Array, "*shape"]) -> Float[Array, "*ranks"]:
        if matrices := self._get_matrices():
            return self.prior_sds * multi_mode_dot(tensor, [matrix.T for matrix in matrices])
        for mode, basis in reversed(list(enumerate(self.bases))):
            tensor = basis.rmatvec(tensor, mode)
        return self.prior_sds * tensor

    def compute_gradient(
        self,
        coefficients: Float[Array, "*ranks"],
        precision: Float[Array, "*shape"],
        values: Float[Array, "*shape"],
    ) -> Float[Array, "*ranks"]:
        return self.rmatvec(precision * (values - self.matvec(coefficients)))

    def compute_gram_diagonal(self, precision: Float[Array, "*shape"]) -> Float[Array, "*ranks"]:
        diagonal = precision
        for mode, basis in reversed(list(enumerate(self.bases))):
            diagonal = basis.rmatvec_squared(diagonal, mode)
        return self.prior_sds**2 * diagonal

    def _get_matrices(self) -> list[Float[Array, "_size _rank"]] | None:
        """Return the matrix of every mode, or None if any mode has a cosine basis."""
        matrices = [basis.vectors for basis in self.bases if isinstance(basis, MatrixBasis)]
        return matrices if len(matrices) == len(self.bases) else None
