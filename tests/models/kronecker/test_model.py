"""The effect of labels, `kernels` and `features` on a fit, and the validation of the hyperparameters."""

import json
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.data.modes import describe_mode
from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from bayestc.models.kronecker import Kronecker
from bayestc.models.kronecker.covariance import MAX_DENSE_SIZE
from bayestc.models.kronecker.operators import CosineBasis
from tests.helpers import compute_rms
from tests.inference.runner import make_training_data, run_warmup
from tests.models.kronecker.dense import SERIES_SHAPE, TINY_SHAPE, make_tiny_tensor

SITES = list("abcdefghij")
TIME_STEPS = np.arange(SERIES_SHAPE[1])
PHASES = np.linspace(0, 2, SERIES_SHAPE[0])[:, None]


def fit_series(signal, missing_mask, time_labels=TIME_STEPS, model=None, seed=0, site_order=slice(None)):
    """Return the final state of a fit to noisy observations of `signal`, with its rows in `site_order`."""
    values = np.where(missing_mask, np.nan, np.random.default_rng(0).normal(signal, 0.1))[site_order]
    array = xr.DataArray(values, {"site": SITES[: len(values)], "time": time_labels})
    data = replace(make_training_data(values), modes=tuple(describe_mode(array, dim) for dim in array.dims))
    algorithm = KroneckerEmpiricalBayes(model or Kronecker())
    (state,) = run_warmup(algorithm, jax.random.key(seed), data, algorithm.default_warmup_count)[-1]
    return state


def compute_mean(*args, **kwargs):
    return np.asarray(fit_series(*args, **kwargs).signal)


def compute_imputation_rmse(signal, missing_mask, *args, **kwargs):
    errors = compute_mean(signal, missing_mask, *args, **kwargs) - signal
    return compute_rms(errors[np.broadcast_to(missing_mask, signal.shape)])


def test_dates_add_weekly_period_that_spans_long_missing_interval():
    signal = np.sin(2 * np.pi * TIME_STEPS / 7 + PHASES)
    missing_mask = (TIME_STEPS >= 14) & (TIME_STEPS < 28)
    dates = pd.date_range("2024-01-01", periods=len(TIME_STEPS))
    assert compute_imputation_rmse(signal, missing_mask, dates) < 0.1
    assert compute_imputation_rmse(signal, missing_mask, dates, Kronecker({"time": "smooth"})) > 0.3


def test_explicit_kernels_override_labels():
    signal = np.sin(2 * np.pi * TIME_STEPS / 5.5 + PHASES)
    missing_mask = TIME_STEPS >= 30
    string_labels = [f"t{step}" for step in TIME_STEPS]
    assert compute_imputation_rmse(signal, missing_mask, string_labels, Kronecker({"time": 5.5})) < 0.1
    assert compute_imputation_rmse(signal, missing_mask, string_labels, Kronecker({1: "periodic"})) < 0.3
    assert compute_imputation_rmse(signal, missing_mask, string_labels) > 0.6
    assert compute_imputation_rmse(signal, missing_mask, TIME_STEPS, Kronecker({"time": "unordered"})) > 0.6


def test_irregular_unsorted_positions_determine_kernels():
    times = np.random.default_rng(1).uniform(0, 20, len(TIME_STEPS))
    signal = np.sin(times / 2 + PHASES)
    missing_mask = TIME_STEPS % 4 == 0
    assert compute_imputation_rmse(signal, missing_mask, times) < 0.1
    assert compute_imputation_rmse(signal, missing_mask, TIME_STEPS) > 0.5


def test_features_predict_unobserved_slice():
    coordinates = np.random.default_rng(2).permutation(PHASES)
    signal = 1.5 * (coordinates - 1) * np.sin(TIME_STEPS / 3) + np.cos(TIME_STEPS / 5)
    missing_mask = coordinates == PHASES[-2]
    model = Kronecker(features={"site": 1000 * coordinates[:, 0]})
    assert compute_imputation_rmse(signal, missing_mask, model=model) < 0.12
    assert compute_imputation_rmse(signal, missing_mask) > 0.5


def test_permuting_unordered_mode_changes_mean_within_seed_variation():
    """The signal is smooth in the original order of the sites, so a model that used the order would gain."""
    signal = np.sin(TIME_STEPS / 3 + 2 * PHASES)
    missing_mask = np.random.default_rng(3).random(SERIES_SHAPE) < 0.5
    permutation = np.random.default_rng(4).permutation(len(SITES))

    reference_mean = compute_mean(signal, missing_mask, seed=0)
    reseeded_means = [compute_mean(signal, missing_mask, seed=seed) for seed in (1, 2, 3)]
    permuted_means = [
        compute_mean(signal, missing_mask, seed=seed, site_order=permutation)[np.argsort(permutation)]
        for seed in (1, 2, 3)
    ]
    permutation_effect = compute_rms(permuted_means - reference_mean)
    assert permutation_effect < 1.5 * compute_rms(reseeded_means - reference_mean)
    assert permutation_effect < 0.4 * compute_rms(reference_mean - signal)


def test_long_mode_is_fitted_in_cosine_basis():
    hours = np.arange(2 * MAX_DENSE_SIZE)
    signal = np.sin(2 * np.pi * hours / 24 + PHASES[::5]) + np.sin(2 * np.pi * hours / 168 - PHASES[::5])
    missing_mask = hours % 370 > 320
    state = fit_series(signal, missing_mask, pd.date_range("2024", periods=len(hours), freq="h"))
    assert isinstance(state.hyperparameters.covariances[1].basis, CosineBasis)
    assert compute_rms((np.asarray(state.signal) - signal)[:, missing_mask]) < 0.1


def test_features_on_mixed_scale_mode_exclude_independent_blocks():
    data = replace(make_training_data(make_tiny_tensor()), mixed_scale_mode=2)
    features = {2: [1, 2, 3]}
    assert [term.separate for term in Kronecker().list_candidates(data)] == [None, True]
    assert [term.separate for term in Kronecker(features=features).list_candidates(data)] == [None]
    with pytest.raises(ValueError, match="Set separate=False, or remove 'dim_2' from `features`"):
        Kronecker(features=features, separate=True).list_candidates(data)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"kernels": {0: "wiggly"}}, "or a positive period"),
        ({"kernels": {0: -7}}, "or a positive period"),
        ({"kernels": {0: [1, 7]}}, "or a positive period"),
        ({"kernels": {"day": "smooth"}}, "Use one of the names"),
        ({"features": {0: [1, 2]}}, "with 5 rows"),
        ({"features": {2: [1, 2, np.nan]}}, "finite numbers"),
        ({"shrinkage": 0}, "Pass a positive, finite number"),
        ({"shrinkage": np.inf}, "Pass a positive, finite number"),
        ({"separate": True}, "Omit `separate`"),
    ],
)
def test_invalid_hyperparameter_raises_with_remedy(arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        Kronecker(**arguments).list_candidates(make_training_data(np.ones(TINY_SHAPE)))


def test_config_round_trips_through_json():
    model = Kronecker(kernels={"day": 7}, features={"site": [1, 2]}, shrinkage=2.0, separate=False)
    config = json.loads(json.dumps(model.get_config()))
    assert list(config) == ["kernels", "features", "shrinkage", "separate"]
    assert Kronecker.from_config(config).get_config() == model.get_config()
