"""The conditional of the core given the features: one Bayesian linear regression per column.

Nearly collinear features under low noise make these regressions too ill-conditioned for float32.
"""

from functools import partial
from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from bayestc.models.ibp.unfolding import Unfolding

_MAX_BATCH_ENTRIES = 2**18  # so that the matrices of one batch of columns fit in the CPU cache
_MAX_UNBLOCKED_SIZE = 36


class CorePosterior(NamedTuple):
    """Independent normal distributions for the columns of the core."""

    mean: Float[Array, "columns features"]
    covariance: Float[Array, "columns features features"]

    def compute_shifted_mean(
        self, information: Float[Array, "columns features"]
    ) -> Float[Array, "columns features"]:
        """Return the mean after `information` is added to the information vector (precision @ mean)."""
        return self.mean + jnp.einsum("dkl,dl->dk", self.covariance, information)


class CoreRegression(NamedTuple):
    """values ~ Normal(features @ core.T, 1 / precision), with core ~ Normal(prior_mean, prior_variance)."""

    features: Float[Array, "rows features"]
    values: Float[Array, "*entries"]
    precision: Float[Array, "*entries"]  # 0 at a missing cell
    prior_mean: Float[Array, "columns features"]
    prior_variance: Float[Array, ""]
    unfolding: Unfolding

    def solve_posterior(
        self, normals: Float[Array, "columns features"]
    ) -> tuple[CorePosterior, Float[Array, "columns features"]]:
        """Return the posterior of the core, and the draw to which it maps the standard `normals`."""
        column_count, truncation = self.prior_mean.shape
        # The Gram matrices are symmetric, so each pair of features is multiplied once.
        left, right = np.tril_indices(truncation)
        feature_pairs = self.features[:, left] * self.features[:, right]
        pair_indices = np.empty((truncation, truncation), np.int32)
        pair_indices[left, right] = pair_indices[right, left] = np.arange(len(left))

        prior_precision = jnp.eye(truncation, dtype=feature_pairs.dtype)[None] / self.prior_variance
        data_information = self.unfolding.sum_columns(self.precision * self.values, self.features)
        information = data_information + self.prior_mean / self.prior_variance
        read_packed_grams = self.unfolding.build_column_sum_reader(self.precision, feature_pairs)
        batch_count = ceil(column_count / max(_MAX_BATCH_ENTRIES // truncation**2, 1))
        batch_size = ceil(column_count / batch_count)

        def solve_batch(batch_index: int, outputs: tuple) -> tuple:
            # The last batch may overlap the previous one.
            start = jnp.minimum(batch_index * batch_size, column_count - batch_size).astype(jnp.int32)
            batch_information = jax.lax.dynamic_slice_in_dim(information, start, batch_size)
            batch_normals = jax.lax.dynamic_slice_in_dim(normals, start, batch_size)
            grams = read_packed_grams(start, batch_size).at[:, pair_indices].get(mode="promise_in_bounds")
            whitening = compute_inverse_cholesky(grams + prior_precision)
            whitened = jnp.einsum("dkl,dl->dk", whitening, batch_information)
            mean, draw = jnp.einsum(
                "dkl,ndk->ndl", whitening, jnp.stack([whitened, whitened + batch_normals])
            )
            write_batch = partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
            return jax.tree.map(write_batch, outputs, (CorePosterior(mean, whitening.mT @ whitening), draw))

        zeros = jnp.zeros_like(data_information)
        posterior = CorePosterior(zeros, jnp.zeros((column_count, truncation, truncation), zeros.dtype))
        return jax.lax.fori_loop(0, batch_count, solve_batch, (posterior, zeros))

    def compute_perturbation(
        self, normals: Float[Array, " entries+columns*features"]
    ) -> Float[Array, "columns features"]:
        """Map standard `normals` to a zero-mean normal vector whose covariance is the posterior precision.

        Its product with the posterior covariance is the deviation of a draw from the posterior mean, so
        sampling needs no further factorization.
        """
        entry_normals, core_normals = self.unfolding.split_normals(normals)
        data_perturbation = self.unfolding.sum_columns(
            jnp.sqrt(self.precision) * entry_normals, self.features
        )
        return data_perturbation + core_normals / jnp.sqrt(self.prior_variance)


def compute_inverse_cholesky(matrices: Float[Array, "batch size size"]) -> Float[Array, "batch size size"]:
    """Return the inverses of the lower Cholesky factors.

    Large matrices are split recursively into 2 x 2 blocks, which moves most of the work to matrix products.
    """
    size = matrices.shape[-1]
    if size <= _MAX_UNBLOCKED_SIZE:
        identity = jnp.broadcast_to(jnp.eye(size, dtype=matrices.dtype), matrices.shape)
        cholesky = jax.lax.linalg.cholesky(matrices, symmetrize_input=False)
        return solve_triangular(cholesky, identity, lower=True)
    half = size // 2
    top_left = compute_inverse_cholesky(matrices[:, :half, :half])
    off_diagonal = matrices[:, half:, :half] @ top_left.mT  # the lower left block of the Cholesky factor
    bottom_right = compute_inverse_cholesky(matrices[:, half:, half:] - off_diagonal @ off_diagonal.mT)
    top_right = jnp.zeros_like(off_diagonal.mT)
    bottom_left = -bottom_right @ off_diagonal @ top_left
    return jnp.block([[top_left, top_right], [bottom_left, bottom_right]])
