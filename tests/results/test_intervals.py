import pytest

from tests.helpers import get_rank_three_result
from tests.results.rank_three import DATA, MEASUREMENTS, SIGNAL


@pytest.mark.parametrize(("kind", "target"), [("predictive", MEASUREMENTS), ("signal", SIGNAL)])
def test_interval_has_nominal_coverage(kind, target):
    interval = get_rank_three_result("tucker").bayestc.interval(0.9, kind)
    covered_mask = (interval.lower < target) & (target < interval.upper)
    assert 0.84 < covered_mask.where(DATA.isnull()).mean() < 0.96


@pytest.mark.parametrize(
    ("level", "kind", "message"), [(90, "predictive", r"such as 0\.9"), (0.9, "hdi", "Unknown kind")]
)
def test_interval_rejects_invalid_arguments(level, kind, message):
    with pytest.raises(ValueError, match=message):
        get_rank_three_result("tucker").bayestc.interval(level, kind)
