"""The queries on a fit to skewed data agree with each other and with the hidden values."""

import numpy as np
import pytest
import xarray as xr

from tests.datasets import add_labels, make_rank_three_tensor
from tests.helpers import complete_quietly

SIGNAL, _, _DATA = make_rank_three_tensor()
MISSING_MASK = np.isnan(_DATA)
LATENT_VALUES = 0.6 * SIGNAL / SIGNAL.std() + 0.8 * np.random.default_rng(0).standard_normal(SIGNAL.shape)
VALUES_BY_TRANSFORM = {"log": np.exp(0.8 * LATENT_VALUES), "sqrt": np.maximum(LATENT_VALUES - 0.5, 0) ** 2}


@pytest.fixture(scope="module", params=VALUES_BY_TRANSFORM)
def result(request):
    data = add_labels(np.where(MISSING_MASK, np.nan, VALUES_BY_TRANSFORM[request.param]))
    return complete_quietly(
        data, "kronecker", transform=request.param, scale="overall", likelihood="gaussian"
    )


def test_filled_values_imputations_and_region_have_the_hidden_total(result):
    accessor = result.bayestc
    values = VALUES_BY_TRANSFORM[accessor.settings["transform"]]
    filled = accessor.filled().values
    totals = accessor.region()["posterior"]["signal"].values
    imputed_values = accessor.imputations(64).values[:, MISSING_MASK]
    assert filled.sum() == pytest.approx(totals.mean(), abs=0.3 * totals.std())
    assert filled.sum() == pytest.approx(values.sum(), abs=3 * totals.std())
    assert imputed_values.mean() == pytest.approx(filled[MISSING_MASK].mean(), rel=0.05)
    assert np.mean(imputed_values == 0) == pytest.approx(np.mean(values == 0), abs=0.05)


def test_median_is_below_the_mean_and_agrees_between_queries(result):
    accessor = result.bayestc
    median = accessor.filled(statistic="median").values[MISSING_MASK]
    assert median.sum() < 0.9 * accessor.filled().values[MISSING_MASK].sum()
    np.testing.assert_array_equal(accessor.to_frame()["median"][MISSING_MASK.ravel()], median)
    np.testing.assert_allclose(accessor.interval(1e-9)["lower"].values[MISSING_MASK], median, atol=1e-4)


def test_unknown_statistic_is_rejected(result):
    with pytest.raises(ValueError, match="Unknown statistic 'sd'"):
        result.bayestc.filled(statistic="sd")


def test_dimension_named_median_is_restored():
    data = xr.DataArray(_DATA, dims=("median", "b", "c"))
    accessor = complete_quietly(data, "kronecker", validation=0).bayestc
    assert accessor.filled(statistic="median").dims == data.dims
    assert {"median_", "median"} <= set(accessor.to_frame())
