"""A summary of the missing cells, and the preconditioner that it determines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from bayestc.linalg.tensor import get_other_modes, multi_mode_dot
from bayestc.models.kronecker.operators import MatrixBasis, SpectralOperator

_MIN_EXCESS_EMPTY_FRACTION = 0.01
_MIN_MARGINAL_WEIGHT = 0.1

type Preconditioner = Callable[[Float[Array, "*ranks"]], Float[Array, "*ranks"]]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MissingnessPattern:
    """Approximates the cell weights by the outer product of `marginal_weights`, except in empty fibres."""

    marginal_weights: tuple[Float[np.ndarray, " _size"], ...]
    empty_fibres: Float[np.ndarray, "..."]  # 1 at an empty fibre and 0 elsewhere; size 1 along `fibre_mode`
    fibre_mode: int | None = field(metadata={"static": True})

    @classmethod
    def from_weights(
        cls, weights: Float[np.ndarray, "*shape"], has_matrix_basis: Sequence[bool]
    ) -> MissingnessPattern:
        order = weights.ndim
        missing_mask = weights == 0
        fibre_mode = _select_fibre_mode(missing_mask, has_matrix_basis)
        if fibre_mode is None:
            empty_fibres = np.zeros((1,) * order, bool)
        else:
            empty_fibres = missing_mask.all(fibre_mode, keepdims=True)

        nonempty_mask = np.broadcast_to(~empty_fibres, weights.shape)
        mean_weight = max(weights.sum(), 1e-9) / max(nonempty_mask.sum(), 1)
        marginal_weights = []
        for mode in range(order):
            other_modes = get_other_modes(order, mode)
            # Each slice has one pseudo-cell of the mean weight.
            slice_means = (weights.sum(other_modes) / mean_weight + 1) / (nonempty_mask.sum(other_modes) + 1)
            marginal_weights.append(np.maximum(slice_means, _MIN_MARGINAL_WEIGHT).astype(np.float32))
        return cls(tuple(marginal_weights), empty_fibres.astype(np.float32), fibre_mode)

    def build_preconditioner(
        self,
        operator: SpectralOperator,
        slice_weights: Sequence[Float[Array, " _size"]],
        mean_precision: Float[Array, ""],
    ) -> Preconditioner | None:
        """Invert the system in which no fibre is empty, and correct it by the Woodbury identity.

        The capacitance matrix decouples over the eigenvectors of `fibre_mode`, and is approximated by its
        diagonal. Without the correction, the iteration count is about the ratio of the signal to the noise.
        Returns None, for the default preconditioner, if there are no empty fibres.
        """
        if self.fibre_mode is None:
            return None
        # Only `fibre_mode` can have a cosine basis, and every product skips that mode.
        rotations = [
            basis.vectors * jnp.sqrt(weights)[:, None] if isinstance(basis, MatrixBasis) else jnp.ones((1, 1))
            for basis, weights in zip(operator.bases, slice_weights, strict=True)
        ]
        inverse_diagonal = 1 / (1 + mean_precision * operator.prior_sds**2)
        gain = jnp.sqrt(mean_precision) * operator.prior_sds * inverse_diagonal
        capacitance = multi_mode_dot(
            inverse_diagonal, [rotation**2 for rotation in rotations], self.fibre_mode
        )
        inverse_capacitance = self.empty_fibres / capacitance

        def apply_preconditioner(residual: Float[Array, "*ranks"]) -> Float[Array, "*ranks"]:
            fibre_residual = inverse_capacitance * multi_mode_dot(gain * residual, rotations, self.fibre_mode)
            return inverse_diagonal * residual + gain * multi_mode_dot(
                fibre_residual, [rotation.T for rotation in rotations], self.fibre_mode
            )

        return apply_preconditioner


def _select_fibre_mode(
    missing_mask: Bool[np.ndarray, "*shape"], has_matrix_basis: Sequence[bool]
) -> int | None:
    """Return the mode with the most empty fibres in excess of those expected from independent missingness.

    A mode is eligible only if all other modes have a matrix basis, which the preconditioner requires.
    """
    excess_fractions = np.zeros(missing_mask.ndim)
    for mode, size in enumerate(missing_mask.shape):
        if all(has_matrix_basis[other_mode] for other_mode in get_other_modes(missing_mask.ndim, mode)):
            excess_fractions[mode] = missing_mask.all(mode).mean() - missing_mask.mean() ** size
    return int(np.argmax(excess_fractions)) if excess_fractions.max() > _MIN_EXCESS_EMPTY_FRACTION else None
