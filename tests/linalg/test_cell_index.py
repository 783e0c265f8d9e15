import numpy as np
import pytest

from bayestc.linalg.cell_index import COOIndex, DenseIndex, compute_group_statistics
from bayestc.linalg.coo_ops import BLOCK_SIZE


@pytest.mark.parametrize("seed", range(5))
def test_coo_index_groups_and_slices_like_dense_index(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 6, 3).tolist())
    values = rng.standard_normal(shape)
    permutation = rng.permutation(values.size)
    coo_values = values.flat[permutation]
    dense_index = DenseIndex(shape)
    coo_index = COOIndex(shape, np.unravel_index(permutation, shape))
    mode = seed % 3
    group_modes = sorted({mode, seed // 2})

    sums = dense_index.reduce_groups(np.add, values, group_modes)
    np.testing.assert_allclose(coo_index.reduce_groups(np.add, coo_values, group_modes), sums)

    broadcast_sums = np.broadcast_to(coo_index.broadcast_to_cells(sums), coo_values.shape)
    np.testing.assert_array_equal(broadcast_sums, np.broadcast_to(sums, shape).flat[permutation])

    slice_indices = np.arange(0, shape[mode], 2)
    dense_indexers = dense_index.iterate_slices(mode, slice_indices)
    coo_indexers = coo_index.iterate_slices(mode, slice_indices)
    for dense_indexer, coo_indexer in zip(dense_indexers, coo_indexers, strict=True):
        assert sorted(values[dense_indexer].ravel()) == sorted(coo_values[coo_indexer])


@pytest.mark.parametrize(("cell_count", "block_count"), [(0, 1), (BLOCK_SIZE, 1), (BLOCK_SIZE + 1, 2)])
def test_from_flat_indices_round_trips_and_pads_to_whole_blocks(cell_count, block_count):
    shape = (3000, 2000, 1000)  # the flat indices exceed int32
    flat_indices = np.random.default_rng(0).integers(np.prod(shape), size=cell_count)
    cell_index = COOIndex.from_flat_indices(flat_indices, shape)
    assert len(cell_index) == block_count * BLOCK_SIZE
    np.testing.assert_array_equal(cell_index.to_flat_indices(np.arange(cell_count)), flat_indices)


def test_group_statistics_ignore_nan_in_both_formats():
    values = np.array([[1.0, 3.0, np.nan], [5.0, np.nan, np.nan], [np.nan, np.nan, np.nan]])
    coo_index = COOIndex(values.shape, np.unravel_index(np.arange(values.size), values.shape))
    for cell_values, cell_index in [(values, DenseIndex(values.shape)), (values.ravel(), coo_index)]:
        statistics = compute_group_statistics(cell_values, [0], cell_index)
        np.testing.assert_array_equal(statistics.counts, [[2], [1], [0]])
        np.testing.assert_allclose(statistics.means, [[2], [5], [0]])
        np.testing.assert_allclose(statistics.sds, [[np.sqrt(2)], [0], [0]])
