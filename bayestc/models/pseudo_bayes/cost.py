"""The pseudo-Bayesian cost of user-supplied covariances."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike

from bayestc.linalg.operators import KroneckerOperator
from bayestc.linalg.pcg import solve_pcg
from bayestc.linalg.tensor import multi_mode_dot
from bayestc.models.pseudo_bayes.descent import compute_log_determinant_penalty

_PCG_TOLERANCE = 1e-9
_MAX_PCG_ITERATIONS = 100_000
_COVARIANCE_RTOL = 1e-5  # on asymmetry and negative eigenvalues; accepts matrices rounded to float32


def pseudo_bayes_cost(data: ArrayLike, covariances: Sequence[ArrayLike], noise_variance: float) -> float:
    """Evaluate the cost function (9) of Chen and Song in float64.

    The cost is::

        y' (nu I + A Psi A')^-1 y + sum_i (n / n_i) log |nu^(1/k) I + beta^(1/k) Psi_i|

    where y holds the observed values, A selects the observed cells, Psi is the Kronecker product of the k
    covariances Psi_i, n is the number of cells, n_i is the size of mode i, and beta is the fraction of cells
    that are observed. No observed x observed matrix is formed.

    Parameters
    ----------
    data : array_like
        The tensor, with NaN at the missing cells. It is neither centered nor scaled.
    covariances : sequence of array_like
        One symmetric positive semi-definite matrix for each mode of `data`.
    noise_variance : float
        The trade-off nu. It must be positive.

    Returns
    -------
    float
        The cost.

    Raises
    ------
    ValueError
        If `data` contains an infinity or has no observed cell, if `covariances` does not hold one valid
        matrix per mode, or if `noise_variance` is not a positive finite number.
    FloatingPointError
        If `noise_variance` is so small relative to the covariances that the solver does not converge.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.array([[1.0, 2.0], [3.0, np.nan]])
    >>> round(bayestc.pseudo_bayes_cost(data, [np.eye(2), np.eye(2)], noise_variance=1.0), 2)
    11.99
    """
    values = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
    observed_mask = ~np.isnan(values)
    if np.isinf(values).any():
        raise ValueError("`data` contains an infinity. Mark a missing cell with NaN.")
    if not observed_mask.any():
        raise ValueError("`data` has no observed cell. Pass at least one value that is not NaN.")
    if len(covariances) != values.ndim:
        raise ValueError(
            f"`covariances` has {len(covariances)} matrices, but `data` has {values.ndim} modes. "
            "Pass one for each mode."
        )
    if not 0 < noise_variance < np.inf:
        raise ValueError(f"`noise_variance` is {noise_variance}. Pass a finite number above 0.")
    roots = tuple(
        _factorize_covariance(covariance, mode, values.shape[mode])
        for mode, covariance in enumerate(covariances)
    )
    with jax.enable_x64(True):
        zero_filled_values = np.where(observed_mask, values, 0)
        cost, converged = _compute_cost(roots, zero_filled_values, observed_mask, float(noise_variance))
        if not converged:
            raise FloatingPointError(
                f"The solver did not converge: `noise_variance` is {noise_variance:g}, which is too small "
                "relative to `covariances`. Increase `noise_variance`."
            )
        return float(cost)


def _factorize_covariance(covariance: ArrayLike, mode: int, size: int) -> Float[np.ndarray, "size size"]:
    """Validate the covariance of `mode`, and return a square root of it with orthogonal columns."""
    matrix = np.asarray(covariance, dtype=float)
    if matrix.shape != (size, size):
        raise ValueError(
            f"covariances[{mode}] has shape {matrix.shape}, but mode {mode} of `data` needs ({size}, {size})."
        )
    tolerance = _COVARIANCE_RTOL * np.abs(matrix).max()
    if np.isfinite(tolerance) and np.abs(matrix - matrix.T).max() <= tolerance:
        eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
        if eigenvalues[0] >= -tolerance:
            return eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    raise ValueError(
        f"covariances[{mode}] is not a covariance. Pass a finite, symmetric, positive semi-definite matrix."
    )


@jax.jit
def _compute_cost(
    roots: tuple[Float[Array, "_size _size"], ...],
    values: Float[Array, "*shape"],
    observed_mask: Bool[Array, "*shape"],
    nu: float,
) -> tuple[Float[Array, ""], Bool[Array, ""]]:
    """Return the cost and whether the solver converged."""
    weights = observed_mask.astype(values.dtype)
    core, _, converged = solve_pcg(
        KroneckerOperator(roots),
        weights / nu,
        values,
        jnp.zeros_like(values),
        _PCG_TOLERANCE,
        _MAX_PCG_ITERATIONS,
    )
    # The quadratic term is the minimum of bound (10), so its error is the square of the solver's error.
    quadratic_term = jnp.sum(weights * (values - multi_mode_dot(core, roots)) ** 2) / nu + jnp.sum(core**2)
    penalty = values.size * compute_log_determinant_penalty(roots, weights.mean(), nu)
    return quadratic_term + penalty, converged
