"""The distribution of one block's new slices given its training slices, before they are observed."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import fft

from bayestc.linalg.tensor import get_other_modes, reshape_for_broadcast, unfold
from bayestc.models.kronecker.conditional import SignalConditional
from bayestc.models.kronecker.covariance import MAX_DENSE_SIZE
from bayestc.models.kronecker.kernels import KernelDictionary
from bayestc.models.kronecker.new_slices.innovation import InnovationOperator
from bayestc.models.kronecker.new_slices.kernel import JITTER, WeightedKernels
from bayestc.models.kronecker.operators import Basis, MatrixBasis
from bayestc.models.new_slices import NewSlices

_MAX_PRINCIPAL_COMPONENT_COUNT = 24
_MIN_PRINCIPAL_FRACTION = 0.1  # of the innovation's variance
_MIN_RELATIVE_SLICE_PRECISION = 0.01

type Matrix = Float[np.ndarray, "_ _"]


class NewSlicePrior(NamedTuple):
    """In shapes, ``rank`` indexes the basis of the extended mode, and ``component`` the other bases."""

    bases: tuple[Basis, ...]
    core_shape: tuple[int, ...]
    axis: int
    mean: Float[np.ndarray, "*shape"]
    conditional_covariance: Float[np.ndarray, "new new"]  # under the kernel, given the training slices
    residual_variance: Float[np.ndarray, " component"]  # that the principal components do not explain
    principal_components: Float[np.ndarray, "principal component"]
    regression_in_basis: Float[np.ndarray, "new rank"]  # the weight of each training component in `mean`
    posterior_variance: Float[np.ndarray, "rank component"]  # of the training components

    @classmethod
    def from_conditional(
        cls, conditional: SignalConditional, kernels: WeightedKernels, new_slices: NewSlices
    ) -> NewSlicePrior:
        axis = new_slices.axis
        operator = conditional.system.operator
        basis = operator.bases[axis]
        projected_mean, prior_variance, posterior_variance = (
            np.asarray(unfolding, float) for unfolding in _unfold_moments(conditional, axis)
        )

        mode_size = conditional.mean.shape[axis]
        if isinstance(basis, MatrixBasis):
            training_indices = np.arange(mode_size)
        else:
            training_indices = _select_nearest_slices(kernels.dictionary, new_slices, mode_size)
        joint_matrix = kernels.compute_joint_matrix(
            training_indices, new_slices, apply_window=not isinstance(basis, MatrixBasis)
        )
        regression = _KernelRegression.from_joint_matrix(joint_matrix, len(training_indices))

        # For each component of the other modes, compute a slice's variance in the kernel's units. The
        # marginal variance is an arithmetic mean over this mode's components, and the variance given the
        # other slices is a harmonic mean.
        rank_weights = np.mean(_project_on_basis(regression.whitening, training_indices, basis) ** 2, axis=0)
        marginal_variance = conditional_variance = rank_weights @ prior_variance
        if isinstance(basis, MatrixBasis):
            slice_weights = np.asarray(conditional.system.slice_weights[axis])
            dual_basis = regression.kernel_root.T * slice_weights @ np.asarray(basis.vectors)
            conditional_variance = 1 / (
                np.mean(dual_basis**2, axis=0) @ (1 / np.maximum(prior_variance, 1e-30))
            )

        # The principal components take the fraction of the variance that the other slices explain.
        principal_fraction = max(
            1 - conditional_variance.sum() / marginal_variance.sum(), _MIN_PRINCIPAL_FRACTION
        )
        slice_scale = np.sqrt(principal_fraction / len(training_indices))
        whitened_slices = slice_scale * regression.whitening @ projected_mean[training_indices]
        principal_components = _compute_principal_components(whitened_slices)
        truncated_variance = np.maximum(
            np.sum(whitened_slices**2, axis=0) - np.sum(principal_components**2, axis=0), 0
        )
        residual_variance = (
            np.minimum(conditional_variance, (1 - principal_fraction) * marginal_variance)
            + truncated_variance
            + principal_fraction * rank_weights @ posterior_variance
        )

        training_mean = np.asarray(conditional.mean).take(training_indices, axis)
        mean = np.moveaxis(np.tensordot(regression.coefficients, training_mean, axes=(1, axis)), 0, axis)
        return cls(
            bases=operator.bases,
            core_shape=_replace_item(operator.prior_sds.shape, axis, new_slices.size),
            axis=axis,
            mean=mean.astype(np.float32),
            conditional_covariance=regression.conditional_covariance,
            residual_variance=residual_variance,
            principal_components=principal_components.astype(np.float32),
            regression_in_basis=_project_on_basis(regression.coefficients, training_indices, basis),
            posterior_variance=posterior_variance,
        )

    def build_operator(self, precision: Float[np.ndarray, "*shape"]) -> InnovationOperator:
        """Make the basis of the new slices orthogonal under their precisions, so that PCG converges fast."""
        slice_precisions = precision.sum(get_other_modes(precision.ndim, self.axis), dtype=float)
        relative_precisions = slice_precisions / max(slice_precisions.max(), 1e-30)
        sqrt_weights = np.sqrt(np.maximum(relative_precisions, _MIN_RELATIVE_SLICE_PRECISION))
        eigenvalues, eigenvectors = np.linalg.eigh(
            self.conditional_covariance * np.outer(sqrt_weights, sqrt_weights)
        )
        eigenvalues = np.maximum(eigenvalues, JITTER * sqrt_weights.min() ** 2)[:, None]
        mean_variance = (
            eigenvectors.T * sqrt_weights @ self.regression_in_basis
        ) ** 2 @ self.posterior_variance
        basis: Basis = MatrixBasis((eigenvectors / sqrt_weights[:, None]).astype(np.float32))
        operator = InnovationOperator(
            bases=_replace_item(self.bases, self.axis, basis),
            core_sds=np.sqrt(eigenvalues * self.residual_variance + mean_variance).astype(np.float32),
            principal_components=self.principal_components,
            score_sds=np.sqrt(eigenvalues).astype(np.float32),
            axis=self.axis,
            core_shape=self.core_shape,
        )
        return jax.device_put(operator)


class _KernelRegression(NamedTuple):
    """The regression of the new slices on the training slices under the kernel."""

    kernel_root: Float[np.ndarray, "training training"]  # root @ root.T is the training slices' kernel matrix
    whitening: Float[np.ndarray, "training training"]  # the inverse of `kernel_root`
    coefficients: Float[np.ndarray, "new training"]
    conditional_covariance: Float[np.ndarray, "new new"]

    @classmethod
    def from_joint_matrix(cls, matrix: Matrix, training_count: int) -> _KernelRegression:
        training, new = slice(training_count), slice(training_count, None)
        eigenvalues, eigenvectors = np.linalg.eigh(matrix[training, training])
        sqrt_eigenvalues = np.sqrt(np.maximum(eigenvalues, JITTER))
        whitening = (eigenvectors / sqrt_eigenvalues).T
        cross_covariance = matrix[new, training] @ whitening.T
        return cls(
            kernel_root=eigenvectors * sqrt_eigenvalues,
            whitening=whitening,
            coefficients=cross_covariance @ whitening,
            conditional_covariance=matrix[new, new] - cross_covariance @ cross_covariance.T,
        )


@jax.jit(static_argnames="axis")
def _unfold_moments(conditional: SignalConditional, axis: int) -> tuple[Array, Array, Array]:
    """Unfold along `axis` the mean in the other modes' bases, the prior variance and posterior variance."""
    system, observations, mean = conditional
    operator = system.operator
    for mode in get_other_modes(mean.ndim, axis):
        slice_weights = reshape_for_broadcast(system.slice_weights[mode], mode, mean.ndim)
        mean = operator.bases[mode].rmatvec(mean * slice_weights, mode)
    posterior_variance = operator.prior_sds**2 / (
        1 + operator.compute_gram_diagonal(system.noise.compute_precision(observations))
    )
    return unfold(mean, axis), unfold(operator.prior_sds**2, axis), unfold(posterior_variance, axis)


def _select_nearest_slices(
    dictionary: KernelDictionary, new_slices: NewSlices, mode_size: int
) -> Int[np.ndarray, " training"]:
    """Select the slices of a long mode to regress on. They are evenly spaced if positions are unknown."""
    if dictionary.positions is None or new_slices.positions is None:
        return np.linspace(0, mode_size - 1, MAX_DENSE_SIZE).astype(int)
    distances = np.abs(dictionary.positions - new_slices.positions[:, None]).min(axis=0)
    return np.argsort(distances)[:MAX_DENSE_SIZE]


def _project_on_basis(matrix: Matrix, slice_indices: Int[np.ndarray, " training"], basis: Basis) -> Matrix:
    """Multiply `matrix` by the rows of `basis` at `slice_indices`, in float64."""
    if isinstance(basis, MatrixBasis):
        return matrix @ np.asarray(basis.vectors)[slice_indices]
    gridded = np.zeros((basis.grid_size, len(matrix)))
    np.add.at(gridded, np.asarray(basis.grid_indices)[slice_indices], matrix.T)
    return fft.dct(gridded, axis=0, norm="ortho").T


def _compute_principal_components(matrix: Matrix) -> Matrix:
    """Return the leading right singular vectors as rows, each multiplied by its singular value."""
    row_count, column_count = matrix.shape
    component_count = min(_MAX_PRINCIPAL_COMPONENT_COUNT, row_count, column_count)
    if row_count <= column_count:
        _, left_vectors = np.linalg.eigh(matrix @ matrix.T)
        return left_vectors[:, -component_count:].T @ matrix
    eigenvalues, right_vectors = np.linalg.eigh(matrix.T @ matrix)
    return (right_vectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, -component_count:].T


def _replace_item[T](items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])
