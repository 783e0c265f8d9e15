import numpy as np
import pytest

from bayestc.models.structure import BinaryFeatures
from bayestc.netcdf.codecs import Convergence
from bayestc.results.diagnostics import (
    compute_convergence,
    list_convergence_warnings,
    list_feature_count_warnings,
)


@pytest.mark.parametrize(
    "signal", [np.random.default_rng(0).random((2, 7, 3)), np.ones((2, 50, 3))], ids=["short", "constant"]
)
def test_convergence_is_undefined_for_short_or_constant_chains(signal):
    assert compute_convergence(signal) is None


def test_convergence_of_one_chain_detects_a_trend():
    signal = np.random.default_rng(0).standard_normal((1, 401, 5))
    assert compute_convergence(signal).r_hat < 1.05
    assert compute_convergence(signal + np.linspace(0, 5, 401)[:, None]).r_hat > 1.1


def test_convergence_warning_names_the_failed_diagnostic():
    assert list_convergence_warnings(None) == []
    assert list_convergence_warnings(Convergence(r_hat=1.01, ess=100)) == []
    (r_hat_warning,) = list_convergence_warnings(Convergence(r_hat=1.23, ess=10))
    assert "R-hat 1.23" in r_hat_warning
    (ess_warning,) = list_convergence_warnings(Convergence(r_hat=1.01, ess=10))
    assert "effective sample size of only 10" in ess_warning


@pytest.mark.parametrize(
    ("counts", "expected_text"),
    [
        pytest.param(np.full((4, 100), 3), None, id="constant"),
        pytest.param(3 + np.random.default_rng(0).poisson(1, (4, 100)), None, id="stationary"),
        pytest.param(np.repeat([[3]] * 7 + [[4]], 100, 1), "has not mixed", id="constant-per-chain"),
        pytest.param(np.tile(np.arange(100) // 25, (4, 1)), "has not mixed", id="common-drift"),
        pytest.param(np.arange(100)[None] // 25, "has not mixed", id="one-drifting-chain"),
        pytest.param(np.full((4, 5), 3), "too few", id="short"),
    ],
)
def test_feature_count_warning_is_emitted_unless_count_has_mixed(counts, expected_text):
    features = BinaryFeatures(0, np.arange(12) < counts[..., None, None])
    messages = list_feature_count_warnings(features)
    assert [expected_text in message for message in messages] == ([True] if expected_text else [])
