"""The coverage of a result's intervals on the test cells of a case."""

import numpy as np

QUINTILE_COUNT = 5
_MIN_PIT_WIDTH = 1e-300  # prevents division by zero


def compute_cell_coverage(idata, case, level):
    """Return the probability that each test cell's randomized PIT is in the central `level` of [0, 1].

    The PIT (probability integral transform) is uniform between P(Y < y) and P(Y <= y). The result is
    therefore 0 or 1, unless the value has positive probability, as a count or a zero on the lower bound does.
    """
    probabilities = idata.bayestc.cdf(case.values).data_vars.values()
    lower_pit, upper_pit = (probability.values[case.test_mask] for probability in probabilities)
    return compute_pit_coverage(lower_pit, upper_pit, level)


def compute_pit_coverage(lower_pit, upper_pit, level):
    """Return the probability that a uniform draw between the two PITs is in the central `level` of [0, 1]."""
    overlap = np.minimum(upper_pit, (1 + level) / 2) - np.maximum(lower_pit, (1 - level) / 2)
    overlap_fraction = np.maximum(overlap, 0) / np.maximum(upper_pit - lower_pit, _MIN_PIT_WIDTH)
    return np.where(upper_pit > lower_pit, overlap_fraction, overlap >= 0)


def compute_coverages(idata, case):
    """Return the 90% and 50% coverage, then the 90% coverage by quintile of the mean and of the width."""
    interval = idata.bayestc.interval(0.9)
    cell_coverage = compute_cell_coverage(idata, case, 0.9)
    quintile_coverages: list[float] = []
    for sort_key in (idata["completion"]["mean"], interval.upper - interval.lower):
        order = np.argsort(sort_key.values[case.test_mask], kind="stable")
        quintiles = np.array_split(cell_coverage[order], QUINTILE_COUNT)
        quintile_coverages.extend(quintile.mean() for quintile in quintiles)
    coverage_50 = compute_cell_coverage(idata, case, 0.5).mean()
    return np.array([cell_coverage.mean(), coverage_50, *quintile_coverages])


def compute_signal_coverage(idata, case):
    """Return the fraction of all cells whose noise-free value is inside its 90% signal interval."""
    interval = idata.bayestc.interval(0.9, kind="signal")
    return np.mean((interval.lower.values <= case.signal) & (case.signal <= interval.upper.values))
