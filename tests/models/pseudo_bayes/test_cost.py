import numpy as np
import pytest

from bayestc.models.pseudo_bayes import pseudo_bayes_cost
from tests.models.pseudo_bayes.dense_reference import DATA, SHAPE, compute_dense_cost


@pytest.mark.parametrize("nu", [3.0, 0.01, 1e-6])
@pytest.mark.parametrize("rank", [2, 6])
def test_cost_matches_dense_computation(nu, rank):
    roots = [np.random.default_rng(size).standard_normal((size, rank)) for size in SHAPE]
    covariances = [root @ root.T for root in roots]
    expected = compute_dense_cost(DATA, covariances, nu)
    assert pseudo_bayes_cost(DATA, covariances, nu) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data": np.full(SHAPE, np.nan)}, "at least one value"),
        ({"data": np.full(SHAPE, np.inf)}, "Mark a missing cell with NaN"),
        ({"covariances": [np.eye(5)]}, "one for each mode"),
        ({"covariances": [np.eye(5)] * 3}, r"needs \(4, 4\)"),
        ({"covariances": [np.eye(5), -np.eye(4), np.eye(3)]}, "positive semi-definite"),
        ({"covariances": [np.eye(5), np.tri(4), np.eye(3)]}, "symmetric"),
        ({"noise_variance": 0}, "above 0"),
    ],
)
def test_invalid_argument_raises_error_with_remedy(overrides, message):
    arguments = {"data": DATA, "covariances": [np.eye(size) for size in SHAPE], "noise_variance": 0.1}
    with pytest.raises(ValueError, match=message):
        pseudo_bayes_cost(**arguments | overrides)
