"""The data of `get_rank_three_result`, and the scores of a result against it."""

import numpy as np

from tests.datasets import add_labels, make_rank_three_tensor

SIGNAL, MEASUREMENTS, DATA = map(add_labels, make_rank_three_tensor())
MISSING_MASK = DATA.isnull().values


def get_signal_draws(tree):
    return tree["posterior"]["signal"]


def compute_test_log_score(result):
    """Return the mean log density of the measurements at the missing cells, by differencing the CDF."""
    step = 1e-3
    lower_cdf = result.bayestc.cdf(MEASUREMENTS.values - step)["at_most"].values
    upper_cdf = result.bayestc.cdf(MEASUREMENTS.values + step)["at_most"].values
    return np.log((upper_cdf - lower_cdf)[MISSING_MASK] / (2 * step) + 1e-12).mean()
