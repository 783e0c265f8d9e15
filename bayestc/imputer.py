"""A scikit-learn transformer. The package imports it on first use, because scikit-learn is optional."""

from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike

from bayestc.api import complete
from bayestc.models.base import Term
from bayestc.models.new_slices import NewSlices
from bayestc.results.new_slices.prediction import create_predictor
from bayestc.results.reader import open_result

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError("TensorImputer requires scikit-learn. Run `pip install scikit-learn`.") from error

type Matrix = Float[np.ndarray, "row column"]

_SINGLE_ROW = NewSlices(axis=0, size=1, positions=None, features=None)

# Every new shape triggers compilation, so the rows are padded to give the folds of a cross-validation the
# same shape. The padded row count is rounded up to a few significant bits, and is a multiple of a minimum.
_ROW_COUNT_SIGNIFICANT_BITS = 3
_MIN_ROW_MULTIPLE = 64
_MAX_PADDED_COLUMN_COUNT = 256  # with more columns, the padding would cost more than the compilation


class TensorImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Impute the missing values of each row with their posterior means, given the row's observed values.

    The rows are the slices of the first mode of a tensor. `fit` completes the training rows, and `transform`
    predicts each row as a new slice, without refitting.

    Parameters
    ----------
    shape : tuple of int, optional
        The sizes of the modes into which the columns are reshaped in row-major order, such as
        ``(days, hours)``. These modes are treated as ordered. By default, the columns are one unordered mode.
    model : str or model instance, default "auto"
        "auto", "kronecker", "tucker", or an instance of `Kronecker` or `Tucker`, as in `bayestc.complete`.
    options : dict, optional
        Further keyword arguments of `bayestc.complete`, such as ``{"bounds": (0, 1)}``.
    random_state : int, default 0
        The seed of the fit.

    Attributes
    ----------
    idata_ : xarray.DataTree
        The result of the fit. Its rows are the training rows, followed by excluded padding rows.
    n_features_in_ : int
        The number of columns in the training data.
    feature_names_in_ : numpy.ndarray of str
        The names of those columns. Defined only if they are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> X = np.outer(np.arange(1.0, 21.0), [1.0, 2.0, 3.0])
    >>> imputer = bayestc.TensorImputer(model="kronecker", options={"validation": 0}).fit(X)
    >>> imputed = imputer.transform([[4.0, np.nan, 12.0]])
    >>> bool(4 < imputed[0, 1] < 12)
    True
    """

    def __init__(
        self,
        shape: tuple[int, ...] | None = None,
        model: str | Term = "auto",
        options: dict[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.shape = shape
        self.model = model
        self.options = options
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the model to the training rows.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, with NaN at the missing values.
        y : None
            Ignored. Present for compatibility with scikit-learn pipelines.

        Returns
        -------
        TensorImputer
            This estimator, fitted.

        Raises
        ------
        ValueError
            If the product of `shape` is not the number of columns, or if `model` cannot predict new slices.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> X = np.outer(np.arange(1.0, 21.0), [1.0, 2.0, 3.0])
        >>> imputer = bayestc.TensorImputer(model="kronecker", options={"validation": 0}).fit(X)
        >>> imputer.idata_["completion"]["mean"].dims
        ('row', 'column')
        """
        rows = validate_data(self, X, ensure_all_finite="allow-nan", dtype=np.float64)
        data = self._build_tensor(_pad_rows(rows))
        padding_mask = xr.DataArray(np.arange(len(data)) >= len(rows), dims="row")
        options: dict[str, Any] = {"seed": self.random_state, "progress": False, **(self.options or {})}
        idata = complete(data, self.model, exclude=padding_mask, **options)
        create_predictor(open_result(idata), _SINGLE_ROW)  # raises if the fit cannot predict new rows
        self.idata_ = idata
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """Impute the missing values of each row, independently of the other rows of `X`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to impute, with NaN at the missing values.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_features)
            A float64 copy of `X` in which each NaN is replaced by its posterior mean.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` does not have the columns of the training data.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> X = np.outer(np.arange(1.0, 21.0), [1.0, 2.0, 3.0])
        >>> imputer = bayestc.TensorImputer(model="kronecker", options={"validation": 0}).fit(X)
        >>> imputed = imputer.transform([[5.0, np.nan, 15.0]])
        >>> bool(np.isnan(imputed).any())
        False
        >>> imputed[0, [0, 2]].tolist()  # observed values are unchanged
        [5.0, 15.0]
        """
        check_is_fitted(self)
        rows = validate_data(self, X, ensure_all_finite="allow-nan", dtype=np.float64, reset=False, copy=True)
        reader = open_result(self.idata_)
        predictor = create_predictor(reader, _SINGLE_ROW)
        missing_mask = np.isnan(rows)
        # Slices in one call are conditioned jointly, so each row gets its own call.
        for row_index in np.flatnonzero(missing_mask.any(1)):
            prediction = predictor.predict_slices(rows[row_index].reshape(1, *reader.shape[1:]))
            means = prediction.distribution.compute_moments().mean.ravel()
            is_missing = missing_mask[row_index]
            rows[row_index, is_missing] = means[is_missing]
        return rows

    def _build_tensor(self, rows: Matrix) -> xr.DataArray:
        """Reshape the columns to `shape`. Unordered modes get string labels, because those have no order."""
        row_count, column_count = rows.shape
        coords = {"row": np.arange(row_count).astype(str)}
        if self.shape is None:
            coords["column"] = np.arange(column_count).astype(str)
            return xr.DataArray(rows, coords, ["row", "column"])

        row_shape = tuple(np.atleast_1d(self.shape))
        if prod(row_shape) != column_count or min(row_shape) < 1:
            raise ValueError(
                f"`shape` is {self.shape}, but X has {column_count} columns. Pass positive sizes whose "
                f"product is {column_count}."
            )
        dims = ["row", *(f"mode_{mode}" for mode in range(1, len(row_shape) + 1))]
        return xr.DataArray(rows.reshape(row_count, *row_shape), coords, dims)


def _pad_rows(rows: Matrix) -> Matrix:
    """Append rows of NaN, so that similar row counts give the same shape."""
    row_count, column_count = rows.shape
    if column_count > _MAX_PADDED_COLUMN_COUNT:
        return rows
    multiple = max(_MIN_ROW_MULTIPLE, 2 ** (row_count.bit_length() - _ROW_COUNT_SIGNIFICANT_BITS))
    return np.pad(rows, ((0, -row_count % multiple), (0, 0)), constant_values=np.nan)
