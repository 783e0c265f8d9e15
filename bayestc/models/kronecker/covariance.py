"""The covariance of one mode, and its fixed-point updates on the log evidence.

An update compares two second moments of the whitened core along the mode: `data_moments`, from the data, and
`simulated_moments`, from a tensor simulated under the current prior. The evidence is stationary where they
are equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import fft
from scipy.linalg import solve_triangular

from bayestc.models.kronecker.kernels import CONSTANT_KERNEL_NAME, IDENTITY_KERNEL_NAME, KernelDictionary
from bayestc.models.kronecker.operators import CosineBasis, MatrixBasis
from bayestc.models.kronecker.positions import compute_median_spacing, compute_unique_lags, fit_regular_grid

MAX_DENSE_SIZE = 800  # a longer mode uses a cosine basis, unless it has features
_ROUNDING_ERROR_FRACTION = 8 * float(np.finfo(np.float32).eps)  # of the trace of a Gram matrix
_MIN_RELATIVE_EIGENVALUE = 1e-7
_INITIAL_STEP_SIZE = 0.8
_STEP_SIZE_GROWTH = 1.8
_MAX_STEP_SIZE = 20.0
_MAX_LOG_WEIGHT_CHANGE = 1.6
_MIN_KERNEL_WEIGHT = 1e-9

type Matrix = Float[np.ndarray, "size size"]
type Vector = Float[np.ndarray, " size"]


class KernelMixture(NamedTuple):
    """The weights of a dictionary's kernels, and the state of their optimizer."""

    weights: Float[np.ndarray, " kernel"]
    step_sizes: Float[np.ndarray, " kernel"]  # with the sign of each weight's last change

    @classmethod
    def create_uniform(cls, kernel_count: int) -> KernelMixture:
        return cls(np.full(kernel_count, 1 / kernel_count), np.zeros(kernel_count))

    def update_weights(
        self, data_moments: Float[np.ndarray, " kernel"], simulated_moments: Float[np.ndarray, " kernel"]
    ) -> KernelMixture:
        """Multiply each weight by a power of the ratio of its moments, and normalize.

        Similar kernels exchange weight slowly, so the step size grows while a weight keeps its direction.
        """
        log_ratios = np.log(np.maximum(data_moments, 1e-30) / np.maximum(simulated_moments, 1e-30))
        increased_step_sizes = np.minimum(_STEP_SIZE_GROWTH * np.abs(self.step_sizes), _MAX_STEP_SIZE)
        step_sizes = np.where(log_ratios * self.step_sizes > 0, increased_step_sizes, _INITIAL_STEP_SIZE)
        log_changes = np.clip(step_sizes * log_ratios, -_MAX_LOG_WEIGHT_CHANGE, _MAX_LOG_WEIGHT_CHANGE)
        weights = self.weights * np.exp(log_changes)
        weights = np.maximum(weights / weights.sum(), _MIN_KERNEL_WEIGHT)
        return KernelMixture(weights, step_sizes * np.sign(log_ratios))


class _Eigendecomposition(NamedTuple):
    eigenvalues: Vector  # in decreasing order
    eigenvectors: Matrix


@dataclass(frozen=True)
class DenseCovariance:
    """A mixture of kernels, or a full matrix that is shrunk toward that mixture. Its mean variance is 1."""

    dictionary: KernelDictionary
    kernel_matrices: Float[np.ndarray, "kernel size size"]
    mixture: KernelMixture
    slice_weights: Vector  # the mean precisions of the slices, under which `basis` is orthonormal
    full_covariance: Matrix | None = None

    @cached_property
    def mixture_matrix(self) -> Matrix:
        return np.tensordot(self.mixture.weights, self.kernel_matrices, axes=1)

    @cached_property
    def _eigendecomposition(self) -> _Eigendecomposition:
        covariance = self.mixture_matrix if self.full_covariance is None else self.full_covariance
        sqrt_weights = np.sqrt(self.slice_weights)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance * np.outer(sqrt_weights, sqrt_weights))
        eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]
        # With consistent signs, the same random core gives a similar simulated tensor at consecutive steps.
        reference_direction = np.random.default_rng(0).standard_normal(len(sqrt_weights))
        signs = np.where(reference_direction @ eigenvectors < 0, -1, 1)
        min_eigenvalue = _MIN_RELATIVE_EIGENVALUE * eigenvalues[0]
        return _Eigendecomposition(np.maximum(eigenvalues, min_eigenvalue), eigenvectors * signs)

    @property
    def spectrum(self) -> Vector:
        return self._eigendecomposition.eigenvalues

    @property
    def basis(self) -> MatrixBasis:
        vectors = self._eigendecomposition.eigenvectors / np.sqrt(self.slice_weights)[:, None]
        return MatrixBasis(vectors.astype(np.float32))

    @property
    def _whitening_matrix(self) -> Matrix:
        eigenvalues, eigenvectors = self._eigendecomposition
        return (eigenvectors * np.sqrt(self.slice_weights)[:, None] / np.sqrt(eigenvalues)).T

    def update_kernel_weights(
        self, data_moments: Matrix, simulated_moments: Matrix, slice_weights: Vector
    ) -> Self:
        whitening = self._whitening_matrix

        def project_on_kernels(moments: Matrix) -> Float[np.ndarray, " kernel"]:
            return np.tensordot(self.kernel_matrices, whitening.T @ moments @ whitening, axes=2)

        mixture = self.mixture.update_weights(
            project_on_kernels(data_moments), project_on_kernels(simulated_moments)
        )
        return replace(self, mixture=mixture, slice_weights=slice_weights, full_covariance=None)

    def update_full_covariance(
        self, data_moments: Matrix, simulated_moments: Matrix, slice_weights: Vector, shrinkage: float
    ) -> Self:
        """In whitened coordinates, transform the covariance by the symmetric matrix T that solves

        T (simulated_moments + s I) T = data_moments + s mixture_matrix, where s = shrinkage * size.
        """
        size = len(data_moments)
        # The moments are float32 Gram matrices, whose rounding error can give them negative eigenvalues.
        rounding_error = _ROUNDING_ERROR_FRACTION * np.trace(simulated_moments)
        prior_strength = max(shrinkage * size, rounding_error)
        whitening = self._whitening_matrix
        target = data_moments + prior_strength * whitening @ self.mixture_matrix @ whitening.T
        cholesky = np.linalg.cholesky(simulated_moments + prior_strength * np.eye(size))
        inverse_cholesky = solve_triangular(cholesky, np.eye(size), lower=True)
        transform = (
            inverse_cholesky.T @ _compute_matrix_sqrt(cholesky.T @ target @ cholesky) @ inverse_cholesky
        )
        root = self.basis.vectors * np.sqrt(self.spectrum) @ transform
        covariance = root @ root.T
        return replace(
            self, slice_weights=slice_weights, full_covariance=covariance / np.mean(np.diag(covariance))
        )


def _compute_matrix_sqrt(matrix: Matrix) -> Matrix:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * np.sqrt(np.maximum(eigenvalues, 1e-14 * eigenvalues[-1]))) @ eigenvectors.T


@dataclass(frozen=True)
class CosineCovariance:
    """A mixture of stationary kernels on a long mode, represented by their spectra. Moments are diagonals."""

    dictionary: KernelDictionary
    kernel_spectra: Float[np.ndarray, "kernel rank"]
    mixture: KernelMixture
    basis: CosineBasis
    slice_weights: Vector  # always 1, because the basis is fixed

    @cached_property
    def spectrum(self) -> Vector:
        spectrum = self.mixture.weights @ self.kernel_spectra
        return np.maximum(spectrum, _MIN_RELATIVE_EIGENVALUE * np.mean(spectrum))

    def update_kernel_weights(
        self, data_moments: Vector, simulated_moments: Vector, slice_weights: Vector
    ) -> Self:
        mixture = self.mixture.update_weights(
            self.kernel_spectra @ (data_moments / self.spectrum),
            self.kernel_spectra @ (simulated_moments / self.spectrum),
        )
        return replace(self, mixture=mixture)

    def update_full_covariance(
        self, data_moments: Vector, simulated_moments: Vector, slice_weights: Vector, shrinkage: float
    ) -> Self:
        """Update only the kernel weights: a long mode has too few fibres to estimate a full matrix."""
        return self.update_kernel_weights(data_moments, simulated_moments, slice_weights)


type Covariance = DenseCovariance | CosineCovariance


def has_dense_covariance(size: int, features: Float[np.ndarray, "size feature"] | None) -> bool:
    return size <= MAX_DENSE_SIZE or features is not None


def init_covariance(
    slice_weights: Vector,
    positions: Vector | None,
    periods: Sequence[float],
    features: Float[np.ndarray, "size feature"] | None,
) -> Covariance:
    """Return a covariance that weights all kernels equally. `positions` is None for an unordered mode."""
    if has_dense_covariance(len(slice_weights), features):
        return _init_dense_covariance(slice_weights, positions, tuple(periods), features)
    return _init_cosine_covariance(len(slice_weights), positions, tuple(periods))


def _init_dense_covariance(
    slice_weights: Vector,
    positions: Vector | None,
    periods: tuple[float, ...],
    features: Float[np.ndarray, "size feature"] | None,
) -> DenseCovariance:
    size = len(slice_weights)
    matrices = {IDENTITY_KERNEL_NAME: np.eye(size), CONSTANT_KERNEL_NAME: np.ones((size, size))}
    if positions is None:
        dictionary = KernelDictionary(features=features)
    else:
        lags, lag_indices = compute_unique_lags(positions)
        dictionary = KernelDictionary(
            positions, compute_median_spacing(positions), lags.max(), periods, features
        )
        for name, kernel in dictionary.stationary_kernels.items():
            matrices[name] = kernel(lags)[lag_indices]
    if features is not None:
        matrices.update(dictionary.evaluate_feature_kernels(features))
    mixture = KernelMixture.create_uniform(len(matrices))
    return DenseCovariance(dictionary, dictionary.stack_kernels(matrices), mixture, slice_weights)


def _init_cosine_covariance(
    size: int, positions: Vector | None, periods: tuple[float, ...]
) -> CosineCovariance:
    if positions is None:
        grid_indices, spacing = np.arange(size, dtype=np.int32), 1.0
    else:
        grid_indices, spacing = fit_regular_grid(positions)
    grid_size = fft.next_fast_len(int(grid_indices.max()) + 1, real=True)
    dictionary = KernelDictionary(positions, spacing, grid_size * spacing, periods)

    spectra = {
        IDENTITY_KERNEL_NAME: np.ones(grid_size),
        CONSTANT_KERNEL_NAME: grid_size * (np.arange(grid_size) == 0),
    }
    if kernels := dictionary.stationary_kernels:
        lags = np.arange(grid_size + 1)
        # With a triangular window, the transform is a kernel's variance along each cosine, so non-negative.
        windowed = np.array([kernel(lags * spacing) for kernel in kernels.values()]) * (1 - lags / grid_size)
        spectra.update(zip(kernels, np.maximum(fft.dct(windowed, type=1)[:, :grid_size], 0), strict=True))
    return CosineCovariance(
        dictionary,
        dictionary.stack_kernels(spectra),
        KernelMixture.create_uniform(len(spectra)),
        CosineBasis.from_grid_indices(grid_indices, grid_size),
        slice_weights=np.ones(size),
    )
