"""The model linearized about the estimate, from which the noise and the draws are computed.

Given the covariances the posterior is Gaussian, but far too narrow, because it treats their subspaces as
known. In the linearized model the core, the intercept and every basis vector vary to first order.
"""

from math import prod
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.pcg import PCGResult, sample_perturbation, solve_pcg
from bayestc.linalg.tensor import compute_outer_product, get_other_modes, mode_dot, multi_mode_dot, unfold
from bayestc.models.noise import Noise
from bayestc.models.pseudo_bayes.descent import INTERCEPT_SD, Parameters, reconstruct_signal
from bayestc.models.pseudo_bayes.truncation import find_observed_slices

_PCG_TOLERANCE = 0.05
_MAX_PCG_ITERATIONS = 500
_MIN_SQUARED_CORE = 1e-30  # avoids 0 / 0 when the signal is constant


class JacobianOperator(NamedTuple):
    """The `LinearOperator` from whitened changes of the bases, core and intercept to that of the signal."""

    parameters: Parameters  # the roots are bases: their columns have norm 1, or 0 in the padding
    core_sds: Float[Array, "*ranks"]
    basis_sds: tuple[Float[Array, ""], ...]  # the root mean square entry of a basis vector
    observed_slice_masks: tuple[Bool[Array, " _size"], ...]

    @classmethod
    def from_parameters(cls, parameters: Parameters, observations: WeightedObservations) -> Self:
        """Linearize about `parameters`.

        The prior standard deviation of each change is the magnitude of the parameter that it changes. The
        prior variances of the core additionally receive the sum of squares of the data, divided among them.
        """
        slice_masks = find_observed_slices(observations)
        roots = [np.asarray(root) for root in parameters.roots]
        column_norms = [
            np.linalg.norm(root[is_observed], axis=0)
            for root, is_observed in zip(roots, slice_masks, strict=True)
        ]
        bases = tuple(
            root / np.where(norms > 0, norms, 1) for root, norms in zip(roots, column_norms, strict=True)
        )
        core = np.asarray(parameters.core) * compute_outer_product(column_norms)

        is_active = compute_outer_product([norms > 0 for norms in column_norms])
        squared_core = core.astype(float) ** 2 + _MIN_SQUARED_CORE * is_active
        component_fractions = [
            squared_core.sum(get_other_modes(core.ndim, mode)) / max(squared_core.sum(), _MIN_SQUARED_CORE)
            for mode in range(core.ndim)
        ]
        mean_square = np.average(
            np.asarray(observations.values) ** 2, weights=np.asarray(observations.weights)
        )
        sum_of_squares = mean_square * prod(int(is_observed.sum()) for is_observed in slice_masks)
        core_variances = squared_core + sum_of_squares * compute_outer_product(component_fractions)

        core_sds = np.sqrt(core_variances).astype(core.dtype)
        basis_sds = tuple(np.asarray(is_observed.sum() ** -0.5, core.dtype) for is_observed in slice_masks)
        fields = (Parameters(bases, core, parameters.intercept), core_sds, basis_sds, tuple(slice_masks))
        return cls(*jax.device_put(fields))

    @property
    def coefficient_count(self) -> int:
        return self.parameters.core.size + sum(basis.size for basis in self.parameters.roots) + 1

    def unpack_coefficients(self, coefficients: Float[Array, " coefficient"]) -> Parameters:
        """Return the change of the parameters that the whitened `coefficients` represent."""
        templates = (*self.parameters.roots, self.parameters.core)
        *segments, intercept = jnp.split(coefficients, np.cumsum([template.size for template in templates]))
        *bases, core = (
            segment.reshape(template.shape) for segment, template in zip(segments, templates, strict=True)
        )
        scaled_bases = tuple(sd * basis for sd, basis in zip(self.basis_sds, bases, strict=True))
        return Parameters(scaled_bases, core * self.core_sds, intercept[0] * INTERCEPT_SD)

    def matvec(self, coefficients: Float[Array, " coefficient"]) -> Float[Array, "*shape"]:
        """Return the first-order change of the signal, by the product rule over the modes."""
        change = self.unpack_coefficients(coefficients)
        primal = self.parameters.core
        tangent = change.core
        for mode, (basis, basis_change) in enumerate(zip(self.parameters.roots, change.roots, strict=True)):
            tangent = mode_dot(tangent, basis, mode)
            tangent += mode_dot(primal, basis_change * self.observed_slice_masks[mode][:, None], mode)
            primal = mode_dot(primal, basis, mode)
        return tangent + change.intercept

    def rmatvec(self, tensor: Float[Array, "*shape"]) -> Float[Array, " coefficient"]:
        """Apply the transpose of `matvec`."""
        template = jax.ShapeDtypeStruct((self.coefficient_count,), tensor.dtype)
        (coefficients,) = jax.linear_transpose(self.matvec, template)(tensor)
        return coefficients

    def compute_gradient(
        self,
        coefficients: Float[Array, " coefficient"],
        precision: Float[Array, "*shape"],
        values: Float[Array, "*shape"],
    ) -> Float[Array, " coefficient"]:
        return self.rmatvec(precision * (values - self.matvec(coefficients)))

    def compute_gram_diagonal(self, precision: Float[Array, "*shape"]) -> Float[Array, " coefficient"]:
        bases, core, _ = self.parameters
        basis_diagonals = [
            sd**2 * unfold(precision, mode) @ unfold(multi_mode_dot(core, bases, skip=mode), mode).T ** 2
            for mode, sd in enumerate(self.basis_sds)
        ]
        core_diagonal = self.core_sds**2 * multi_mode_dot(precision, [basis.T**2 for basis in bases])
        intercept_diagonal = INTERCEPT_SD**2 * precision.sum()
        diagonals = (*basis_diagonals, core_diagonal, intercept_diagonal)
        return jnp.concatenate([diagonal.ravel() for diagonal in diagonals])


class LinearizedSolution(NamedTuple):
    signal: Float[Array, "*shape"]
    noise_draw: Float[Array, "*shape"]  # before multiplication by `perturbation_scale`
    pcg_result: PCGResult


@jax.jit
def solve_linearized(
    key: PRNGKeyArray,
    jacobian: JacobianOperator,
    noise: Noise,
    observations: WeightedObservations,
    residual_scale: float,
    perturbation_scale: float,
) -> LinearizedSolution:
    """Fit the linearized model to a combination of the estimate's residuals and a random perturbation.

    Scales of (1, 0) give the posterior mean of the linearized model, and (1, 1) give a posterior draw.
    """
    precision = noise.compute_precision(observations)
    template = jnp.zeros(jacobian.coefficient_count, precision.dtype)
    prior_draw, noise_draw = sample_perturbation(key, precision, template)
    residuals = observations.values - reconstruct_signal(jacobian.parameters)
    pcg_result = solve_pcg(
        jacobian,
        precision,
        residual_scale * residuals + perturbation_scale * noise_draw,
        jnp.zeros_like(prior_draw),
        _PCG_TOLERANCE,
        _MAX_PCG_ITERATIONS,
        prior_mean=perturbation_scale * prior_draw,
    )

    # The basis row of a slice with no observed cell changes too much for a first-order approximation, so
    # its prior draw is added to the basis itself.
    basis_changes = jacobian.unpack_coefficients(perturbation_scale * prior_draw).roots
    bases = tuple(
        basis + basis_change * ~is_observed[:, None]
        for basis, basis_change, is_observed in zip(
            jacobian.parameters.roots, basis_changes, jacobian.observed_slice_masks, strict=True
        )
    )
    parameters = jacobian.parameters._replace(roots=bases)
    signal = reconstruct_signal(parameters)
    signal += jacobian._replace(parameters=parameters).matvec(pcg_result.solution)
    return LinearizedSolution(signal, noise_draw, pcg_result)
