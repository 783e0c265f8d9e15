import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import fft

from bayestc.models.kronecker.operators import CosineBasis


@pytest.mark.parametrize("grid_indices", [np.arange(7), np.array([8, 0, 3, 3, 5])])
def test_cosine_basis_matches_dense_matrix(grid_indices):
    @jax.jit
    def multiply_identities(basis):
        return basis.matvec(jnp.eye(9), 0), basis.rmatvec(jnp.eye(len(grid_indices)), 1)

    from_matvec, from_rmatvec = multiply_identities(CosineBasis.from_grid_indices(grid_indices, 9))
    expected = fft.idct(np.eye(9), axis=0, norm="ortho")[grid_indices]
    np.testing.assert_allclose(from_matvec, expected, atol=1e-6)
    np.testing.assert_allclose(from_rmatvec, expected, atol=1e-6)
