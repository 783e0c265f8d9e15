import numpy as np
import pytest

from tests.helpers import get_rank_three_result
from tests.results.saved_results import load_saved_result


def test_to_tensorly_approximates_the_mean_at_the_fitted_ranks():
    result = get_rank_three_result("tucker")
    decomposition = result.bayestc.to_tensorly()
    assert max(decomposition.rank) <= 4
    error = np.linalg.norm(decomposition.to_tensor() - result["completion"]["mean"].values)
    assert error < np.linalg.norm(result["completion"]["sd"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("kronecker", "model='tucker'"), ("tucker", "transform='none'"), ("sparse", "dense tensor")],
)
def test_to_tensorly_rejects_a_fit_without_dense_low_rank_mean(name, message):
    with pytest.raises(ValueError, match=message):
        load_saved_result(name).bayestc.to_tensorly()
