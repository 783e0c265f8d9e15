"""The interface through which compiled model code accesses dense and sparse cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from jaxtyping import Array, Float

type Factors = Sequence[Float[Array, "_size _rank"]]


class TuckerGradient(NamedTuple):
    """The gradient of a Gaussian log likelihood whose mean is a Tucker product plus an intercept."""

    core: Float[Array, "*ranks"]
    intercept: Float[Array, ""]


class NormalEquations(NamedTuple):
    """One linear system per row of a factor: ``grams[i] @ step = gradient[i]``."""

    grams: Float[Array, "size rank rank"]
    gradient: Float[Array, "size rank"]


class TensorOps(ABC):
    """Traceable operations on the stored cells of a tensor, independent of the storage format.

    A *cell array*, annotated ``*cells``, has one element per stored cell. It has the shape of the tensor in
    the dense format, and is a vector in the COO format. A model that combines cell arrays only elementwise
    and through these methods supports both formats. Missing cells and padding have a weight of 0, so
    multiply by the weights before summing.

    Instances are pytrees, and can be passed to functions compiled by `jax.jit`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> import numpy as np
    >>> from bayestc.linalg.cell_index import COOIndex, DenseIndex
    >>> vectors = [jnp.array([1.0, 2.0]), jnp.array([1.0, 10.0, 100.0])]
    >>> DenseIndex((2, 3)).ops.compute_outer_product(vectors).tolist()
    [[1.0, 10.0, 100.0], [2.0, 20.0, 200.0]]
    >>> two_cells = COOIndex((2, 3), columns=(np.array([0, 1]), np.array([2, 1])))
    >>> two_cells.ops.compute_outer_product(vectors).tolist()
    [100.0, 20.0]
    """

    @abstractmethod
    def compute_outer_product(self, vectors: Sequence[Float[Array, " _size"]]) -> Float[Array, "*cells"]:
        """Evaluate the outer product of one vector per mode at the stored cells.

        Parameters
        ----------
        vectors : sequence of jax.Array
            One vector per mode, with one element per slice of that mode.

        Returns
        -------
        jax.Array
            A cell array, equal to ``vectors[0][i] * vectors[1][j] * ...`` at cell ``(i, j, ...)``.

        Examples
        --------
        With ones for all other modes, the product broadcasts a vector from its slices to their cells:

        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> DENSE_OPS.compute_outer_product([jnp.array([1.0, 2.0]), jnp.ones(3)]).tolist()
        [[1.0, 1.0, 1.0], [2.0, 2.0, 2.0]]
        """

    @abstractmethod
    def sum_slices(self, tensor: Float[Array, "*cells"], mode: int) -> Float[Array, " size"]:
        """Sum a cell array over each slice of one mode.

        Parameters
        ----------
        tensor : jax.Array
            A cell array.
        mode : int
            The mode to keep, counted from 0. It must be static under `jax.jit`.

        Returns
        -------
        jax.Array
            One sum per slice of `mode`. A slice with no stored cell sums to 0.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> DENSE_OPS.sum_slices(jnp.ones((2, 3)), mode=0).tolist()
        [3.0, 3.0]
        """

    @abstractmethod
    def sum_all_slices(self, tensor: Float[Array, "*cells"]) -> tuple[Float[Array, " _size"], ...]:
        """Apply `sum_slices` to every mode.

        Parameters
        ----------
        tensor : jax.Array
            A cell array.

        Returns
        -------
        tuple of jax.Array
            One vector of slice sums per mode.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> [sums.tolist() for sums in DENSE_OPS.sum_all_slices(jnp.ones((2, 3)))]
        [[3.0, 3.0], [2.0, 2.0, 2.0]]
        """

    @abstractmethod
    def reconstruct_tucker(self, core: Float[Array, "*ranks"], factors: Factors) -> Float[Array, "*cells"]:
        """Evaluate a Tucker product at the stored cells.

        Parameters
        ----------
        core : jax.Array
            The core tensor, of shape ``ranks``.
        factors : sequence of jax.Array
            One matrix per mode, of shape ``(shape[mode], ranks[mode])``.

        Returns
        -------
        jax.Array
            A cell array of the core multiplied along every mode by the factor of that mode.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> factors = [jnp.ones((4, 2)), jnp.ones((3, 1))]
        >>> DENSE_OPS.reconstruct_tucker(jnp.ones((2, 1)), factors).shape
        (4, 3)
        """

    @abstractmethod
    def compute_gradient(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        precision: Float[Array, "*cells"],
        values: Float[Array, "*cells"],
    ) -> TuckerGradient:
        """Differentiate a Gaussian log likelihood with respect to the core and an additive intercept.

        With D the linear map from the core to the cells (`reconstruct_tucker`) and P = diag(precision), the
        weighted residual is r = P (values - D core).

        Parameters
        ----------
        core : jax.Array
            The core tensor, of shape ``ranks``.
        factors : sequence of jax.Array
            One matrix per mode, of shape ``(shape[mode], ranks[mode])``.
        precision : jax.Array
            A cell array of inverse noise variances, with 0 at missing cells.
        values : jax.Array
            A cell array of observations minus the intercept. It must be finite at missing cells too.

        Returns
        -------
        TuckerGradient
            A named tuple of ``core``, which is D' r, and ``intercept``, which is the sum of r.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> factors = [jnp.ones((4, 1)), jnp.ones((3, 1))]
        >>> precision = values = jnp.ones((4, 3))
        >>> gradient = DENSE_OPS.compute_gradient(jnp.zeros((1, 1)), factors, precision, values)
        >>> gradient.core.tolist(), float(gradient.intercept)
        ([[12.0]], 12.0)
        """

    @abstractmethod
    def build_normal_equations(
        self,
        core: Float[Array, "*ranks"],
        factors: Factors,
        mode: int,
        precision: Float[Array, "*cells"],
        values: Float[Array, "*cells"],
    ) -> NormalEquations:
        """Build the weighted least-squares equations for every row of one factor of a Tucker product.

        The signal in slice i of `mode` is ``factors[mode][i] @ D``, where D is the unfolded product of the
        core and the other factors. P is the diagonal matrix of the precisions in that slice.

        Parameters
        ----------
        core : jax.Array
            The core tensor, of shape ``ranks``.
        factors : sequence of jax.Array
            One matrix per mode, of shape ``(shape[mode], ranks[mode])``.
        mode : int
            The mode of the factor to solve for. It must be static under `jax.jit`.
        precision : jax.Array
            A cell array of inverse noise variances, with 0 at missing cells.
        values : jax.Array
            A cell array of observations minus the intercept. It must be finite at missing cells too.

        Returns
        -------
        NormalEquations
            A named tuple of ``grams``, which is D P D' per slice, and ``gradient``, which is
            D P (values - signal) per slice. Their solution is the step from the current row, not the new row.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> factors = [jnp.ones((4, 2)), jnp.ones((3, 1))]
        >>> precision = values = jnp.ones((4, 3))
        >>> equations = DENSE_OPS.build_normal_equations(jnp.ones((2, 1)), factors, 0, precision, values)
        >>> equations.grams.shape, equations.gradient.shape
        ((4, 2, 2), (4, 2))
        """

    def localize_state[State](self, state: State) -> State:
        """Give all leaves of a model state the same placement before it is passed to a compiled function.

        When the cells are sharded across a mesh, a state mixes single-device and replicated arrays, and every
        distinct combination triggers a recompilation. Call this method outside `jax.jit`.

        Parameters
        ----------
        state : pytree
            Model parameters. It must contain no cell arrays.

        Returns
        -------
        pytree
            `state` with NumPy leaves if the cells are sharded across a mesh, and otherwise `state` itself.

        Examples
        --------
        >>> from bayestc.linalg.dense_ops import DENSE_OPS
        >>> state = {"intercept": 0.0}
        >>> DENSE_OPS.localize_state(state) is state
        True
        """
        return state
