import arviz as az
import numpy as np
import pytest

from tests.datasets import make_product_tensor
from tests.helpers import (
    FAST_OPTIONS,
    MODEL_NAMES,
    complete_quietly,
    get_rank_three_result,
    get_short_run_options,
)
from tests.results.rank_three import DATA

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:Pareto k is above")


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_loo_matches_arviz(model_name):
    result = get_rank_three_result(model_name)
    expected = az.loo(result, pointwise=True)
    actual = result.bayestc.loo()
    for name in ("elpd", "se", "p", "warning", "good_k", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-3, atol=1e-3)
    recomputed = result.drop_nodes("log_likelihood").bayestc.loo()
    assert recomputed.elpd == pytest.approx(expected.elpd, rel=0.01)


def test_arviz_compare_accepts_the_output_of_loo():
    results = {name: get_rank_three_result(name) for name in ("ibp", "tucker")}
    table = az.compare({name: result.bayestc.loo() for name, result in results.items()}, round_to="none")
    np.testing.assert_allclose(table["elpd"], az.compare(results, round_to="none")["elpd"], rtol=1e-5)


def test_loo_recomputes_a_log_likelihood_too_large_to_store_in_batches(monkeypatch):
    expected = az.loo(get_rank_three_result("tucker"))
    monkeypatch.setattr("bayestc.inference.traces.MAX_LOG_LIKELIHOOD_SIZE", 1000)
    monkeypatch.setattr("bayestc.results.loo.MAX_SIGNAL_SIZE", 100_000)
    result = complete_quietly(DATA, **get_short_run_options("tucker"))
    assert "log_likelihood" not in result
    assert result.bayestc.loo().elpd == pytest.approx(expected.elpd, rel=1e-3)


def test_loo_requires_validation_if_hyperparameters_are_estimated():
    result = complete_quietly(make_product_tensor(), **FAST_OPTIONS)
    assert "log_likelihood" not in result
    with pytest.raises(ValueError, match="`validation` above 0"):
        result.bayestc.loo()


def test_loo_rejects_too_few_draws():
    with pytest.raises(ValueError, match=r"needs 25 draws.*Raise `draws`"):
        get_rank_three_result("kronecker").isel(draw=slice(10)).bayestc.loo()
