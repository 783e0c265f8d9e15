import numpy as np
import pytest

from tests.datasets import NOISE_SD
from tests.helpers import get_rank_three_result
from tests.results.rank_three import DATA, MEASUREMENTS, get_signal_draws


@pytest.fixture
def accessor():
    return get_rank_three_result("tucker").bayestc


@pytest.mark.parametrize(
    ("where", "indexers"),
    [
        ({"sample": "s3", "gene": ["a", "j"]}, {"sample": [3], "gene": [0, 9]}),
        ({"study arm": "control"}, {"sample": slice(5)}),
        ({"day": "2021-02"}, {"day": slice(12, None)}),
        ({"day": slice("2021-01-22", "2021-01-24")}, {"day": [2, 3, 4]}),
        ({"day": DATA.get_index("day")[4]}, {"day": [4]}),
        (DATA["gene"] > "h", {"gene": [8, 9]}),
    ],
)
def test_total_adds_draws_of_missing_cells_to_observed_values(accessor, where, indexers):
    total = get_signal_draws(accessor.region(where))
    noise_sd = NOISE_SD * np.sqrt(DATA.isel(indexers).isnull().sum())
    assert abs(total.mean() - accessor.filled().isel(indexers).sum()) < noise_sd / 3
    assert 0.7 * noise_sd < total.std() < 1.7 * noise_sd
    mean = get_signal_draws(accessor.region(where, "mean"))
    np.testing.assert_allclose(mean, total / DATA.isel(indexers).size)


def test_grouped_totals_have_nominal_coverage(accessor):
    totals = get_signal_draws(accessor.region(by=["sample", "gene"]))
    assert totals["region"][1] == "sample=s0, gene=b"
    lower, upper = totals.quantile([0.05, 0.95], ["chain", "draw"]).values
    true_totals = MEASUREMENTS.sum("day").values.ravel()
    assert 0.82 < np.mean((lower < true_totals) & (true_totals < upper)) < 0.97
