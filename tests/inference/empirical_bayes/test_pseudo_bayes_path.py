import numpy as np
import pytest

from bayestc.data.training import WeightedObservations
from bayestc.inference.empirical_bayes.pseudo_bayes_path import split_holdout


def test_split_holdout_scores_only_held_out_cells():
    training_observations, scorer = split_holdout(WeightedObservations.from_values(np.zeros((10, 5))))
    holdout_mask = np.asarray(training_observations.weights) == 0
    assert holdout_mask.sum() == 5
    assert scorer.compute_loss(np.where(holdout_mask, 2.0, 100.0)) == pytest.approx(np.log(2))


def test_split_holdout_trains_and_scores_on_all_cells_if_there_are_under_ten():
    training_observations, scorer = split_holdout(WeightedObservations.from_values(np.zeros((3, 3))))
    np.testing.assert_array_equal(training_observations.weights, 1)
    np.testing.assert_array_equal(scorer.flat_indices, np.arange(9))
