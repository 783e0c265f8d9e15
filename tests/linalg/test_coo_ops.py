import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from bayestc.linalg.cell_index import COOIndex
from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.runtime.devices import BlockSize


@jax.jit
def apply_all_operations(ops, core, factors, precision, values):
    """Return the results that are sums over cells, and the results that are cell arrays."""
    reductions = [
        ops.compute_gradient(core, factors, precision, values),
        ops.sum_all_slices(precision),
        [ops.build_normal_equations(core, factors, mode, precision, values) for mode in range(core.ndim)],
    ]
    cell_arrays = [
        ops.reconstruct_tucker(core, factors),
        ops.compute_outer_product([factor[:, 0] for factor in factors]),
    ]
    return jax.tree.leaves(reductions), cell_arrays


# As on a GPU, the block size 400 does not divide the number of stored cells.
@pytest.mark.parametrize(
    ("shape", "ranks", "block_size"), [((40, 30), (3, 2), 400), ((9, 8, 7, 6), (2, 3, 1, 2), 512)]
)
def test_coo_ops_match_dense_ops(monkeypatch, shape, ranks, block_size):
    monkeypatch.setattr("bayestc.linalg.coo_ops._CELLS_PER_ITERATION", BlockSize(block_size, block_size))
    rng = np.random.default_rng(0)
    core = rng.standard_normal(ranks)
    values = rng.standard_normal(shape)
    factors = [rng.standard_normal(factor_shape) for factor_shape in zip(shape, ranks, strict=True)]
    precision = rng.gamma(2, size=shape) * (rng.random(shape) < 0.5)
    flat_indices = np.flatnonzero(precision)
    cell_index = COOIndex.from_flat_indices(flat_indices, shape)
    padding = (0, len(cell_index) - len(flat_indices))
    coo_precision = np.pad(precision.flat[flat_indices], padding)
    coo_values = np.pad(values.flat[flat_indices], padding)

    coo_sums, coo_arrays = apply_all_operations(cell_index.ops, core, factors, coo_precision, coo_values)
    dense_sums, dense_arrays = apply_all_operations(DENSE_OPS, core, factors, precision, values)

    for actual, expected in zip(coo_sums, dense_sums, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-2)
    for actual, expected in zip(coo_arrays, dense_arrays, strict=True):
        unpadded = np.asarray(actual)[: len(flat_indices)]
        np.testing.assert_allclose(unpadded, np.ravel(expected)[flat_indices], atol=1e-4)


def test_localize_state_converts_leaves_to_numpy_only_on_mesh():
    state = {"factor": jax.device_put(np.ones(2, np.float32))}
    mesh = Mesh(jax.devices()[:1], "cell")
    assert COOIndex.from_flat_indices(np.arange(3), (2, 2)).ops.localize_state(state) is state
    localized = COOIndex.from_flat_indices(np.arange(3), (2, 2), mesh).ops.localize_state(state)
    assert isinstance(localized["factor"], np.ndarray)
