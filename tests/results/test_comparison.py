import arviz as az
import numpy as np
import pytest

import bayestc
from tests.datasets import make_product_tensor
from tests.helpers import FAST_OPTIONS, MODEL_NAMES, complete_quietly, get_rank_three_result
from tests.results.rank_three import compute_test_log_score

COUNTS = make_product_tensor(noise_sd=0) // 10


@pytest.fixture(scope="module")
def reference_result():
    return complete_quietly(COUNTS, "kronecker", likelihood="gaussian")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("compare", [az.compare, bayestc.compare], ids=["arviz", "bayestc"])
def test_compare_ranks_models_by_their_test_score(compare):
    results = {name: get_rank_three_result(name) for name in MODEL_NAMES}
    test_scores = np.array([compute_test_log_score(results[name]) for name in compare(results).index])
    assert np.ptp(test_scores) > 0.2
    assert (np.diff(test_scores) < 0.05).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "kronecker", "likelihood": "gaussian", "validation": 0.3}, "held out different cells"),
        (FAST_OPTIONS, "No cell was held out"),
        ({"model": "kronecker", "likelihood": "count"}, "probabilities.*crps"),
    ],
)
def test_compare_rejects_incomparable_scores(reference_result, options, message):
    with pytest.raises(ValueError, match=message):
        bayestc.compare({"reference": reference_result, "other": complete_quietly(COUNTS, **options)})


def test_compare_rejects_different_data(reference_result):
    with pytest.raises(ValueError, match="different data"):
        bayestc.compare({"reference": reference_result, "other": get_rank_three_result("kronecker")})


def test_compare_requires_a_dictionary_of_results(reference_result):
    with pytest.raises(ValueError, match="not a result"):
        bayestc.compare({"reference": reference_result, "other": reference_result["completion"].dataset})
    for results in (reference_result, [reference_result] * 2, {"reference": reference_result}):
        with pytest.raises(ValueError, match="dictionary of at least two"):
            bayestc.compare(results)
