"""Pooling of the analyses of multiple imputations by Rubin's rules."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtr, stdtrit

_MIN_IMPUTATION_COUNT = 2


def pool(estimates: Any, variances: Any, *, complete_df: float = np.inf, level: float = 0.9) -> xr.Dataset:
    """Pool the estimates from multiple imputations by Rubin's rules.

    With ``m`` imputations, the total variance is ``W + (1 + 1 / m) * B``, where ``W`` is the mean of
    `variances` and ``B`` is the sample variance of `estimates`. Intervals and p-values use a Student t
    distribution with the degrees of freedom of Barnard and Rubin (1999).

    Parameters
    ----------
    estimates : array_like, pandas.DataFrame or xarray.DataArray
        The estimates, with one row per imputation. A DataArray must have the dimension ``"imputation"``.
    variances : array_like, pandas.DataFrame, xarray.DataArray or float
        The squared standard errors of `estimates`, or one variance for all. They are aligned with
        `estimates` by label if they have labels, and by position otherwise.
    complete_df : float, default inf
        The degrees of freedom of the analysis on complete data, such as ``n - 1`` for a mean.
    level : float, default 0.9
        The coverage probability of the interval.

    Returns
    -------
    xarray.Dataset
        For each quantity, the pooled ``estimate``, its standard error ``se``, the degrees of freedom
        ``df``, the interval bounds ``lower`` and ``upper``, the two-sided ``p_value`` for the null
        hypothesis of 0, and ``missing_information``, the fraction of information lost to missing data.

    Raises
    ------
    ValueError
        If there are fewer than two imputations, if an input is not finite, if a variance is negative, if
        `variances` cannot be aligned with `estimates`, or if `level` or `complete_df` is out of range.

    Examples
    --------
    >>> import bayestc
    >>> pooled = bayestc.pool([1.0, 2.0, 3.0], [1.0, 2.0, 3.0])
    >>> [round(pooled[name].item(), 2) for name in ("estimate", "se", "df")]
    [2.0, 1.83, 12.5]
    """
    if not 0 < level < 1:
        raise ValueError(f"`level` must be a probability between 0 and 1, such as 0.9; got {level!r}.")
    if not complete_df > 0:
        raise ValueError(f"`complete_df` must be positive; got {complete_df!r}. Omit it for a large sample.")
    estimates = _to_imputation_array(estimates, "estimates")
    variances = _align_variances(variances, estimates)
    if (variances < 0).any():
        raise ValueError(
            f"`variances` contains the negative value {variances.min().item()}. Pass squared standard errors."
        )

    imputation_count = estimates.sizes["imputation"]
    estimate = estimates.mean("imputation")
    within_variance = variances.mean("imputation")
    between_variance = (1 + 1 / imputation_count) * estimates.var("imputation", ddof=1)
    standard_error = np.sqrt(within_variance + between_variance)
    between_fraction = (between_variance / standard_error**2).fillna(0)

    inverse_df = between_fraction**2 / (imputation_count - 1)
    if np.isfinite(complete_df):
        within_fraction = within_variance / standard_error**2
        observed_df = complete_df * (complete_df + 1) / (complete_df + 3) * within_fraction
        # The small-sample correction does not apply without sampling variance, as for a census total.
        inverse_df = inverse_df + (1 / observed_df).where(within_variance > 0, 0)
    df = 1 / inverse_df

    half_width = stdtrit(df, (1 + level) / 2) * standard_error
    pooled = {
        "estimate": estimate,
        "se": standard_error,
        "df": df,
        "lower": estimate - half_width,
        "upper": estimate + half_width,
        "p_value": 2 * stdtr(df, -abs(estimate / standard_error).fillna(0)),
        "missing_information": between_fraction + (1 - between_fraction) * 2 / (df + 3),
    }
    return xr.Dataset(pooled, attrs={"level": level, "imputations": imputation_count})


def _to_imputation_array(values: Any, parameter_name: str) -> xr.DataArray:
    """Convert `values` to a finite float array with an unlabelled dimension "imputation"."""
    array = xr.DataArray(values).astype(float).drop_attrs()
    if array.ndim and not isinstance(values, xr.DataArray):
        dim_names = ["imputation", "quantity"] if array.ndim == 2 else ["imputation"]
        array = array.rename(dict(zip(array.dims, dim_names, strict=False)))
    if array.sizes.get("imputation", 0) < _MIN_IMPUTATION_COUNT:
        raise ValueError(
            f"`{parameter_name}` has the sizes {dict(array.sizes)}. Pass at least two imputations, as rows "
            "or along the dimension 'imputation'."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"`{parameter_name}` contains NaN or infinity. Omit the undefined quantities.")
    return array.drop_vars("imputation", errors="ignore")


def _align_variances(variances: Any, estimates: xr.DataArray) -> xr.DataArray:
    """Align `variances` with `estimates` by label if they have labels, and by position otherwise."""
    if np.ndim(variances) == 0:
        variances = xr.full_like(estimates, float(variances))
    elif not hasattr(variances, "loc") and np.shape(variances) == estimates.shape:
        variances = estimates.copy(data=np.asarray(variances, float))
    variances = _to_imputation_array(variances, "variances")
    if variances.sizes != estimates.sizes or (aligned := variances.reindex_like(estimates)).isnull().any():
        raise ValueError(
            f"`variances`, with the sizes {dict(variances.sizes)}, cannot be aligned with `estimates`, with "
            f"the sizes {dict(estimates.sizes)}. Pass both with the same shape and labels."
        )
    return aligned
