"""Selection of the `Unfolding` that matches the storage format of the cells."""

from jaxtyping import ArrayLike, Float

from bayestc.linalg.cell_index import CellIndex, COOIndex
from bayestc.models.ibp.dense_unfolding import DenseUnfolding
from bayestc.models.ibp.sparse_unfolding import SparseUnfolding
from bayestc.models.ibp.unfolding import Unfolding


def create_unfolding(
    index: CellIndex, weights: Float[ArrayLike, "*cells"], mode: int, has_core_means: bool
) -> Unfolding:
    """Return the unfolding of the cells of `index` along `mode`. Its arrays are in host memory."""
    if isinstance(index, COOIndex):
        return SparseUnfolding.from_index(index, weights, mode, has_core_means)
    return DenseUnfolding(index.shape, mode, has_core_means)


def check_not_sharded(index: CellIndex) -> None:
    """Raise ValueError if the cells are sharded across devices, which no unfolding supports."""
    if isinstance(index, COOIndex) and index.mesh is not None:
        raise ValueError(
            "`split_over` cannot be combined with model='ibp', whose sampler updates rows sequentially and "
            "cannot shard the cells across devices. Omit `split_over`, or use model='tucker'."
        )
