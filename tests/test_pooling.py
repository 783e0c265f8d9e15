import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from bayestc import pool


def test_pool_matches_closed_form_of_rubins_rules():
    # The within variance is 2 and the between variance 1, so the total is 2 + 4/3, of which 40% is between.
    pooled = pool([1, 2, 3], [1, 2, 3], level=0.95).to_pandas()
    standard_error = np.sqrt(10 / 3)
    df = 2 / 0.4**2
    assert pooled[["estimate", "se", "df"]].tolist() == pytest.approx([2, standard_error, df])
    assert pooled[["lower", "upper"]].tolist() == pytest.approx(stats.t.interval(0.95, df, 2, standard_error))
    assert pooled["p_value"] == pytest.approx(2 * stats.t.sf(2 / standard_error, df))
    assert pooled["missing_information"] == pytest.approx((2 / 3 + 2 / (df + 3)) / (5 / 3))


def test_pool_uses_barnard_rubin_degrees_of_freedom():
    observed_df = 11 / 13 * 10 * 0.6
    assert pool([1, 2, 3], [1, 2, 3], complete_df=10)["df"] == pytest.approx(1 / (1 / 12.5 + 1 / observed_df))


def test_pool_intervals_have_nominal_coverage_under_proper_imputation():
    rng = np.random.default_rng(0)
    trial_count = 4000
    imputation_count = 10
    observed_count = 6
    sample_size = 12
    observed = rng.standard_normal((trial_count, observed_count))

    # Draw the parameters of a normal sample from their posterior, then the missing values given them.
    chi_square = rng.chisquare(observed_count - 1, (imputation_count, trial_count))
    sd = np.sqrt(observed.var(axis=1) * observed_count / chi_square)
    mean = rng.normal(observed.mean(axis=1), sd / np.sqrt(observed_count))
    imputed = rng.normal(mean[..., None], sd[..., None], (*mean.shape, sample_size - observed_count))
    completed = np.concatenate([np.broadcast_to(observed, (*mean.shape, observed_count)), imputed], axis=-1)

    variances = completed.var(axis=-1, ddof=1) / sample_size
    pooled = pool(completed.mean(axis=-1), variances, complete_df=sample_size - 1)
    assert 0.88 < ((pooled["lower"] < 0) & (pooled["upper"] > 0)).mean() < 0.94


def test_pool_handles_zero_within_or_between_variance():
    assert pool([5, 5], 0, complete_df=9).to_pandas()[["lower", "upper"]].tolist() == [5, 5]
    assert pool([0, 0], 0)["p_value"] == 1
    assert pool([1, 2, 3], 0, complete_df=9)["df"] == pytest.approx(2)
    assert pool([5, 5], [4, 4])["upper"] == pytest.approx(5 + 2 * stats.norm.ppf(0.95))


def test_pool_keeps_labels_and_aligns_variances_by_label():
    estimates = pd.DataFrame({"slope": [1.0, 1.0], "level": [7.0, 7.0]})
    variances = pd.DataFrame({"level": [9.0, 9.0], "slope": [4.0, 4.0]})
    assert pool(estimates, variances).to_pandas()["se"].to_dict() == {"slope": 2, "level": 3}
    array = xr.DataArray([[1.0, 3.0], [5.0, 5.0]], {"site": ["a", "b"]}, ("site", "imputation"))
    assert pool(array, array.T)["estimate"].to_pandas().to_dict() == {"a": 2, "b": 5}


@pytest.mark.parametrize(
    ("estimates", "variances", "options", "message"),
    [
        ([1], [1], {}, "at least two imputations"),
        (xr.DataArray([1, 2], dims="copy"), 1, {}, "dimension 'imputation'"),
        ([1, 2], [1, 2, 3], {}, "same shape"),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"b": [1, 2]}), {}, "same shape and labels"),
        ([1, np.nan], 1, {}, "NaN"),
        ([1, 2], [1, -1], {}, "negative"),
        ([1, 2], 1, {"level": 95}, "between 0 and 1"),
        ([1, 2], 1, {"complete_df": 0}, "positive"),
    ],
)
def test_pool_rejects_invalid_input(estimates, variances, options, message):
    with pytest.raises(ValueError, match=message):
        pool(estimates, variances, **options)
