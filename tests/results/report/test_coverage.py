import numpy as np
import pytest

from tests.results.example_fits import get_example_result
from tests.results.report.helpers import get_section, replace_validation_variables


@pytest.mark.parametrize(
    ("coverage", "group_count", "expected_verdict"),
    [(0.9, 1000, "Yes."), (0.6, 1000, "No, they are too narrow"), (0.75, 3, "Not certain")],
)
def test_coverage_verdict_accounts_for_design_effect(coverage, group_count, expected_verdict):
    cell_count = get_example_result("kronecker")["validation"].sizes["held_out"]
    quantiles = np.linspace(0, 1, cell_count, endpoint=False)
    result = replace_validation_variables(
        pit=np.where(quantiles < coverage, 0.5, 0.99), block=(quantiles * group_count).astype(int)
    )
    assert get_section(result, "coverage").answer.startswith(expected_verdict)
