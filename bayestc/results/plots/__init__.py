"""Matplotlib figures of a result, exposed as ``idata.bayestc.plot``."""

from bayestc.results.plots.accessor import Plots

__all__ = ["Plots"]
