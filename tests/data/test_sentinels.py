import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.input_checks import validate_observations
from bayestc.data.sentinels import mask_sentinels

SHAPE = (10, 48, 3)
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal(SHAPE)
PANEL = 20 + NOISE
CODE_MASK = RNG.random(SHAPE) < 0.02
MAXIMUM_MASK = np.equal(PANEL, PANEL.max())
SITE, DATE, VARIABLE = np.indices(SHAPE)
SCORES = RNG.integers(1, 6, SHAPE).astype(float)
MIXED_UNITS = (NOISE * [1, 12, 3e4] + [20, 1000, 2e5]).round(1)


def add_labels(values, **attrs):
    coords = {"site": list("abcdefghij"), "date": pd.date_range("2020", periods=48), "variable": list("xyz")}
    return xr.DataArray(values, coords, attrs=attrs)


def find_masked_cells(data):
    """Return the mask of the cells that become missing, and the warnings."""
    observations = validate_observations(data)
    masked, sentinels = mask_sentinels(observations)
    return masked.missing_mask & observations.observed_mask, sentinels.warnings


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("code", [-999, -200, -9, 99, 5000, 9999.9, -999.25, 1e20])
def test_repeated_distant_value_is_missing_and_named(code, is_sparse):
    observations = validate_observations(np.where(CODE_MASK, code, PANEL))
    masked, sentinels = mask_sentinels(observations.to_sparse() if is_sparse else observations)
    np.testing.assert_array_equal(masked.values[masked.observed_mask], PANEL[~CODE_MASK])
    (warning,) = sentinels.warnings
    assert warning.startswith(f"{CODE_MASK.sum()} value(s) equal {code:g},")


@pytest.mark.parametrize(
    ("values", "code", "code_mask"),
    [
        pytest.param(PANEL, -999, RNG.random(SHAPE) < 0.7, id="majority"),
        pytest.param(PANEL, -999, SITE == 2, id="whole_site"),
        pytest.param(PANEL, -200, DATE % 9 == 2, id="outages"),
        pytest.param(PANEL, -999, MAXIMUM_MASK, id="single_cell"),
        pytest.param(PANEL.astype(np.float32), np.float32(-999.9), CODE_MASK, id="float32"),
        pytest.param(np.where(MAXIMUM_MASK, 1e7, PANEL), 5000, CODE_MASK, id="gross_outlier"),
        pytest.param(PANEL, np.where(SITE < 5, -99, -9999), CODE_MASK, id="two_codes"),
        pytest.param(PANEL, np.where(SITE < 5, 998, 999), CODE_MASK, id="adjacent_codes"),
        pytest.param(SCORES, 99, CODE_MASK, id="scores"),
        pytest.param(SCORES > 4, -999, CODE_MASK, id="binary"),
        pytest.param(np.maximum(NOISE, 0) ** 4, -200, CODE_MASK, id="rain"),
        pytest.param(1e5 * PANEL, -999, CODE_MASK, id="large_non_negative_values"),
        pytest.param(MIXED_UNITS, -200, CODE_MASK, id="mixed_units"),
        pytest.param(
            np.where((DATE == 0) & (SITE == 0) & (VARIABLE == 1), 999, MIXED_UNITS),
            999,
            (NOISE > 1) & (VARIABLE == 0),
            id="code_is_data_in_another_variable",
        ),
    ],
)
def test_exactly_the_cells_with_a_code_are_masked(values, code, code_mask):
    masked_cells, _ = find_masked_cells(add_labels(np.where(code_mask, code, values)))
    np.testing.assert_array_equal(masked_cells, code_mask)


DATA_WITHOUT_SENTINELS = {
    "zeros": np.where(CODE_MASK, 0, 1000 + NOISE),
    "log_of_zeros": np.log(np.where(CODE_MASK, 0, PANEL) + 1e-12),
    "detection_limit": np.where(CODE_MASK, 50, 1000 + NOISE),
    "saturation": np.minimum(900 + 100 * NOISE, 999),
    "top_code": np.where(VARIABLE == 0, np.minimum(80 + 15 * NOISE[:, :1], 99).round(), SCORES + NOISE),
    "rare_ones": CODE_MASK,
    "rare_hundreds": 100 * CODE_MASK,
    "scores": np.where(CODE_MASK, 9, SCORES),
    "signs": np.where(VARIABLE == 0, np.sign(NOISE), PANEL),
    "constant_site": np.where(SITE == 0, -500, PANEL),
    "constant_date": np.where(DATE == 0, 1000, PANEL),
    "constant_variable": np.where(VARIABLE == 0, 1000, PANEL),
    "doses": np.where(VARIABLE == 0, np.array([0, 0, 0, 100, 500])[SCORES.astype(int) - 1], PANEL),
    "site_attribute": np.where(VARIABLE == 0, 100 * 3.0**SITE, PANEL),
    "prices": np.where(VARIABLE == 0, np.where(SITE < 5, 999, 900 + 10 * SITE), PANEL),
    "mixed_units": MIXED_UNITS,
    "heavy_tailed_counts": np.exp(3 * NOISE).round(),
}


@pytest.mark.parametrize("name", DATA_WITHOUT_SENTINELS)
@pytest.mark.parametrize("convert", [add_labels, np.asarray])
def test_data_is_not_taken_for_sentinels(name, convert):
    masked_cells, warnings = find_masked_cells(convert(DATA_WITHOUT_SENTINELS[name]))
    assert not masked_cells.any()
    assert not warnings


@pytest.mark.parametrize(
    ("code", "attrs", "message"),
    [
        (9.969209968386869e36, {}, "default fill value of netCDF"),
        (0, {"_FillValue": 0}, "_FillValue"),
        (np.float32(17.1), {"missing_value": 17.1}, "missing_value"),
        (30 + NOISE, {"valid_range": np.array([0, 25])}, "0 to 25"),
        (10 + NOISE, {"valid_min": 15}, "15 to inf"),
        (26, {"valid_max": 25.0}, "-inf to 25"),
    ],
)
def test_declared_values_are_missing(code, attrs, message):
    masked_cells, (warning,) = find_masked_cells(add_labels(np.where(CODE_MASK, code, PANEL), **attrs))
    np.testing.assert_array_equal(masked_cells, CODE_MASK)
    assert message in warning


def test_valid_range_of_packed_data_is_unpacked(tmp_path):
    data = add_labels(np.where(CODE_MASK, 26, PANEL), valid_range=np.array([-500, 500], np.int16))
    data.encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 20, "_FillValue": -32768}
    data.to_netcdf(tmp_path / "packed.nc")
    masked_cells, (warning,) = find_masked_cells(xr.load_dataarray(tmp_path / "packed.nc"))
    np.testing.assert_array_equal(masked_cells, CODE_MASK)
    assert "15 to 25" in warning


def test_valid_range_of_another_unit_is_ignored_with_a_warning():
    masked_cells, (warning,) = find_masked_cells(add_labels(NOISE, valid_min=0))
    assert not masked_cells.any()
    assert "was ignored" in warning


@pytest.mark.parametrize("is_sparse", [False, True])
def test_data_of_only_fill_values_is_rejected(is_sparse):
    observations = validate_observations(add_labels(np.zeros(SHAPE), _FillValue=0))
    with pytest.raises(ValueError, match=r"no observed cell.*_FillValue"):
        mask_sentinels(observations.to_sparse() if is_sparse else observations)


def test_negative_constant_at_one_time_of_day_is_an_outage():
    outage_mask = SITE == 0
    data = add_labels(np.where(outage_mask, -200, PANEL)).rename(site="hour")
    np.testing.assert_array_equal(find_masked_cells(data)[0], outage_mask)
