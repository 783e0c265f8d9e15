import numpy as np
import pytest

from bayestc.linalg.ranks import clip_multilinear_ranks, compute_detection_thresholds


def test_ranks_are_clipped_to_mode_size_and_product_of_other_ranks():
    assert clip_multilinear_ranks((9, 9, 9), (20, 2, 3)) == (6, 2, 3)
    assert clip_multilinear_ranks((5, 3), (10, 10)) == (3, 3)


def test_detection_threshold_is_reduced_only_for_long_modes():
    thresholds = compute_detection_thresholds([np.ones(4), np.ones(4)], (10, 400))
    assert thresholds == pytest.approx([10 + 4, 4 * np.sqrt(400 * 4)])
