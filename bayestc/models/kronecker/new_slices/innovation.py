"""The linear operator of the innovation, and the solve that conditions it on the new observations."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.linalg.pcg import sample_perturbation, solve_pcg
from bayestc.linalg.tensor import fold, unfold
from bayestc.models.kronecker.conditional import DRAW_TOLERANCE, MAX_PCG_ITERATIONS
from bayestc.models.kronecker.operators import Basis, SpectralOperator

_RELATIVE_JITTER = 1e-5

type Coefficients = Float[Array, "new coefficient"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class InnovationOperator:
    """Maps whitened coefficients to the new slices minus their regression on the training slices.

    Each row of the coefficients holds an unfolded core, followed by the score of each principal component.
    """

    bases: tuple[Basis, ...]
    core_sds: Float[Any, "new component"]
    principal_components: Float[Any, "principal component"]
    score_sds: Float[Any, "new 1"]
    axis: int = field(metadata={"static": True})
    core_shape: tuple[int, ...] = field(metadata={"static": True})

    def matvec(self, coefficients: Coefficients) -> Float[Array, "*shape"]:
        core, scores = self._split_coefficients(coefficients)
        unfolded = self.core_sds * core + self.score_sds * scores @ self.principal_components
        return self._basis_operator.matvec(fold(unfolded, self.axis, self.core_shape))

    def rmatvec(self, tensor: Float[Array, "*shape"]) -> Coefficients:
        unfolded = unfold(self._basis_operator.rmatvec(tensor), self.axis)
        return jnp.hstack([self.core_sds * unfolded, self.score_sds * unfolded @ self.principal_components.T])

    def compute_gradient(
        self, coefficients: Coefficients, precision: Float[Array, "*shape"], values: Float[Array, "*shape"]
    ) -> Coefficients:
        return self.rmatvec(precision * (values - self.matvec(coefficients)))

    def compute_gram_diagonal(self, precision: Float[Array, "*shape"]) -> Coefficients:
        gram = unfold(self._basis_operator.compute_gram_diagonal(precision), self.axis)
        return jnp.hstack(
            [self.core_sds**2 * gram, self.score_sds**2 * gram @ self.principal_components.T**2]
        )

    def solve_posterior_mean(
        self, precision: Float[Array, "*shape"], values: Float[Array, "*shape"], prior_mean: Coefficients
    ) -> Float[Array, "*shape"]:
        """The scores and the core can explain the same cells, so the preconditioner eliminates the core."""
        components = self.principal_components
        gram = unfold(self._basis_operator.compute_gram_diagonal(precision), self.axis)
        core_diagonal = 1 + gram * self.core_sds**2
        coupling = self.score_sds * gram * self.core_sds / core_diagonal
        score_gram = (self.score_sds**2 * gram / core_diagonal)[:, None] * components[None] @ components.T
        identity = np.eye(len(components), dtype=np.float32)[None]
        inverse_schur_complement = jnp.linalg.inv(score_gram * (1 + _RELATIVE_JITTER * identity) + identity)

        def apply_preconditioner(residual: Coefficients) -> Coefficients:
            core_residual, score_residual = self._split_coefficients(residual)
            reduced_residual = score_residual - (coupling * core_residual) @ components.T
            scores = jnp.einsum("npq,nq->np", inverse_schur_complement, reduced_residual)
            return jnp.hstack([core_residual / core_diagonal - coupling * (scores @ components), scores])

        pcg_result = solve_pcg(
            self,
            precision,
            values,
            x0=prior_mean,
            tolerance=DRAW_TOLERANCE,
            max_iterations=MAX_PCG_ITERATIONS,
            prior_mean=prior_mean,
            preconditioner=apply_preconditioner,
        )
        return self.matvec(pcg_result.solution)

    @property
    def _basis_operator(self) -> SpectralOperator:
        return SpectralOperator(self.bases, prior_sds=jnp.ones((), self.core_sds.dtype))

    def _split_coefficients(self, coefficients: Coefficients) -> list[Array]:
        return jnp.split(coefficients, [self.core_sds.shape[1]], axis=1)


@jax.jit
def sample_innovation(
    key: PRNGKeyArray,
    stream_index: int,
    perturbation_scale: float,
    operator: InnovationOperator,
    precision: Float[Array, "*shape"],
    values: Float[Array, "*shape"],
) -> Float[Array, "*shape"]:
    """Return a posterior draw if `perturbation_scale` is 1, and the posterior mean if it is 0."""
    prior_draw, noise_draw = sample_perturbation(
        jax.random.fold_in(key, stream_index), precision, operator.compute_gram_diagonal(precision)
    )
    return operator.solve_posterior_mean(
        precision, values + perturbation_scale * noise_draw, perturbation_scale * prior_draw
    )
