"""The ``bayestc`` accessor of `xarray.DataTree`, through which users query a result."""

import os
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayestc.data.input_checks import align_to_data
from bayestc.netcdf.schema import CompletionKey, Group
from bayestc.results.candidates import build_candidate_table
from bayestc.results.draws import Reduction, sample_cells, sample_imputations, sample_region
from bayestc.results.frames import build_cell_frame
from bayestc.results.intervals import IntervalKind, compute_interval
from bayestc.results.loo import compute_loo
from bayestc.results.outliers import build_outlier_frame
from bayestc.results.posterior_predictive import build_posterior_predictive_group
from bayestc.results.reader import ResultReader, open_result
from bayestc.results.selection import find_cells
from bayestc.runtime.files import write_atomically

# Modules that few queries need, and their dependencies, are imported on first use.
if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from tensorly.tucker_tensor import TuckerTensor

    from bayestc.results.plots import Plots
    from bayestc.results.report.summary import Summary
    from bayestc.results.report_data import ReportData


class CompletionAccessor:
    """Queries on a result of `bayestc.complete`, available as ``idata.bayestc``.

    The result may be fresh, reopened from a file, or thinned along ``chain`` and ``draw``. Every member
    except `save` raises ValueError if the tree is not a result, has a format that is too recent, or was cut
    or reordered along a dimension of the data.

    Parameters
    ----------
    tree : xarray.DataTree
        A result, or any of its groups.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2, 3, 1] = np.nan
    >>> idata = bayestc.complete(data, model="kronecker", validation=0)
    >>> idata.bayestc.filled().shape
    (6, 5, 4)
    """

    def __init__(self, tree: xr.DataTree) -> None:
        self._tree = tree.root

    @cached_property
    def _reader(self) -> ResultReader:
        return open_result(self._tree)

    @cached_property
    def _report_data(self) -> ReportData:
        from bayestc.results.report_data import ReportData

        return ReportData(self._reader.require_fit())

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the fit.

        Returns
        -------
        dict
            The keywords of `bayestc.complete` that affect the result. ``model``, ``likelihood``,
            ``transform`` and ``scale`` are those that were selected. ``requested`` is the name of the model
            that was requested, and ``model_settings`` holds the arguments of the selected model.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.settings["model"]
        'kronecker'
        """
        return self._reader.settings_dict

    @property
    def cautions(self) -> list[str]:
        """The warnings that the fit emitted.

        Returns
        -------
        list of str
            The message of each `bayestc.CompletionWarning`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.cautions
        []
        """
        return self._reader.warnings

    def data(self) -> xr.DataArray:
        """Return the input data.

        Returns
        -------
        xarray.DataArray
            A copy with the original labels, and with NaN at the missing and the excluded cells.

        Raises
        ------
        ValueError
            If the result is sparse.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> int(idata.bayestc.data().isnull().sum())
        1
        """
        return self._reader.require_dense().observations.array.copy()

    def filled(self, statistic: Literal["mean", "median"] = "mean") -> xr.DataArray:
        """Return the input data with each missing cell replaced by its predictive mean or median.

        Parameters
        ----------
        statistic : {"mean", "median"}, default "mean"
            "mean" is the expected value of a measurement, so filled values sum to the center of `region`.
            "median" minimizes the absolute error, and on right-skewed data it sums to less.

        Returns
        -------
        xarray.DataArray
            An array with the labels of the data. Observed cells are unchanged, and excluded cells are NaN.

        Raises
        ------
        ValueError
            If `statistic` is unknown, or if the result is sparse. For that, use `to_frame` with an `index`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> round(float(idata.bayestc.filled()[2, 3, 1]))
        24
        """
        if statistic not in (CompletionKey.MEAN, CompletionKey.MEDIAN):
            raise ValueError(f"Unknown statistic {statistic!r}. Set `statistic` to 'mean' or 'median'.")
        reader = self._reader.require_dense()
        observations = reader.observations
        estimates = reader.completion[statistic].values
        return reader.to_data_array(np.where(observations.observed_mask, observations.values, estimates))

    def interval(self, level: float = 0.9, kind: IntervalKind = "predictive") -> xr.Dataset:
        """Return a central interval for every cell.

        Parameters
        ----------
        level : float, default 0.9
            The probability of the interval, between 0 and 1.
        kind : {"predictive", "signal"}, default "predictive"
            "predictive" is the interval for a measurement, calibrated on the held-out cells. "signal" is the
            model's credible interval for the noise-free value.

        Returns
        -------
        xarray.Dataset
            The variables ``lower`` and ``upper``, with the labels of the data. Excluded cells are NaN.

        Raises
        ------
        ValueError
            If `level` or `kind` is invalid, or if the result is sparse.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> interval = idata.bayestc.interval(0.95)
        >>> bool(interval["lower"][2, 3, 1] < 24 < interval["upper"][2, 3, 1])
        True
        """
        reader = self._reader.require_dense()
        lower, upper = compute_interval(reader.distribution, reader.observations.excluded_mask, level, kind)
        return reader.to_dataset({"lower": lower, "upper": upper}).assign_attrs(level=level, kind=kind)

    def cdf(self, values: Any) -> xr.Dataset:
        """Evaluate the predictive distribution function of every cell.

        Parameters
        ----------
        values : float, array_like or xarray.DataArray
            The value at which to evaluate each cell. It is broadcast against the data.

        Returns
        -------
        xarray.Dataset
            ``below`` is P(measurement < value), and ``at_most`` is P(measurement <= value). They differ only
            at a point mass: on a bound, or under a discrete likelihood. Excluded cells are NaN.

        Raises
        ------
        ValueError
            If `values` cannot be broadcast against the data, or if the result is sparse.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> round(float(idata.bayestc.cdf(100)["at_most"][2, 3, 1]), 2)
        1.0
        """
        reader = self._reader.require_dense()
        values = align_to_data(values, reader.observations.array, "values").astype(float)
        values[reader.observations.excluded_mask] = np.nan
        below, at_most = reader.distribution.compute_cdf(values)
        return reader.to_dataset({"below": below, "at_most": at_most})

    def to_frame(self, index: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Return a table with one row per cell.

        Parameters
        ----------
        index : array_like, pandas.DataFrame or mapping, optional
            The cells, as in `cells`. The default is every cell that is not excluded.
        level : float, default 0.9
            The probability of the predictive interval.

        Returns
        -------
        pandas.DataFrame
            One column of labels per dimension, then ``value`` (observed or imputed), ``observed``, ``mean``,
            ``sd``, ``predictive_sd``, ``lower``, ``upper``, ``support`` and ``median``.

        Raises
        ------
        ValueError
            If `index` or `level` is invalid, or if the result is sparse and `index` is omitted.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.to_frame([[2, 3, 1]])[["dim_0", "observed", "support"]]
           dim_0  observed       support
        0      2     False  interpolated
        """
        if index is None:
            flat_indices = np.flatnonzero(~self._reader.require_dense().observations.excluded_mask)
        else:
            flat_indices = find_cells(self._reader.template, index)
        return build_cell_frame(self._reader, flat_indices, level)

    def cells(self, index: Any) -> xr.DataTree:
        """Return joint posterior draws of the noise-free values of some cells.

        Parameters
        ----------
        index : array_like, pandas.DataFrame or mapping
            Integer positions of shape (n, order), or one column of labels per dimension.

        Returns
        -------
        xarray.DataTree
            A tree for `arviz.summary` and the plots of ArviZ. ``posterior["signal"]`` has the dimensions
            (chain, draw, cell). Excluded cells are NaN.

        Raises
        ------
        ValueError
            If `index` is invalid, or if the draws would exceed 250 million values.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> signal = idata.bayestc.cells([[2, 3, 1], [0, 0, 0]])["posterior"]["signal"]
        >>> signal.dims
        ('chain', 'draw', 'cell')
        >>> signal["cell"].values[0]
        'dim_0=2, dim_1=3, dim_2=1'
        """
        return sample_cells(self._reader, index)

    def region(
        self, where: Any = None, reduce: Reduction = "sum", *, by: Hashable | Sequence[Hashable] = ()
    ) -> xr.DataTree:
        """Return draws of the sum or the mean of a region.

        Each draw combines the observed values with a joint draw of measurements at the missing cells. The
        draws are calibrated on totals of the held-out cells. Excluded cells are ignored.

        Parameters
        ----------
        where : mapping or array_like of bool, optional
            Maps dimensions or coordinates to a label, a list or a slice. The default is the whole tensor.
        reduce : {"sum", "mean"}, default "sum"
            The statistic.
        by : hashable or sequence of hashable, optional
            Dimensions or coordinates. There is one statistic for each combination of their labels.

        Returns
        -------
        xarray.DataTree
            A tree for ArviZ. ``posterior["signal"]`` has the dimensions (chain, draw), and also ``region`` if
            `by` is passed.

        Raises
        ------
        ValueError
            If `reduce`, a name or a label is unknown, or if the region is empty or too large.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> totals = idata.bayestc.region({"dim_2": 1}, by="dim_0")["posterior"]["signal"]
        >>> round(float(totals.sel(region="dim_0=2").mean()))
        90
        """
        names = list(by) if isinstance(by, list | tuple) else [by]
        return sample_region(self._reader, where, reduce, names)

    def imputations(self, count: int = 20, seed: int = 0) -> xr.DataArray:
        """Return complete copies of the data, for multiple imputation.

        Each copy has one joint draw of measurements at the missing cells. If the fit has fewer than `count`
        draws, some copies have the same signal and differ only in their noise.

        Parameters
        ----------
        count : int, default 20
            The number of copies.
        seed : int, default 0
            The random seed.

        Returns
        -------
        xarray.DataArray
            An array with the dimension ``imputation``, followed by the dimensions of the data.

        Raises
        ------
        ValueError
            If `count` is not a positive integer, if the copies would exceed 250 million values, or if the
            result is sparse.

        See Also
        --------
        bayestc.pool : Combine the analyses of the copies.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.imputations(3).shape
        (3, 6, 5, 4)
        """
        return sample_imputations(self._reader.require_dense(), count, seed)

    def predict(
        self,
        new_data: Any,
        mode: int | str | None = None,
        features: Any = None,
        *,
        detect_sentinels: bool = True,
    ) -> xr.DataTree:
        """Impute new slices from their observed cells, or forecast them from none, without refitting.

        Parameters
        ----------
        new_data : array_like or xarray.DataArray
            The new slices, with NaN at the missing cells. It has the dimensions of the fitted data, or all
            but one of them for a single slice.
        mode : int or str, optional
            The axis or dimension along which the slices are new. By default it is inferred from the labels
            and the shape.
        features : array_like, optional
            One row for each new slice, if the fit had features for that mode. A DataFrame, Series or
            DataArray is aligned by its row labels and its column names, and an array by position.
        detect_sentinels : bool, default True
            Whether to treat sentinel values in `new_data` as missing, as `bayestc.complete` does.

        Returns
        -------
        xarray.DataTree
            A result for the new slices. It has the group ``completion``, and supports `filled`, `interval`,
            `cdf`, `to_frame`, `cells`, `region` and `imputations`.

        Raises
        ------
        ValueError
            If `new_data`, `mode` or `features` is incompatible with the fit, if the model cannot predict new
            slices, or if the result is sparse or was itself returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> new_slice = 1.5 * data[:1]
        >>> new_slice[0, 1, 1] = np.nan
        >>> idata.bayestc.predict(new_slice, mode=0).bayestc.filled().shape
        (1, 5, 4)
        """
        from bayestc.results.new_slices import predict_new_slices

        return predict_new_slices(self._reader.require_fit(), new_data, mode, features, detect_sentinels)

    def outliers(self, threshold: float | None = None) -> pd.DataFrame:
        """Return the observed cells whose standardized residual exceeds a threshold.

        Parameters
        ----------
        threshold : float, optional
            The lower limit on the absolute standardized residual. The default is
            ``max(4, -ndtri(0.25 / n))`` for ``n`` observed cells, which Gaussian noise rarely exceeds.

        Returns
        -------
        pandas.DataFrame
            One row per outlier, sorted by decreasing ``abs(score)``. The columns are the labels, ``value``
            (observed), ``expected`` (predictive mean) and ``score`` (standardized residual).

        Raises
        ------
        ValueError
            If the result was returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> list(idata.bayestc.outliers(threshold=3).columns)
        ['dim_0', 'dim_1', 'dim_2', 'value', 'expected', 'score']
        """
        return build_outlier_frame(self._reader.require_fit(), threshold)

    def posterior_predictive(self, seed: int = 0) -> xr.DataTree:
        """Replicate the observed cells from the model, for the predictive checks of ArviZ.

        Parameters
        ----------
        seed : int, default 0
            The random seed.

        Returns
        -------
        xarray.DataTree
            A copy of the result with the group ``posterior_predictive``. The replicates are not calibrated.

        Raises
        ------
        ValueError
            If the replicates would exceed 250 million values, or if the result was returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.posterior_predictive()["posterior_predictive"]["value"].dims
        ('chain', 'draw', 'obs')
        """
        tree = self._tree.copy()
        tree[Group.POSTERIOR_PREDICTIVE] = build_posterior_predictive_group(self._reader.require_fit(), seed)
        return tree

    def loo(self) -> "ELPDData":
        """Estimate the expected log predictive density by PSIS leave-one-out cross-validation.

        Equivalent to `arviz.loo`, but vectorized over cells. If the result has no ``log_likelihood`` group,
        the pointwise log likelihood is recomputed from the ``factors`` group.

        Returns
        -------
        arviz_stats.utils.ELPDData
            The estimate, its standard error, and the pointwise ``elpd_i`` and ``pareto_k``.

        Raises
        ------
        ValueError
            If the result has fewer than 25 draws, if the model estimates its hyperparameters and no cell was
            held out, or if the result was returned by `predict`.

        Warns
        -----
        CompletionWarning
            If any ``pareto_k`` exceeds ``min(1 - 1 / log10(n_draws), 0.7)``.

        Examples
        --------
        >>> import warnings
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", likelihood="gaussian")
        >>> with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
        ...     loo = idata.bayestc.loo()
        >>> loo.n_data_points
        119
        """
        return compute_loo(self._reader.require_fit())

    def candidates(self) -> pd.DataFrame:
        """Return the candidates and the baselines that were compared on the held-out cells.

        Returns
        -------
        pandas.DataFrame
            One row each, sorted by ``error``. ``model``, ``options``, ``likelihood``, ``transform`` and
            ``scale`` identify the candidate. ``outcome`` is "won", "lost", "dropped" (after a pilot run) or
            "baseline". ``relative`` is the error as a multiple of that of the selected candidate.

        Raises
        ------
        ValueError
            If no cell was held out, or if the result was returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", likelihood="gaussian")
        >>> idata.bayestc.candidates().query("outcome == 'won'")["model"].tolist()
        ['kronecker']
        """
        return build_candidate_table(self._reader.require_fit())

    @property
    def plot(self) -> "Plots":
        """The plots of the result.

        Returns
        -------
        Plots
            An object with the methods ``gaps``, ``series``, ``slice``, ``calibration``, ``n_features``,
            ``features`` and ``covariances``, each of which returns a Matplotlib figure.

        Raises
        ------
        ValueError
            If the result was returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> figure = idata.bayestc.plot.gaps()
        >>> len(figure.axes) > 0
        True
        """
        from bayestc.results.plots import Plots

        return Plots(self._report_data)

    def summary(self) -> "Summary":
        """Describe what was fitted and how reliable the result is.

        Returns
        -------
        Summary
            An object that prints as text, and that notebooks display as HTML.

        Raises
        ------
        ValueError
            If the result was returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> "Kronecker" in str(idata.bayestc.summary())
        True
        """
        from bayestc.results.report.summary import Summary

        return Summary(self._report_data)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the summary and the plots as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.

        Raises
        ------
        ValueError
            If `path` does not have an HTML suffix, or if the result was returned by `predict`.
        FileNotFoundError
            If the directory of `path` does not exist.

        Examples
        --------
        >>> import tempfile
        >>> from pathlib import Path
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "report.html")
        ...     idata.bayestc.report(path)
        ...     path.exists()
        True
        """
        from bayestc.results.report.page import write_report

        write_report(self._report_data, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as a netCDF file, which `xarray.open_datatree` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced atomically, so a failure leaves it intact.

        Raises
        ------
        FileNotFoundError
            If the directory of `path` does not exist.

        Examples
        --------
        >>> import tempfile
        >>> import xarray as xr
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     idata.bayestc.save(f"{directory}/fit.nc")
        ...     reopened = xr.load_datatree(f"{directory}/fit.nc")
        >>> reopened.bayestc.filled().equals(idata.bayestc.filled())
        True
        """
        with write_atomically(path) as temporary_path:
            self._tree.load().to_netcdf(temporary_path, engine="h5netcdf")

    def to_tensorly(self) -> "TuckerTensor":
        """Return the posterior mean of a `Tucker` fit as a Tucker decomposition, in the data's unit.

        Returns
        -------
        tensorly.tucker_tensor.TuckerTensor
            The core and the factors. The ranks are those of the fit, increased where the intercept or the
            scaling requires it.

        Raises
        ------
        ValueError
            If the model has no Tucker ranks, if the fit used a transform, or if the result is sparse or was
            returned by `predict`.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data += 0.1 * np.random.default_rng(0).standard_normal(data.shape)
        >>> idata = bayestc.complete(data, bayestc.Tucker(ranks=1), transform="none", validation=0)
        >>> idata.bayestc.to_tensorly().shape
        (6, 5, 4)
        """
        from bayestc.results.compressed import decompose_posterior_mean

        return decompose_posterior_mean(self._reader.require_fit().require_dense())
