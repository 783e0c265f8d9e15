"""Sentinels, features, label text and identifiers, from the input through a fit to the reopened result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayestc
from tests.datasets import MISSING_INDEX, make_product_tensor
from tests.helpers import FAST_OPTIONS, complete_quietly

PATIENTS = [101, 102, 105, 107, 110, 111]
FEATURES = pd.DataFrame({"weight": np.arange(1.0, 7), "age": [50, 20, 60, 30, 10, 40]}, PATIENTS)
NEW_FEATURES = pd.DataFrame({"weight": [1.5, 5.5], "age": [35, 25]}, [120, 121])


def make_trial():
    coords = {"patient": PATIENTS, "visit": [1, 2, 3, 4, 5], "test": list("abcd")}
    return xr.DataArray(make_product_tensor(missing_value=None), coords)


def make_new_patients(labels):
    return make_trial()[: len(labels)].assign_coords(patient=labels)


def save_and_reopen(idata, directory):
    idata.bayestc.save(directory / "fit.nc")
    return xr.load_datatree(directory / "fit.nc")


def get_mean(idata):
    return idata["completion"]["mean"].values


def test_sentinels_are_imputed_like_missing_cells_in_fit_and_predict(tmp_path):
    data = make_trial()
    data.values.flat[[7, 30, 53, 101]] = np.nan
    with pytest.warns(bayestc.CompletionWarning, match=r"4 value\(s\) equal -200.*patient=101, visit=2"):
        idata = bayestc.complete(data.fillna(-200), **FAST_OPTIONS)
    xr.testing.assert_identical(
        idata.bayestc.filled(), bayestc.complete(data, **FAST_OPTIONS).bayestc.filled()
    )

    accessor = save_and_reopen(idata, tmp_path).bayestc
    new_data = data[:1].assign_coords(patient=[120])
    with pytest.warns(bayestc.CompletionWarning, match=r"1 value\(s\) equal -200.*patient=120"):
        result = accessor.predict(new_data.fillna(-200))
    xr.testing.assert_identical(result.bayestc.filled(), accessor.predict(new_data).bayestc.filled())
    assert "patient=120" in result.bayestc.cautions[0]


def test_sentinel_that_the_fit_kept_is_data_in_predict():
    data = make_trial()
    data[MISSING_INDEX] = -999
    accessor = complete_quietly(data, detect_sentinels=False, **FAST_OPTIONS).bayestc
    assert accessor.filled()[MISSING_INDEX] == -999
    assert accessor.predict(data[2:3].assign_coords(patient=[120])).bayestc.filled().min() == -999
    new_data = data[:1].assign_coords(patient=[120]).where(data["visit"] != 2, -99999)
    assert accessor.predict(new_data, detect_sentinels=False).bayestc.filled().min() == -99999


def test_features_are_aligned_by_label_in_fit_and_predict(tmp_path):
    data = make_trial().where(lambda data: data["patient"] != 105)
    expected = complete_quietly(data, bayestc.Kronecker(features={0: FEATURES.to_numpy()}), validation=0)
    shuffled = FEATURES.iloc[[3, 0, 5, 1, 2, 4]]
    idata = complete_quietly(data, bayestc.Kronecker(features={0: shuffled}), validation=0)
    np.testing.assert_allclose(get_mean(idata), get_mean(expected), rtol=1e-4)

    accessor = save_and_reopen(idata, tmp_path).bayestc
    new_data = make_new_patients([120, 121]) * np.nan
    np.testing.assert_array_equal(
        get_mean(accessor.predict(new_data, features=NEW_FEATURES.iloc[::-1, ::-1])),
        get_mean(accessor.predict(new_data, features=NEW_FEATURES.to_numpy())),
    )
    for row in (NEW_FEATURES.loc[120, ::-1], xr.DataArray(NEW_FEATURES)[0, ::-1]):
        np.testing.assert_array_equal(
            get_mean(accessor.predict(new_data[0], features=row)),
            get_mean(accessor.predict(new_data[0], features=[1.5, 35])),
        )
    with pytest.raises(ValueError, match="no row with the label '120'"):
        accessor.predict(new_data, features=FEATURES[:2])
    with pytest.raises(ValueError, match="the fit also had 'age'"):
        accessor.predict(new_data, features=NEW_FEATURES.rename(columns={"age": "height"}))


def test_forecast_is_labeled_by_its_dates_and_not_by_stale_text():
    quarters = pd.period_range("1998Q1", periods=6, freq="Q").strftime("%Y Q%q")
    frame = make_trial().rename(patient="Quarter").assign_coords(Quarter=quarters).to_dataframe("y")
    data = bayestc.from_table(frame.reset_index(), ["Quarter", "visit", "test"], "y")
    accessor = bayestc.complete(data, **FAST_OPTIONS).bayestc
    dates = pd.date_range("1999-07-01", periods=2, freq="QS")
    without_encoding = data[:2].drop_encoding().assign_coords(Quarter=dates)
    for new_data in (data.reindex(Quarter=dates), data[:2].assign_coords(Quarter=dates), without_encoding):
        result = accessor.predict(new_data).bayestc
        assert result.to_frame()["Quarter"].unique().tolist() == dates.tolist()
        assert result.region(by="Quarter")["posterior"]["signal"].shape[2:] == (2,)


def test_identifiers_are_unordered_in_the_fit_and_the_reopened_result(tmp_path):
    data = make_trial()
    data[2, 3:] = np.nan
    idata = save_and_reopen(bayestc.complete(data, **FAST_OPTIONS), tmp_path)
    assert set(idata["completion"]["support"][2, 3:].values.flat) == {"extrapolated"}
    text_idata = bayestc.complete(data.assign_coords(patient=list("uvwxyz")), **FAST_OPTIONS)
    np.testing.assert_array_equal(get_mean(idata), get_mean(text_idata))
    summary = str(idata.bayestc.summary().sections[0].answer)
    assert "along visit, which is treated as the time axis. The labels of patient are unordered" in summary

    new_data = make_new_patients([103]).where(data["visit"] < 5)
    assert idata.bayestc.predict(new_data)["completion"]["support"][0, 4, 0] == "extrapolated"


@pytest.mark.parametrize("labels", [list("edcba"), None], ids=["text", "unlabeled"])
def test_time_overrides_the_inferred_axis(labels, tmp_path):
    data = make_trial().rename(patient="depth").drop_vars("visit")
    data = data if labels is None else data.assign_coords(visit=labels)
    data[2, 3:] = np.nan
    idata = save_and_reopen(bayestc.complete(data, time="visit", **FAST_OPTIONS), tmp_path)
    assert set(idata["completion"]["support"][2, 3:].values.flat) == {"extrapolated"}
    assert "positions_1" in idata["factors"]
    assert "Series run along visit" in idata.bayestc.summary().sections[0].answer
    forecast = idata.bayestc.predict(np.full((6, 4), np.nan), mode="visit")
    assert set(forecast["completion"]["support"].values.flat) == {"extrapolated"}


def test_explicit_kernel_orders_identifiers_by_value():
    idata = bayestc.complete(make_trial(), bayestc.Kronecker(kernels={"patient": "smooth"}), validation=0)
    assert idata["factors"]["positions_0"].values.tolist() == [0, 1, 4, 6, 9, 10]
