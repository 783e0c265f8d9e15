"""Comparison of results by their log scores on the same validation cells."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayestc.netcdf.schema import Group, ValidationKey
from bayestc.results.loo import sum_log_scores
from bayestc.results.reader import ResultReader, open_result

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_MIN_LOG_SCORE = -500  # its exponential does not underflow in float64


def compare(results: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Rank results by their log scores on the same held-out cells.

    Unlike `arviz.compare`, this requires no importance sampling.

    Parameters
    ----------
    results : mapping of str to xarray.DataTree
        Two or more results of `complete`, by name. They must have the same observed cells and the same
        `validation` fraction, which must be above 0.

    Returns
    -------
    pandas.DataFrame
        The table of `arviz.compare`, with one row per result and the best first. ``elpd`` is the sum of the
        log scores, ``se`` is its standard error, and ``weight`` is the stacking weight.

    Raises
    ------
    ValueError
        If there are fewer than two results, if their data or held-out cells differ, if one has no held-out
        cells, or if discrete and continuous likelihoods are mixed.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data += 0.1 * np.random.default_rng(0).standard_normal(data.shape)
    >>> results = {
    ...     transform: bayestc.complete(data, model="kronecker", transform=transform)
    ...     for transform in ("none", "log")
    ... }
    >>> table = bayestc.compare(results)
    >>> sorted(table.index)
    ['log', 'none']
    >>> round(float(table["weight"].sum()), 2)
    1.0
    """
    import arviz as az  # slow to import

    if isinstance(results, xr.DataTree) or not isinstance(results, Mapping) or len(results) < 2:
        raise ValueError(
            "`results` must be a dictionary of at least two results, such as {'a': idata, 'b': other}."
        )
    readers = {name: open_result(tree).require_fit() for name, tree in results.items()}
    _check_comparable(readers)
    log_scores = {
        name: reader.get_validation_group()[ValidationKey.LOG_SCORE] for name, reader in readers.items()
    }

    # Stacking exponentiates the scores, and fails silently if a cell underflows in every result. Shifting a
    # cell's scores by a constant changes neither the weights nor the differences.
    best_scores = xr.concat(log_scores.values(), "result").max("result")
    shifts = best_scores.clip(max=_MIN_LOG_SCORE) - _MIN_LOG_SCORE
    elpd_data = {name: _to_elpd_data(scores - shifts) for name, scores in log_scores.items()}
    table = az.compare(elpd_data, round_to="none")

    totals = [sum_log_scores(log_scores[name]) for name in table.index]
    table["elpd"] = [total.elpd for total in totals]
    table["se"] = [total.standard_error for total in totals]
    return table


def _check_comparable(readers: Mapping[str, ResultReader]) -> None:
    (reference_name, reference), *others = readers.items()
    reference_data = reference.get_group(Group.OBSERVED_DATA)
    reference_values = reference.get_validation_group()[ValidationKey.VALUE]
    for name, reader in others:
        names = f"{name!r} and {reference_name!r}"
        observed_data = reader.get_group(Group.OBSERVED_DATA)
        if reader.shape != reference.shape or not observed_data.equals(reference_data):
            raise ValueError(f"{names} were fitted to different data. Fit both to the same cells.")
        if not reader.get_validation_group()[ValidationKey.VALUE].equals(reference_values):
            raise ValueError(f"{names} held out different cells. Fit both with the same `validation`.")
        if reader.likelihood.is_discrete != reference.likelihood.is_discrete:
            raise ValueError(
                f"Of {names}, one predicts probabilities and the other densities, so their log scores are "
                "not comparable. Compare the means of `idata['validation']['crps']`."
            )


def _to_elpd_data(log_scores: xr.DataArray) -> ELPDData:
    """Present the scores to ArviZ as the result of cross-validation with one fold."""
    import arviz as az

    elpd, standard_error = sum_log_scores(log_scores)
    return az.ELPDDataLOOKFold(
        elpd=elpd,
        se=standard_error,
        p=np.nan,
        n_samples=1,
        n_data_points=log_scores.size,
        scale="log",
        warning=False,
        good_k=None,
        elpd_i=log_scores,
        n_folds=1,
    )
