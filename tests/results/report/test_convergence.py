import pytest
import xarray as xr

from tests.results.example_fits import get_example_result, replace_feature_counts
from tests.results.report.helpers import get_section


@pytest.mark.parametrize(
    ("r_hat", "ess", "expected_verdict"), [(1.01, 400, "Yes"), (1.5, 400, "Not"), (1.01, 5, "Not")]
)
def test_mcmc_verdict_depends_on_r_hat_and_ess(r_hat, ess, expected_verdict):
    result = replace_feature_counts(3)
    result["posterior"].attrs = {"r_hat": r_hat, "ess": ess}
    assert get_section(result, "convergence").answer.startswith(expected_verdict)


@pytest.mark.parametrize(("counts", "has_mixed"), [([[3], [3]], True), ([[3], [5]], False)])
def test_feature_count_has_an_interval_only_if_it_has_mixed(counts, has_mixed):
    result = replace_feature_counts(counts)
    result["posterior"].attrs = {"r_hat": 1.01, "ess": 400}
    assert get_section(result, "convergence").answer.startswith(
        "Yes" if has_mixed else "Not fully. n_features"
    )
    description = get_section(result, "fitted").details[0]
    assert ("90% interval" in description) == has_mixed
    assert ("has not mixed" in description) != has_mixed


def test_solver_verdict_counts_failed_draws():
    result = get_example_result("kronecker").copy()
    stats = result["sample_stats"].to_dataset()
    failures = xr.zeros_like(stats["solver_failed"])
    failures[0, :2] = 1
    result["sample_stats"] = stats.assign(solver_failed=failures)
    section = get_section(result, "convergence")
    assert section.answer == "Not fully. The solver stopped short of its tolerance in 2 draws."
    assert section.has_warning


def test_solver_convergence_is_not_claimed_without_statistics():
    result = get_example_result("kronecker").drop_nodes("sample_stats")
    assert get_section(result, "convergence").answer == "The model reports no optimiser or solver to check."
