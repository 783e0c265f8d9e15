import numpy as np
import pytest
from scipy.sparse import coo_array

from bayestc.data.input_checks import validate_observations
from bayestc.data.splits import FAR_DISTANCE_CLASS, sample_validation_cells, split_dense, split_sparse

SHAPE = (12, 20, 60)
STEPS = np.arange(SHAPE[-1])


def make_missing_mask(pattern):
    rng = np.random.default_rng(0)
    series_shape = (*SHAPE[:-1], 1)
    is_incomplete = rng.random(series_shape) < 0.3
    start = rng.integers(48, size=series_shape)
    return {
        "cells": rng.random(SHAPE) < 0.2,
        "fibres": np.broadcast_to(is_incomplete, SHAPE),
        "runs": is_incomplete & (start <= STEPS) & (start + 12 > STEPS),
        "ends": is_incomplete & (STEPS >= 45),
        "none": np.zeros(SHAPE, bool),
    }[pattern]


def compute_validation_mask(missing_mask, fraction=0.1):
    validation_mask = np.zeros(missing_mask.shape, bool)
    validation_mask.flat[split_dense(~missing_mask, missing_mask, fraction).storage_indices] = True
    return validation_mask


def compute_mean_run_length(mask):
    run_count = np.count_nonzero(np.diff(mask.astype(int), prepend=0) == 1)
    return mask.sum() / run_count


@pytest.mark.parametrize("pattern", ["cells", "fibres", "runs", "ends", "none"])
def test_split_dense_holds_out_requested_fraction_of_observed_cells(pattern):
    missing_mask = make_missing_mask(pattern)
    validation_mask = compute_validation_mask(missing_mask)
    assert not (validation_mask & missing_mask).any()
    assert validation_mask.sum() / (~missing_mask).sum() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("pattern", ["cells", "fibres", "runs", "ends"])
def test_split_dense_matches_run_length_of_missing_cells(pattern):
    missing_mask = make_missing_mask(pattern)
    expected = compute_mean_run_length(missing_mask)
    assert compute_mean_run_length(compute_validation_mask(missing_mask)) == pytest.approx(expected, rel=0.2)


def test_split_dense_holds_out_series_ends_when_ends_are_missing():
    assert not compute_validation_mask(make_missing_mask("ends"))[..., :45].any()


def test_split_dense_keeps_a_training_cell_in_every_slice():
    missing_mask = np.random.default_rng(0).random((200, 6)) < 0.8
    training_mask = ~missing_mask & ~compute_validation_mask(missing_mask, 0.5)
    np.testing.assert_array_equal(training_mask.any(1), (~missing_mask).any(1))


def test_split_dense_ignores_empty_slices():
    missing_mask = make_missing_mask("cells")
    missing_mask[3] = True
    assert compute_mean_run_length(compute_validation_mask(missing_mask)) < 1.5


@pytest.mark.parametrize(("pattern", "expected"), [("cells", 0), ("fibres", FAR_DISTANCE_CLASS)])
def test_split_dense_classifies_distance_to_training_cells(pattern, expected):
    missing_mask = make_missing_mask(pattern)
    assert set(split_dense(~missing_mask, missing_mask, 0.1).distance_class) == {expected}


def test_split_is_independent_of_observed_values():
    storage_indices = []
    for seed in range(2):
        values = np.random.default_rng(seed).normal(10 * seed, 1 + seed, SHAPE)
        observations = validate_observations(values, ~make_missing_mask("runs"))
        storage_indices.append(observations.split_validation(0.1).storage_indices)
    np.testing.assert_array_equal(*storage_indices)


def test_split_sparse_holds_out_whole_fibres_when_cells_cluster_in_fibres():
    shape = (3000, 2000, 4)
    fibre_indices = np.random.default_rng(0).choice(3000 * 2000, 5000, replace=False)
    multi_index = np.unravel_index((4 * fibre_indices[:, None] + np.arange(4)).ravel(), shape)
    observations = validate_observations(coo_array((np.ones(20_000), multi_index), shape))
    split = split_sparse(observations.observed_mask, observations.index, 0.1)
    assert len(split.storage_indices) > 1000
    _, group_sizes = np.unique(split.group_ids, return_counts=True)
    assert set(group_sizes) == {4}


def test_sample_validation_cells_returns_fixed_subset_of_observed_cells():
    observed_mask = ~make_missing_mask("cells")
    flat_indices = sample_validation_cells(observed_mask, 0.1)
    assert len(np.unique(flat_indices)) == observed_mask.sum() // 10
    assert observed_mask.flat[flat_indices].all()
    np.testing.assert_array_equal(sample_validation_cells(observed_mask, 0.1), flat_indices)
