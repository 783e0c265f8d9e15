import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.modes import describe_mode, find_axis, infer_ordering, infer_ordering_from_types

DAYS = pd.date_range("2020", periods=30)


@pytest.mark.parametrize("labels", [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period(), DAYS.date])
def test_date_labels_give_positions_and_weekly_period(labels):
    mode = describe_mode(xr.DataArray(np.ones((30, 2)), {"day": labels}, ("day", "site")), "day")
    np.testing.assert_array_equal(mode.positions, np.arange(30))
    assert mode.periods == (7,)


def test_string_labels_give_no_positions():
    array = xr.DataArray(np.ones((3, 2)), {"a": list("xyz")}, ("a", "b"))
    assert describe_mode(array, "a").positions is None


def make_array(**labels):
    return xr.DataArray(np.ones([len(values) for values in labels.values()]), labels)


@pytest.mark.parametrize("infer", [infer_ordering, infer_ordering_from_types])
def test_series_axis_prefers_dates_to_longer_numeric_axis(infer):
    array = make_array(depth=np.arange(40), day=DAYS)
    assert infer(array).series_axis == 1
    assert infer(array.drop_vars("day")).series_axis == 0
    assert infer(array.drop_vars(["depth", "day"])).series_axis is None


@pytest.mark.parametrize(
    "name", ["patient", "store_id", "ID", "subjectID", "patientid", "Station No.", "id_filiale", "pid", "SKU"]
)
def test_identifiers_are_never_the_series_axis(name):
    array = make_array(**{name: np.arange(2001, 2010), "test": list("abc")})
    assert infer_ordering(array) == (None, (0,))
    assert infer_ordering(array, time=name) == (0, ())
    assert infer_ordering_from_types(array) == (0, ())


@pytest.mark.parametrize(
    "name", ["year", "visit", "visit_id", "wavelength", "patient_age", "patient_day", "grid", "band_no", "x"]
)
def test_other_integer_labels_are_ordered(name):
    assert infer_ordering(make_array(**{name: [1, 2, 4, 8], "test": list("abc")})) == (0, ())


@pytest.mark.parametrize(
    "time_labels",
    [{"visit": [1, 2, 3]}, {"Jahr": [2001, 2002, 2003]}, {"lag": pd.to_timedelta([1, 2, 3], unit="h")}],
)
def test_series_axis_prefers_time_to_longer_axis_with_unknown_name(time_labels):
    assert infer_ordering(make_array(Proband=np.arange(40), **time_labels)).series_axis == 1


def test_unknown_time_dimension_is_rejected():
    with pytest.raises(ValueError, match=r"`time` is not a dimension.*'week'.*\['day', 'site'\]"):
        infer_ordering(make_array(day=DAYS, site=list("ab")), time="week")


@pytest.mark.parametrize("mode", ["time", 2, -1, 0.5])
def test_find_axis_rejects_unknown_mode(mode):
    with pytest.raises(ValueError, match=r"Unknown mode.*\['site', 'day'\].*0 to 1"):
        find_axis(["site", "day"], mode)
