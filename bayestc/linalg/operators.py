"""Linear maps from coefficients to the cells of a tensor, in the form that `solve_pcg` requires."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.linalg.tensor import compute_outer_product
from bayestc.linalg.tensor_ops import TensorOps

_MIN_TOTAL_PRECISION = 1e-30  # avoids 0 / 0 when no cell is observed


class LinearOperator(Protocol):
    """A linear map D from coefficients to cells. P denotes the diagonal matrix of the cells' precisions.

    The closer D' P D is to diagonal, the faster `solve_pcg` converges.
    """

    def compute_gradient(
        self,
        coefficients: Float[Array, "*ranks"],
        precision: Float[Array, "*cells"],
        values: Float[Array, "*cells"],
        /,
    ) -> Float[Array, "*ranks"]:
        """Return D' P (values - D coefficients).

        Subtracting before applying D' avoids cancellation when the noise is small.
        """

    def compute_gram_diagonal(self, precision: Float[Array, "*cells"], /) -> Float[Array, "*ranks"]:
        """Return the diagonal of D' P D, or an approximation to it."""


class KroneckerOperator(NamedTuple):
    """The Kronecker product of one factor per mode, which maps a core to its Tucker product.

    For fast convergence, rotate each factor so that its columns are orthogonal under the slice precisions.
    """

    factors: tuple[Float[Array, "_size _rank"], ...]
    ops: TensorOps = DENSE_OPS

    def compute_gradient(
        self, core: Float[Array, "*ranks"], precision: Float[Array, "*cells"], values: Float[Array, "*cells"]
    ) -> Float[Array, "*ranks"]:
        return self.ops.compute_gradient(core, self.factors, precision, values).core

    def compute_gram_diagonal(self, precision: Float[Array, "*cells"]) -> Float[Array, "*ranks"]:
        """Approximate `precision` by an outer product of its slice sums, which avoids all mode products."""
        slice_precisions = self.ops.sum_all_slices(precision)
        total_precision = jnp.maximum(slice_precisions[0].sum(), _MIN_TOTAL_PRECISION)
        mode_diagonals = [
            weights / total_precision @ factor**2
            for weights, factor in zip(slice_precisions, self.factors, strict=True)
        ]
        return total_precision * compute_outer_product(mode_diagonals)


class InterceptOperator(NamedTuple):
    """A Tucker product plus a scalar intercept, so that one solve gives both the core and the intercept.

    The coefficients are the flattened core followed by the intercept divided by its prior standard
    deviation, `intercept_sd`.
    """

    kronecker_operator: KroneckerOperator
    intercept_sd: Float[Array, ""] | float

    def pack_coefficients(
        self, core: Float[Array, "*ranks"], intercept: Float[Array, ""]
    ) -> Float[Array, " coefficient"]:
        return jnp.append(core, intercept / self.intercept_sd)

    def unpack_coefficients(
        self, coefficients: Float[Array, " coefficient"]
    ) -> tuple[Float[Array, "*ranks"], Float[Array, ""]]:
        """Return the core and the intercept."""
        ranks = [factor.shape[1] for factor in self.kronecker_operator.factors]
        return coefficients[:-1].reshape(ranks), coefficients[-1] * self.intercept_sd

    def compute_gradient(
        self,
        coefficients: Float[Array, " coefficient"],
        precision: Float[Array, "*cells"],
        values: Float[Array, "*cells"],
    ) -> Float[Array, " coefficient"]:
        core, intercept = self.unpack_coefficients(coefficients)
        factors, ops = self.kronecker_operator
        gradient = ops.compute_gradient(core, factors, precision, values - intercept)
        return jnp.append(gradient.core, self.intercept_sd * gradient.intercept)

    def compute_gram_diagonal(self, precision: Float[Array, "*cells"]) -> Float[Array, " coefficient"]:
        core_diagonal = self.kronecker_operator.compute_gram_diagonal(precision)
        return jnp.append(core_diagonal, self.intercept_sd**2 * precision.sum())
