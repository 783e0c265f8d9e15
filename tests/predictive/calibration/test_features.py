import numpy as np

from bayestc.predictive.calibration.features import assign_bins


def test_assign_bins_matches_searchsorted_with_ties():
    edges = np.array([-1.0, 0.0, 0.0, 2.0])
    feature = np.array([-np.inf, -1.0, -0.5, 0.0, 1.0, 2.0, 3.0])
    np.testing.assert_array_equal(assign_bins(edges, feature), np.searchsorted(edges, feature))
