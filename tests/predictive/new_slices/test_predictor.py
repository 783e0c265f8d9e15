import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayestc
from tests.helpers import complete_quietly
from tests.predictive.new_slices.helpers import (
    MODEL_OPTIONS,
    NO_SEARCH_OPTIONS,
    TRAINING_COUNT,
    get_patient_fit,
    make_new_patients,
    make_patient_measurements,
    mask_cells,
    save_and_reopen,
    score_missing_cells,
)


def make_weekly_sales(day_count, shop_count, units=(1,)):
    """Return a good x shop x day tensor with a weekly cycle. Each good has one of the `units`."""
    rng = np.random.default_rng(0)
    cycle = np.sin(2 * np.pi * np.arange(day_count) / 7 + rng.uniform(0, 2, (len(units), shop_count, 1)))
    values = (cycle + 0.1 * rng.standard_normal(cycle.shape)) * np.reshape(units, (-1, 1, 1))
    coords = {
        "good": [f"g{unit}" for unit in units],
        "shop": [f"s{number}" for number in range(shop_count)],
        "day": pd.date_range("2024", periods=day_count),
    }
    return xr.DataArray(values, coords, list(coords))


@pytest.mark.parametrize("model_name", MODEL_OPTIONS)
def test_half_observed_slices_are_imputed_as_accurately_as_training_slices(model_name):
    idata = get_patient_fit(model_name)
    new_data = make_new_patients()
    scores = score_missing_cells(idata.bayestc.predict(mask_cells(new_data)), new_data)
    training_scores = score_missing_cells(idata, make_patient_measurements()[:TRAINING_COUNT])
    assert scores.rmse < min(1.1 * training_scores.rmse, 0.2)
    assert 0.83 < scores.coverage < 0.95


@pytest.mark.parametrize("model_name", MODEL_OPTIONS)
def test_intervals_of_empty_slices_cover_training_slices(model_name):
    result = get_patient_fit(model_name).bayestc.predict(np.full((20, 10, 8), np.nan))
    assert 0.8 < score_missing_cells(result, make_patient_measurements()[:20]).coverage < 0.97
    assert (result["completion"]["support"] == "no data").all()


@pytest.mark.parametrize("day_count", [70, 907], ids=["dense", "cosine"])
def test_time_kernel_forecasts_weekly_cycle(day_count):
    sales = make_weekly_sales(day_count, shop_count=6)[0]
    idata = complete_quietly(sales[:, :-7], "kronecker", **NO_SEARCH_OPTIONS)
    # Some days are skipped, so only the dates determine the phase of the others.
    future_sales = sales[:, [-6, -4, -3, -1]]
    result = idata.bayestc.predict(future_sales * np.nan)
    scores = score_missing_cells(result, future_sales)
    assert scores.rmse < 0.25
    assert scores.coverage > 0.75
    assert result["completion"]["predictive_sd"].mean() < 0.45
    assert (result["completion"]["support"] == "extrapolated").all()


def test_fit_with_independent_slices_predicts_only_other_modes(tmp_path):
    sales = make_weekly_sales(day_count=70, shop_count=6, units=(1, 1000))
    idata = complete_quietly(sales[..., :-7], bayestc.Kronecker(separate=True), likelihood="gaussian")
    idata = save_and_reopen(idata, tmp_path)
    errors = idata.bayestc.predict(mask_cells(sales[..., -7:])).bayestc.filled() - sales[..., -7:]
    np.testing.assert_array_less(errors.std(["shop", "day"]), [0.15, 150])
    with pytest.raises(ValueError, match="separate=False"):
        idata.bayestc.predict(sales[:1, :, :-7].assign_coords(good=["new"]))


def test_gross_outlier_is_treated_as_missing():
    slice_with_missing_cell = mask_cells(make_new_patients()[0])
    slice_with_missing_cell[0, 0] = np.nan
    slice_with_outlier = slice_with_missing_cell.copy()
    slice_with_outlier[0, 0] = 1e6
    accessor = get_patient_fit("kronecker").bayestc
    xr.testing.assert_allclose(
        accessor.predict(slice_with_missing_cell)["completion"]["mean"],
        accessor.predict(slice_with_outlier)["completion"]["mean"],
    )
