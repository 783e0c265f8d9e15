"""Calibration on simulated cells whose distribution is known, without the cost of a fit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from bayestc.linalg.cell_index import DenseIndex
from bayestc.predictive.aggregates import AggregateCalibration
from bayestc.predictive.calibration.data import CalibrationData, Fold
from bayestc.predictive.calibration.features import compute_marginal_features
from bayestc.predictive.calibration.fitting import fit_calibration
from tests.predictive.distributions import make_distribution, make_identity_transformer


def calibrate_distribution(distribution, values):
    cell_indices = np.arange(len(values))
    features = np.array(compute_marginal_features(distribution))
    data = CalibrationData(distribution, values, cell_indices, features, cell_indices[None], values.shape)
    calibration, _ = fit_calibration([data])
    return calibration.apply(distribution, DenseIndex(values.shape))


def make_transformer(transform_name, values):
    return replace(
        make_identity_transformer(lower=0.0),
        transform_name=transform_name,
        offset=np.full(1, 1e-3),
        linear_threshold=np.full(1, 2 * values.max()),
    )


@pytest.mark.parametrize("transform_name", ["none", "sqrt"])
def test_mass_at_zero_has_the_observed_probability_and_total(transform_name):
    rng = np.random.default_rng(0)
    signal = rng.normal(-0.6, 0.5, 3000)
    clipped_values = np.maximum(signal + rng.standard_normal(signal.shape), 0)
    # A Gaussian model estimates the mean and the variance after clipping.
    location = signal * ndtr(signal) + np.exp(-(signal**2) / 2) / np.sqrt(2 * np.pi)
    values = clipped_values**2 if transform_name == "sqrt" else clipped_values
    transformer = make_transformer(transform_name, values)
    uncalibrated = make_distribution(
        "gaussian", transformer, location, 0.01, np.std(clipped_values - location)
    )
    distribution = calibrate_distribution(uncalibrated, values)

    _, zero_probabilities = distribution.compute_cdf(np.zeros_like(values))
    assert zero_probabilities.mean() == pytest.approx(np.mean(values == 0), abs=0.03)
    assert distribution.compute_moments().mean.sum() == pytest.approx(values.sum(), rel=0.03)
    assert np.mean(values <= distribution.compute_quantile(0.95)) == pytest.approx(0.95, abs=0.015)


def test_residuals_of_underdispersed_cells_do_not_inflate_the_other_cells():
    rng = np.random.default_rng(0)
    log_values = rng.standard_normal(1000)
    values = np.exp(log_values)
    noise_sd = np.where(np.arange(1000) < 20, 0.02, 1)
    uncalibrated = make_distribution("gaussian", make_transformer("log", values), 0 * values, 0.001, noise_sd)
    distribution = calibrate_distribution(uncalibrated, values)
    assert distribution.compute_quantile(0.9999).max() <= 2 * values.max()
    assert distribution.compute_moments().mean.sum() == pytest.approx(values.sum(), rel=0.1)


def test_mean_of_gaussian_cells_ignores_the_sampling_error_of_the_validation_cells():
    uncalibrated = make_distribution("gaussian", make_identity_transformer(), np.zeros(100), 0.1, 1)
    samples = np.random.default_rng(0).standard_normal((10, 100))
    means = [calibrate_distribution(uncalibrated, values).compute_moments().mean[0] for values in samples]
    assert np.std(means) < 0.4 * samples.mean(1).std()


def test_independent_cells_seldom_get_a_correlation_between_their_errors():
    rng = np.random.default_rng(0)
    distribution = make_distribution("gaussian", make_identity_transformer(), np.zeros(200), 0.01, 1)
    folds = [Fold(np.arange(200), distribution)]
    multi_index = np.unravel_index(np.arange(200), (10, 20))
    correlations = [
        AggregateCalibration.fit(folds, np.zeros((96, 200)), values, multi_index).correlations
        for values in rng.standard_normal((20, 200))
    ]
    assert np.mean(np.array(correlations) > 0) <= 0.1
