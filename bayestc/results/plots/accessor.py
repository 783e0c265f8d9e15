"""The public interface of the plots."""

from collections.abc import Hashable
from typing import Any

from matplotlib.figure import FigureBase

from bayestc.results.plots.calibration import plot_calibration
from bayestc.results.plots.covariances import plot_covariances
from bayestc.results.plots.features import plot_feature_counts, plot_feature_matrix
from bayestc.results.plots.missingness import plot_missingness
from bayestc.results.plots.selection import LabelSelection
from bayestc.results.plots.series import plot_series
from bayestc.results.plots.slices import plot_slice
from bayestc.results.report_data import ReportData


class Plots:
    """Plots of a result, labelled from its data. ``idata.bayestc.plot`` returns an instance.

    Each method returns a Matplotlib figure, which a notebook displays and ``savefig`` writes to a file.
    pyplot does not track the figure, and no Matplotlib setting changes. To open a window, pass
    ``figure=plt.figure()``. To draw into part of a larger figure, pass a subfigure.

    Parameters
    ----------
    report_data : ReportData
        The statistics of the result, which the accessor supplies.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2, 3, 1] = np.nan
    >>> idata = bayestc.complete(data, model="kronecker", validation=0)
    >>> import io
    >>> idata.bayestc.plot.gaps().savefig(io.BytesIO(), format="png")
    """

    def __init__(self, report_data: ReportData) -> None:
        self._report_data = report_data

    def gaps(self, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot the fraction of cells that are missing, by pairs of dimensions.

        The x axis is time, or else the longest dimension. Each panel plots it against one other dimension,
        and averages over the rest.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A figure with up to four heatmaps. Gray marks where every cell is excluded.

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
        >>> idata.bayestc.plot.gaps().axes[0].get_title()
        '1 gap in 120 cells'
        """
        return plot_missingness(self._report_data, figure)

    def series(
        self,
        where: LabelSelection | None = None,
        *,
        along: Hashable | None = None,
        level: float = 0.9,
        count: int = 4,
        figure: FigureBase | None = None,
    ) -> FigureBase:
        """Plot series with their observed values, posterior mean and predictive interval.

        Parameters
        ----------
        where : mapping, optional
            One label for each dimension to fix. For the other dimensions, the plot selects labels whose
            series have both missing and observed cells.
        along : hashable, optional
            The dimension of the x axis. The default is time, or else the longest dimension.
        level : float, default 0.9
            The probability of the central predictive interval.
        count : int, default 4
            The maximum number of series.
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A figure with one panel per series. If the labels of `along` have no order, the intervals are
            vertical bars, and no line joins the means.

        Raises
        ------
        ValueError
            If the result is sparse, a dimension or label is unknown, `where` has several labels for a
            dimension or fixes `along`, `level` is outside (0, 1), or `count` is below 1.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> figure = idata.bayestc.plot.series({"dim_1": 3, "dim_2": 1}, level=0.95)
        >>> [panel.get_title("left") for panel in figure.axes]
        ['dim_1=3, dim_2=1']
        """
        return plot_series(self._report_data, where or {}, along, level, count, figure)

    def slice(self, where: LabelSelection | None = None, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot a two-way slice as observed and as completed, with the standard deviation ``sd`` of each cell.

        If the slices of a plotted dimension differ widely in scale, each is standardized separately.

        Parameters
        ----------
        where : mapping, optional
            One label for each dimension to fix. If more than two dimensions remain, the plot selects labels
            whose slice has both missing and observed cells.
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A figure with three heatmaps.

        Raises
        ------
        ValueError
            If the result is sparse, a dimension or label is unknown, or `where` has several labels for a
            dimension or leaves fewer than two dimensions free.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> idata.bayestc.plot.slice({"dim_2": 1}).get_suptitle()
        'dim_2=1'
        """
        return plot_slice(self._report_data, where or {}, figure)

    def calibration(self, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot the calibration of the predictive distributions on the validation cells.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A figure with two panels. The first plots empirical against nominal coverage, with a band of two
            standard errors around the diagonal. The second is the histogram of the probability integral
            transform, which is flat if the distributions are calibrated.

        Raises
        ------
        ValueError
            If the fit had no validation cells, as with ``validation=0``.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0.2)  # doctest: +SKIP
        >>> idata.bayestc.plot.calibration().axes[0].get_title()  # doctest: +SKIP
        'Coverage'
        """
        return plot_calibration(self._report_data, figure)

    def n_features(self, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot the posterior distribution of the number of binary features in use.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A bar chart in which the contributions of the chains are stacked.

        Raises
        ------
        ValueError
            If the model has no binary features. Among the built-in models, ``"ibp"`` has them.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="ibp")  # doctest: +SKIP
        >>> idata.bayestc.plot.n_features().axes[0].get_title()  # doctest: +SKIP
        'Number of features'
        """
        return plot_feature_counts(self._report_data, figure)

    def features(self, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot the binary feature matrix of the last draw that has the modal number of features.

        One draw is shown because features do not correspond across draws.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A heatmap with one row per slice and one column per feature in use, by decreasing frequency.

        Raises
        ------
        ValueError
            If the model has no binary features. Among the built-in models, ``"ibp"`` has them.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="ibp")  # doctest: +SKIP
        >>> idata.bayestc.plot.features().axes[0].get_title()  # doctest: +SKIP
        'Features held (dark) in the most probable draw'
        """
        return plot_feature_matrix(self._report_data, figure)

    def covariances(self, part: Any = None, *, figure: FigureBase | None = None) -> FigureBase:
        """Plot the estimated covariance of each mode as a correlation matrix.

        A long mode with a stationary kernel is represented by its middle 200 slices. Any other mode is
        subsampled to at most 600 slices. Under ``"pseudo_bayes"``, the correlations are those between the
        slices of the estimated signal, in standardized units.

        Parameters
        ----------
        part : label, optional
            Applies if the slices of one mode have separate covariances, as with ``Kronecker(separate=True)``.
            It is the label of the slice to plot. By default, the correlations are averaged over the slices.
        figure : matplotlib.figure.Figure or matplotlib.figure.SubFigure, optional
            The empty figure to draw into. By default, a new one is created.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.figure.SubFigure
            A figure with one heatmap per mode.

        Raises
        ------
        ValueError
            If the model has no mode covariances; among the built-in models, ``"kronecker"`` and
            ``"pseudo_bayes"`` have them. Also if `part` is unknown, or all slices share their covariances.

        Examples
        --------
        >>> import numpy as np
        >>> import bayestc
        >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
        >>> data[2, 3, 1] = np.nan
        >>> idata = bayestc.complete(data, model="kronecker", validation=0)
        >>> [panel.get_title() for panel in idata.bayestc.plot.covariances().axes[:3]]
        ['dim_0', 'dim_1', 'dim_2']
        """
        return plot_covariances(self._report_data, part, figure)
