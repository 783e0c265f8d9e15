"""Regression tests for faults that users of other libraries reported. Each cites its public report."""

import sys

import numpy as np
import pytest

import bayestc
from bayestc.results.diagnostics import compute_convergence, list_convergence_warnings
from tests.datasets import (
    MISSING_INDEX,
    make_product_tensor,
    make_rank_three_tensor,
)
from tests.helpers import (
    complete_quietly,
    get_rank_three_result,
    run_in_subprocess,
)


@pytest.fixture(scope="module")
def single_missing_result():
    return complete_quietly(make_product_tensor())


@pytest.fixture(scope="module")
def rank_three_result():
    return complete_quietly(make_rank_three_tensor()[2], seed=42)


def test_nan_is_imputed_without_other_arguments(single_missing_result):
    """tensorly/tensorly#4"""
    assert single_missing_result["completion"]["mean"][MISSING_INDEX] == pytest.approx(24, abs=0.5)
    assert np.isfinite(
        single_missing_result["completion"].dataset[["mean", "sd", "predictive_sd"]].to_dataarray()
    ).all()


@pytest.mark.parametrize(("marker", "hidden_value"), [("masked array", 0), ("mask", 1e9)])
def test_mask_and_masked_array_match_nan_and_ignore_hidden_value(single_missing_result, marker, hidden_value):
    """tensorly/tensorly#451 and #484"""
    data, missing_mask = make_product_tensor(missing_value=hidden_value), np.isnan(make_product_tensor())
    result = (
        complete_quietly(data, mask=~missing_mask)
        if marker == "mask"
        else complete_quietly(np.ma.array(data, mask=missing_mask))
    )
    assert result["completion"].equals(single_missing_result["completion"])
    np.testing.assert_array_equal(data, make_product_tensor(missing_value=hidden_value))


def test_mask_containing_nan_raises():
    """tensorly/tensorly#451"""
    with pytest.raises(ValueError, match=r"`mask`.*NaN"):
        complete_quietly(make_product_tensor(), mask=make_product_tensor() * 0 + 1)


def test_mode_of_length_one_is_supported():
    """xinychen/transdim#20"""
    data = make_product_tensor()[:, :1]
    data[[0, 2, 4], 0, [1, 3, 2]] = np.nan
    result = complete_quietly(data).bayestc
    assert result.filled().shape == (6, 1, 4)
    interval, expected = result.interval(), make_product_tensor(0)[:, :1]
    assert ((interval.lower < expected) & (expected < interval.upper)).values[np.isnan(data)].all()
    with pytest.raises(ValueError, match="No cell was held out"):
        result.candidates()


def test_results_are_in_unit_of_data():
    """WenjieDu/PyPOTS#34"""
    data = 1000 * make_product_tensor() + 5000
    result = complete_quietly(data).bayestc
    filled, interval = result.filled().values, result.interval(0.99)
    assert filled[MISSING_INDEX] == pytest.approx(29_000, abs=500)
    assert 27_000 < interval.lower[MISSING_INDEX] < 29_000 < interval.upper[MISSING_INDEX] < 31_000
    np.testing.assert_array_equal(filled[~np.isnan(data)], data[~np.isnan(data)])


def test_empty_slice_is_reported_and_gets_wide_intervals():
    """scikit-learn/scikit-learn#16977"""
    data = make_product_tensor()
    data[:, 4] = np.nan
    with pytest.warns(bayestc.CompletionWarning) as caught:
        result = bayestc.complete(data)
    assert any("slice dim_1=4" in str(warning.message) for warning in caught)
    assert result.bayestc.filled().shape == data.shape
    interval = result.bayestc.interval()
    widths = (interval.upper - interval.lower).values
    assert widths[:, 4].min() > widths[MISSING_INDEX]
    assert (result["completion"]["support"][:, 4] == "no data").all()


@pytest.mark.parametrize(("max_rank", "rank"), [(2, 2), (6, 3), (12, 3)])
def test_rank_does_not_increase_with_max_rank(max_rank, rank):
    """tensorly/tensorly#391"""
    result = complete_quietly(make_rank_three_tensor()[2], bayestc.Tucker(max_rank=max_rank))
    assert result["factors"]["rank"].values.tolist() == [rank] * 3
    assert any("max_rank" in message for message in result.bayestc.cautions) == (max_rank == rank)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_tiny_and_huge_values_are_imputed(factor):
    """xinychen/transdim#7"""
    assert complete_quietly(factor * make_product_tensor())["completion"]["mean"][
        MISSING_INDEX
    ] / factor == pytest.approx(24, abs=0.5)


@pytest.mark.parametrize("constant", [0, 7.5])
def test_constant_data_is_imputed_with_that_constant(constant):
    """xinychen/transdim#7"""
    result = complete_quietly(0 * make_product_tensor() + constant).bayestc
    assert result.filled()[MISSING_INDEX] == pytest.approx(constant, abs=0.01)
    np.testing.assert_allclose(result.interval().to_dataarray(), constant, atol=0.1)


def test_seed_reproduces_draws_in_new_process(rank_three_result):
    """tensorly/tensorly#615"""
    output = run_in_subprocess(
        "import numpy as np; np.random.seed(1); from tests.helpers import complete_quietly;"
        "from tests.datasets import make_rank_three_tensor;"
        "result = complete_quietly(make_rank_three_tensor()[2], seed=42);"
        "print(result['posterior']['signal'].values.tobytes().hex())"
    )
    draws = rank_three_result["posterior"]["signal"].values
    assert output == draws.tobytes().hex()
    assert not np.array_equal(
        complete_quietly(make_rank_three_tensor()[2], seed=43)["posterior"]["signal"], draws
    )


def test_convergence_is_diagnosed_on_cells_not_factors():
    """discourse.mc-stan.org/t/2152"""
    result = get_rank_three_result("tucker")
    assert set(result["posterior"]) == {"noise_sd", "signal"}
    draws = result["posterior"]["signal"].values
    assert not list_convergence_warnings(compute_convergence(draws))
    (message,) = list_convergence_warnings(compute_convergence(draws + np.array([0, 1])[:, None, None]))
    assert "disagree" in message


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_long_modes_need_little_memory():
    """tensorly/tensorly#526"""
    peak_kilobytes = run_in_subprocess(
        "import numpy as np, bayestc; rng = np.random.default_rng(0);"
        "data = np.einsum('ir,jr,kr,lr->ijkl', *(rng.normal(size=(n, 2)) for n in (512, 3, 3, 64)));"
        "data[rng.random(data.shape) < 0.3] = np.nan;"
        "bayestc.complete(data, bayestc.Tucker(max_rank=4), validation=0, chains=1, warmup=5, draws=5);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(peak_kilobytes) < 2_000_000


def test_to_frame_gives_one_row_with_uncertainty_per_cell(single_missing_result):
    """ExaScience/smurff#142"""
    table = single_missing_result.bayestc.to_frame([MISSING_INDEX, (0, 0, 0)])
    assert table["observed"].tolist() == [False, True]
    assert ((table["lower"] < table["mean"]) & (table["mean"] < table["upper"]) & (table["sd"] > 0)).all()


def test_intervals_have_shape_of_data_nest_and_cover(rank_three_result):
    """WenjieDu/PyPOTS#532"""
    _, measurements, data = make_rank_three_tensor()
    narrow, wide = map(rank_three_result.bayestc.interval, (0.5, 0.95))
    assert wide.lower.shape == wide.upper.shape == data.shape
    assert ((wide.lower < narrow.lower) & (narrow.upper < wide.upper)).all()
    assert (
        0.92
        < ((wide.lower < measurements) & (measurements < wide.upper)).values[np.isnan(data)].mean()
        < 0.98
    )


def test_count_imputations_are_non_negative_integers():
    """amices/mice#413"""
    rng = np.random.default_rng(0)
    counts = rng.poisson(make_product_tensor(0, missing_value=None) / 20)
    data = np.where(rng.random(counts.shape) < 0.2, np.nan, counts)
    result = complete_quietly(data, likelihood="count").bayestc
    imputations = result.imputations(20).values
    assert ((imputations >= 0) & (imputations == imputations.round())).all()
    assert (imputations[:, data == 0] == 0).all()
    assert (result.interval(0.99).lower >= 0).all()
