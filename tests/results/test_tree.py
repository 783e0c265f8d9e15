"""The result as ArviZ reads it."""

import arviz as az
import numpy as np
import pytest
from matplotlib import pyplot

from tests.datasets import NOISE_SD, make_product_tensor
from tests.helpers import (
    FAST_OPTIONS,
    MODEL_NAMES,
    complete_quietly,
    get_rank_three_result,
    get_short_run_options,
)
from tests.results.rank_three import DATA, MISSING_MASK, compute_test_log_score

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_every_model_has_the_same_groups(model_name):
    result = get_rank_three_result(model_name)
    assert set(result.children) - {"log_prior"} == {
        *("posterior", "completion", "observed_data", "log_likelihood"),
        *("factors", "working", "validation", "sample_stats"),
    }
    assert set(result["completion"]) == {"mean", "median", "sd", "predictive_sd", "observed", "support"}
    assert all(variable.dtype == float for variable in result["posterior"].values())
    for group_name in ("observed_data", "log_likelihood"):
        np.testing.assert_array_equal(result[group_name]["obs"], np.flatnonzero(~MISSING_MASK))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_arviz_summarizes_and_plots_the_posterior(model_name):
    result = get_rank_three_result(model_name)
    summary = az.summary(result, round_to="none")
    assert np.isfinite(summary[["mean", "sd"]]).all(axis=None)
    if model_name != "kronecker":
        assert 0.6 * NOISE_SD < summary.loc["noise_sd", "mean"] < 2 * NOISE_SD
    assert "signal" in az.plot_trace(result).viz["trace"]
    pyplot.close("all")


@pytest.mark.parametrize("model_name", ["pseudo_bayes", "tucker"])
def test_noise_posterior_covers_the_true_noise(model_name):
    lower, upper = get_rank_three_result(model_name)["posterior"]["noise_sd"].quantile([0.01, 0.99])
    assert lower < NOISE_SD < upper


def test_tuned_noise_is_not_in_the_posterior():
    result = get_rank_three_result("kronecker")
    assert list(result["posterior"]) == ["signal"]
    assert result["sample_stats"]["noise_sd"].dims == ()
    assert 0.6 * NOISE_SD < result["sample_stats"]["noise_sd"] < 2 * NOISE_SD


def test_tuned_dispersion_is_not_in_the_posterior():
    result = complete_quietly(make_product_tensor(noise_sd=0) // 10, likelihood="count", **FAST_OPTIONS)
    assert list(result["posterior"]) == ["signal"]
    assert result["sample_stats"]["dispersion"].dims == ()


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_log_likelihood_gives_a_loo_estimate_near_the_test_score(model_name):
    result = get_rank_three_result(model_name)
    loo = az.loo(result, pointwise=True)
    assert loo.elpd / loo.n_data_points == pytest.approx(compute_test_log_score(result), abs=0.15)


def test_gross_outlier_does_not_dominate_the_log_likelihood():
    data = DATA.copy()
    data[1, 2, 3] = 1e6
    results = {name: complete_quietly(data, **get_short_run_options(name)) for name in ("ibp", "tucker")}
    table = az.compare(results, round_to="none")
    assert table.index[0] == "tucker"
    assert table["weight"].iloc[0] > 0.8
    assert abs(table["elpd"].iloc[0] - az.loo(get_rank_three_result("tucker")).elpd) < 300


@pytest.mark.parametrize("model_name", ["ibp", "tucker"])
def test_log_prior_covers_only_the_top_level_priors(model_name):
    result = get_rank_three_result(model_name)
    assert az.psense(result, var_names=["noise_sd"])["noise_sd"] > 0
    # The density of the many factor entries would dominate that of the priors that a user can set.
    assert result["log_prior"]["joint"].std() < result["sample_stats"]["lp"].std() / 1.5


@pytest.mark.parametrize("model_name", ["kronecker", "pseudo_bayes"])
def test_empirical_bayes_result_has_no_prior_density(model_name):
    result = get_rank_three_result(model_name)
    assert "log_prior" not in result
    assert "lp" not in result["sample_stats"]
