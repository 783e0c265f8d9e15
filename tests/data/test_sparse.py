import numpy as np
import pytest
from scipy.sparse import coo_array

from bayestc.data.sparse import SparseTensor, from_sparse_array


def test_small_sparse_array_becomes_dense_and_keeps_stored_zeros():
    array = from_sparse_array(coo_array(([0, 2], ([0, 1], [1, 0])), (2, 3)))
    np.testing.assert_array_equal(array.values, [[np.nan, 0, np.nan], [2, np.nan, np.nan]])


def test_large_sparse_array_is_sorted_and_drops_nan():
    tensor = from_sparse_array(coo_array(([1, np.nan, 3], ([2, 1, 0], [0, 0, 5])), (9000, 9000)))
    assert isinstance(tensor, SparseTensor)
    assert tensor.cells.tolist() == [5, 18_000]
    assert tensor.values.tolist() == [3, 1]


def test_sparse_copy_of_dense_array_is_rejected():
    with pytest.raises(ValueError, match="observed zeros would be treated as missing"):
        from_sparse_array(coo_array(np.array([[1, 0, np.nan], [2, np.nan, 3]])))


def test_to_dense_rejects_tensor_over_cell_limit():
    tensor = from_sparse_array(coo_array(([1], ([0], [0])), (20_000, 20_000)))
    with pytest.raises(ValueError, match=r"400,000,000 cells.*3\.20 GB.*keep it sparse"):
        tensor.to_dense()
