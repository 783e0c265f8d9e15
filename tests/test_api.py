import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayestc
from bayestc.models.registry import get_term_class
from tests.datasets import (
    MISSING_INDEX,
    NOISE_SD,
    add_labels,
    make_product_tensor,
    make_rank_three_tensor,
)
from tests.helpers import (
    FAST_OPTIONS,
    MODEL_NAMES,
    complete_quietly,
    get_rank_three_result,
    get_short_run_options,
    run_in_subprocess,
)

COMPLETE_TENSOR = make_product_tensor(0)


def compute_rmse(result, expected, cells):
    return np.sqrt(np.mean((result["completion"]["mean"].values - expected)[cells] ** 2))


def compute_coverage(result, expected, cells):
    interval = result.bayestc.interval()
    return ((interval.lower <= expected) & (expected <= interval.upper)).values[cells].mean()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (make_product_tensor(missing_value=np.inf), r"infinite.*dim_0=2, dim_1=3, dim_2=1.*NaN"),
        (np.full((3, 3), np.nan), "no observed cell"),
        (np.empty((0, 3)), "no observed cell"),
        (np.array([["1", "2"], ["3", "4"]]), r"real numbers.*astype"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.arange(5.0), r"at least two.*Reshape"),
        (xr.DataArray(np.ones((2, 2)), {"a": ["x", "x"]}, ("a", "b")), r"'a'.*duplicate label 'x'.*unique"),
        (np.broadcast_to(1.0, (20_000, 20_000)), "400,000,000 cells"),
        (pd.DataFrame(np.ones((2, 2))), "from_table"),
        ("readings.csv", "from_table"),
        (xr.Dataset(), "one of its variables"),
    ],
)
def test_invalid_data_raises_with_remedy(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bayestc.complete(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "parafac"}, r"Unknown model 'parafac'.*'tucker'"),
        ({"model": bayestc.Tucker}, "an instance"),
        ({"model": bayestc.IBPTucker(mode="time")}, r"Unknown mode 'time'.*dim_0"),
        ({"model": bayestc.Kronecker(kernels={3: "smooth"})}, "Unknown mode 3"),
        ({"scale": 0.5}, "Unknown mode 0.5"),
        ({"transform": "cube"}, r"Unknown transform.*sqrt"),
        ({"likelihood": "poisson"}, r"Unknown likelihood.*count"),
        ({"validation": 0}, r"requires `validation` > 0.*name a model"),
        ({"validation": 10}, "from 0 to 0.5"),
        ({"seed": None}, "`seed`"),
        ({"draws": 1}, r"`draws`.*at least 2"),
        ({"mask": np.ones((2, 2), bool)}, r"`mask` has shape \(2, 2\)"),
        ({"exclude": True}, "no observed cell"),
        ({"bounds": 0}, r"\(lower, upper\)"),
        ({"bounds": (5, 0)}, "lower bound first"),
        ({"bounds": (0, 119)}, r"dim_0=5, dim_1=4, dim_2=3\] is 120.*Widen"),
        ({"likelihood": "binary"}, r"0 or 1.*dim_0=0, dim_1=0, dim_2=1\] is 2"),
        ({"likelihood": "count", "transform": "log"}, "its own link"),
        ({"likelihood": "gaussian", "exposure": 1}, "`exposure` is for counts"),
        ({"exposure": np.arange(4)}, r"`exposure` is 0.*dim_0=0, dim_1=0, dim_2=0"),
        ({"model": "ibp", "likelihood": "count"}, r"model='ibp' does not support likelihood='count'.*'auto'"),
        (
            {"model": "pseudo_bayes", "likelihood": "student_t"},
            "model='pseudo_bayes' does not support likelihood='student_t'",
        ),
        ({"model": "ibp", "exposure": 1}, "model='ibp' does not support likelihood='count'"),
    ],
)
def test_invalid_option_raises_with_remedy(options, message):
    with pytest.raises(ValueError, match=message):
        bayestc.complete(COMPLETE_TENSOR, **options)


@pytest.mark.parametrize(
    ("value", "options"),
    [(-1, {"likelihood": "count"}), (0.5, {"likelihood": "count"}), (-1, {"transform": "log"})],
)
def test_error_names_cell_that_contradicts_options(value, options):
    with pytest.raises(ValueError, match=rf"\[dim_0=2, dim_1=3, dim_2=1\] is {value}"):
        bayestc.complete(make_product_tensor(0, missing_value=value), **options)


def test_complete_integer_tensor_is_returned_unchanged():
    data = make_product_tensor(0, missing_value=None).astype(np.uint8)
    result = complete_quietly(data).bayestc
    np.testing.assert_array_equal(result.filled(), data)
    np.testing.assert_array_equal(result.imputations(2), [data, data])
    assert (result.region()["posterior"]["signal"] == data.sum()).all()


@pytest.mark.parametrize("count", [1, 5])
def test_very_few_observed_cells_give_wide_intervals(count):
    expected, data = make_product_tensor(missing_value=None), np.full(COMPLETE_TENSOR.shape, np.nan)
    observed_indices = np.random.default_rng(1).choice(data.size, count, replace=False)
    data.flat[observed_indices] = expected.flat[observed_indices]
    result = complete_quietly(data)
    assert any("too few" in message for message in result.bayestc.cautions)
    assert compute_coverage(result, expected, np.isnan(data)) > 0.7


@pytest.mark.parametrize("model", MODEL_NAMES)
@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_result_is_equivariant_to_scale_and_shift(model, factor, shift):
    data = make_rank_three_tensor()[2]
    options = get_short_run_options(model)
    if shift and get_term_class(model).preserves_zero:
        # Such a model is not centered if the range of the data includes 0, so both fits must exclude it.
        data = data + 100
        original = complete_quietly(add_labels(data), **options)
    else:
        original = get_rank_three_result(model)
    rescaled = complete_quietly(add_labels(factor * data + shift), **options)
    before, after = original["completion"], rescaled["completion"]
    assert (
        np.sqrt((((after["mean"] - shift) / factor - before["mean"]) ** 2).mean()) < before["sd"].mean() / 2
    )
    for name in ("sd", "predictive_sd"):
        assert after[name].mean() / factor == pytest.approx(before[name].mean().item(), rel=0.1)
    noise_group = "sample_stats" if model == "kronecker" else "posterior"
    noise = [result[noise_group]["noise_sd"].mean().item() for result in (original, rescaled)]
    assert noise[1] / factor == pytest.approx(noise[0], rel=0.1)
    for group, name in (("log_likelihood", "value"), ("validation", "log_score")):
        gain = rescaled[group][name].mean() - original[group][name].mean()
        assert gain == pytest.approx(-np.log(factor), abs=0.1)


def test_mixed_scale_slices_get_their_own_scale_and_noise():
    signal, _, data = (array[..., :2] for array in make_rank_three_tensor())
    missing_mask = np.isnan(data)
    noise = np.array([0.3, 0.05])
    units = np.array([1e6, 1e-3])
    # One fit calibrates each slice on about 20 cells, so its coverage has a standard error of about 0.07.
    coverages = np.empty((3, len(units)))
    for replicate in range(len(coverages)):
        rng = np.random.default_rng(1 + replicate)
        measurements = units * (signal + noise * rng.standard_normal(signal.shape))
        result = complete_quietly(np.where(missing_mask, np.nan, measurements))
        predictive_sd = result["completion"]["predictive_sd"].where(missing_mask).median(["dim_0", "dim_1"])
        assert ((0.7 * noise < predictive_sd / units) & (predictive_sd / units < 2.5 * noise)).all()
        for index, unit in enumerate(units):
            cells = missing_mask & (np.arange(len(units)) == index)
            assert compute_rmse(result, units * signal, cells) < 1.5 * noise[index] * unit
            coverages[replicate, index] = compute_coverage(result, measurements, cells)
    assert (coverages.mean(axis=0) > 0.8).all()


def test_gross_outlier_is_reported_preserved_and_excluded_from_fit():
    signal, measurements, data = make_rank_three_tensor()
    data[1, 2, 3] = 1e6
    result = complete_quietly(data)
    missing_mask = np.isnan(data)
    assert any("dim_0=1, dim_1=2, dim_2=3] is 1e+06" in message for message in result.bayestc.cautions)
    assert result.bayestc.filled()[1, 2, 3] == 1e6
    assert compute_rmse(result, signal, missing_mask) < NOISE_SD / 2
    assert 0.85 < compute_coverage(result, measurements, missing_mask) < 0.95
    assert result.bayestc.outliers().iloc[0, :3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("bounds", [None, np.array([-0.5, 1])])
def test_all_outputs_respect_bounds(bounds):
    lower, upper = (0, np.inf) if bounds is None else bounds
    data = make_rank_three_tensor()[2].clip(lower, upper)
    result = complete_quietly(data, "kronecker", bounds=bounds).bayestc
    means = result.region(reduce="mean", by=["dim_0", "dim_1"])["posterior"]["signal"]
    cells = result.cells(np.argwhere(np.isnan(data)))["posterior"]["signal"]
    intervals = [result.interval(0.999, kind).to_dataarray() for kind in ("predictive", "signal")]
    for values in (result.filled(), result.imputations(), means, cells, *intervals):
        assert lower <= values.min() < values.max() <= upper


def test_excluded_cells_are_not_read_imputed_or_summed():
    data, excluded = make_product_tensor(), xr.DataArray(np.arange(5) == 4, dims="dim_1")
    data[:, 4] = np.inf
    result = complete_quietly(data, exclude=excluded, **FAST_OPTIONS)
    assert not result.bayestc.cautions
    assert (result["completion"]["support"][:, 4] == "excluded").all()
    for values in (
        result.bayestc.filled(),
        result.bayestc.interval().lower,
        result.bayestc.imputations(1)[0],
    ):
        assert (values.isnull() == excluded).all()
    assert len(result.bayestc.to_frame()) == 6 * 4 * 4
    total = result.bayestc.region()["posterior"]["signal"].mean()
    assert total == pytest.approx(make_product_tensor(missing_value=24)[:, :4].sum(), abs=2)


def test_calibrate_false_keeps_uncalibrated_scale():
    working = complete_quietly(make_product_tensor(), "kronecker", calibrate=False)["working"]
    np.testing.assert_allclose(working["spread"], np.hypot(working["signal_sd"], working["noise_sd"]))


def test_import_runs_no_jax_operation_and_changes_no_setting():
    output = run_in_subprocess(
        "import os, sys, jax, numpy as np, pandas, scipy.special, xarray;"
        "get_state = lambda: (dict(jax.config.values), dict(os.environ), np.geterr(),"
        " dict(xarray.get_options()));"
        "before = get_state(); import bayestc; from bayestc import *;"
        "assert get_state() == before;"
        # This setting is rejected once JAX has run anything.
        "jax.config.update('jax_num_cpu_devices', 2);"
        "print(sorted({'arviz', 'matplotlib', 'numpyro', 'sklearn'} & set(sys.modules)))"
    )
    assert output == "[]"


def test_import_registers_accessor_without_loading_jax():
    output = run_in_subprocess(
        "import sys, xarray, bayestc; print(hasattr(xarray.DataTree, 'bayestc'), 'jax' in sys.modules)"
    )
    assert output == "True False"


@pytest.fixture
def global_x64():
    """The context manager would not reach the chains' threads."""
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("model", MODEL_NAMES)
@pytest.mark.slow
def test_complete_supports_global_x64(model, global_x64):
    result = complete_quietly(jax.numpy.asarray(make_product_tensor()), **get_short_run_options(model))
    draws = result.bayestc.cells([MISSING_INDEX])["posterior"]["signal"]
    np.testing.assert_allclose(draws, result["posterior"]["signal"], rtol=1e-3)
    assert draws.mean() == pytest.approx(24, abs=1.5)
