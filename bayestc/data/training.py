"""The data that a model receives: standardized values, a weight per cell, and the modes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from bayestc.data.modes import Mode, find_axis
from bayestc.linalg.cell_index import CellIndex, DenseIndex
from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.linalg.tensor_ops import TensorOps


class WeightedObservations(NamedTuple):
    """The values and weights of the cells, as a JAX pytree that compiled code can take.

    They define the likelihood ``values ~ Normal(signal, variance=noise_variance / weights)``, independently
    for each cell. A missing cell has weight 0 and value 0, so weighted sums need no mask.

    Parameters
    ----------
    values : jax.Array
        The value of each cell, in float32. It has the shape of the tensor for dense data, and one entry
        per stored cell for sparse data.
    weights : jax.Array
        The non-negative weight of each cell, in the shape of `values`.
    noise_modes : jax.Array of bool, shape (order,)
        True for each mode whose slices have separate noise variances.
    learn_noise : jax.Array of bool, shape ()
        False if `weights` are precisions already, in which case the noise variance is fixed at 1.
    ops : TensorOps, optional
        The tensor operations for the storage format of `values`. The default is the dense format.

    Examples
    --------
    >>> import numpy as np
    >>> from bayestc.data.training import WeightedObservations
    >>> observations = WeightedObservations.from_values(np.array([[1.0, np.nan], [3.0, 5.0]]))
    >>> float((observations.weights * observations.values).sum() / observations.weights.sum())
    3.0
    """

    values: Float[Array, "*cells"]
    weights: Float[Array, "*cells"]
    noise_modes: Bool[Array, " order"]
    learn_noise: Bool[Array, ""]
    ops: TensorOps = DENSE_OPS

    @classmethod
    def from_values(
        cls,
        values: Float[np.ndarray, "*cells"],
        noise_modes: Sequence[int] = (),
        index: CellIndex | None = None,
    ) -> Self:
        """Give weight 1 to every cell that is not NaN, and move the arrays to the device.

        Parameters
        ----------
        values : numpy.ndarray
            The value of each cell of `index`, with NaN at the missing cells.
        noise_modes : sequence of int, optional
            The modes whose slices have separate noise variances.
        index : CellIndex, optional
            The cells that `values` refers to. By default `values` is the dense tensor.

        Returns
        -------
        WeightedObservations
            The observations, with `learn_noise` true.

        Examples
        --------
        >>> import numpy as np
        >>> from bayestc.data.training import WeightedObservations
        >>> observations = WeightedObservations.from_values(np.array([[2.0, np.nan]]), noise_modes=[1])
        >>> observations.values.tolist(), observations.weights.tolist()
        ([[2.0, 0.0]], [[1.0, 0.0]])
        >>> observations.noise_modes.tolist()
        [False, True]
        """
        if index is None:
            index = DenseIndex(values.shape)
        observed_mask = ~np.isnan(values)
        return cls(
            values=index.to_device(np.where(observed_mask, values.astype(np.float32, copy=False), 0)),
            weights=index.to_device(observed_mask.astype(np.float32)),
            noise_modes=jnp.asarray(np.isin(np.arange(len(index.shape)), noise_modes)),
            learn_noise=jnp.asarray(np.True_),
            ops=index.ops,
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    """An immutable tensor to fit, standardized to a median near 0 and a root mean square near 1.

    This is a host object: pass its `observations` to compiled functions.

    Parameters
    ----------
    observations : WeightedObservations
        The value and the weight of each cell of `index`.
    modes : tuple of Mode
        The name, size and ordering of each axis.
    index : CellIndex
        The cells that are stored: all of them (`DenseIndex`), or a subset (`COOIndex`).
    mixed_scale_mode : int, optional
        The mode whose slices were on different scales before standardization, such as variables in
        different units.
    link_offset : numpy.ndarray, optional
        Under a discrete likelihood the values are not standardized, and the linear predictor is the
        signal plus this array, which broadcasts against the tensor. The default is 0.

    Examples
    --------
    >>> import numpy as np
    >>> from bayestc.data.modes import Mode
    >>> from bayestc.data.training import TrainingData
    >>> from bayestc.linalg.cell_index import DenseIndex
    >>> modes = (Mode("site", 2), Mode("day", 3))
    >>> data = TrainingData.from_values(np.ones((2, 3)), (), DenseIndex((2, 3)), modes=modes)
    >>> data.shape, data.is_sparse
    ((2, 3), False)
    """

    observations: WeightedObservations
    modes: tuple[Mode, ...]
    index: CellIndex
    mixed_scale_mode: int | None = None
    link_offset: Float[np.ndarray, "..."] = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def from_values(
        cls,
        values: Float[np.ndarray, "*cells"],
        noise_modes: Sequence[int],
        index: CellIndex,
        *,
        modes: tuple[Mode, ...],
        mixed_scale_mode: int | None = None,
        link_offset: Float[np.ndarray, "..."] | None = None,
    ) -> Self:
        """Build training data in which every cell that is not NaN has weight 1.

        Parameters
        ----------
        values : numpy.ndarray
            The standardized value of each cell of `index`, with NaN at the missing cells.
        noise_modes : sequence of int
            The modes whose slices have separate noise variances.
        index, modes, mixed_scale_mode, link_offset
            See `TrainingData`.

        Returns
        -------
        TrainingData
            The data, with its observations on the device.

        Examples
        --------
        >>> import numpy as np
        >>> from bayestc.data.modes import Mode
        >>> from bayestc.data.training import TrainingData
        >>> from bayestc.linalg.cell_index import DenseIndex
        >>> modes = (Mode("site", 1), Mode("day", 2))
        >>> data = TrainingData.from_values(np.array([[0.5, np.nan]]), (), DenseIndex((1, 2)), modes=modes)
        >>> data.observations.weights.tolist()
        [[1.0, 0.0]]
        """
        return cls(
            observations=WeightedObservations.from_values(values, noise_modes, index),
            modes=modes,
            index=index,
            mixed_scale_mode=mixed_scale_mode,
            link_offset=np.zeros(1) if link_offset is None else link_offset,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode of the full tensor."""
        return tuple(mode.size for mode in self.modes)

    @property
    def is_sparse(self) -> bool:
        """Whether the cells are stored in COO format."""
        return self.index.is_sparse

    def with_observations(self, observations: WeightedObservations) -> Self:
        """Return a copy with other values and weights on the same cells.

        Parameters
        ----------
        observations : WeightedObservations
            The replacement, such as the pseudo-observations of a non-Gaussian likelihood.

        Returns
        -------
        TrainingData
            The copy. The original is unchanged.

        Examples
        --------
        >>> import numpy as np
        >>> from bayestc.data.modes import Mode
        >>> from bayestc.data.training import TrainingData
        >>> from bayestc.linalg.cell_index import DenseIndex
        >>> modes = (Mode("site", 1), Mode("day", 2))
        >>> data = TrainingData.from_values(np.ones((1, 2)), (), DenseIndex((1, 2)), modes=modes)
        >>> reweighted = data.observations._replace(weights=2 * data.observations.weights)
        >>> data.with_observations(reweighted).observations.weights.tolist()
        [[2.0, 2.0]]
        """
        return replace(self, observations=observations)

    def get_axis(self, mode: int | str) -> int:
        """Return the axis of a mode.

        Parameters
        ----------
        mode : int or str
            The name of the mode, or its index from 0.

        Returns
        -------
        int
            The index of the mode in `modes`.

        Raises
        ------
        ValueError
            If the tensor has no such mode.

        Examples
        --------
        >>> import numpy as np
        >>> from bayestc.data.modes import Mode
        >>> from bayestc.data.training import TrainingData
        >>> from bayestc.linalg.cell_index import DenseIndex
        >>> modes = (Mode("site", 2), Mode("day", 3))
        >>> TrainingData.from_values(np.ones((2, 3)), (), DenseIndex((2, 3)), modes=modes).get_axis("day")
        1
        """
        dims = [mode_description.name for mode_description in self.modes]
        return find_axis(dims, mode)
