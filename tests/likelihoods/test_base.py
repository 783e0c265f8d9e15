"""Properties that every registered likelihood must have."""

import numpy as np
import pytest
from scipy import stats

from bayestc.data.input_checks import validate_observations
from bayestc.likelihoods.registry import LIKELIHOODS, get_likelihood
from bayestc.preprocessing.profile import profile_data
from bayestc.runtime.serialization import deserialize_state, serialize_state

SIGNAL = np.linspace(-4, 5, 12)
DISPERSION = 0.4
parametrize_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS.values(), ids=LIKELIHOODS)


@parametrize_likelihood
def test_sample_follows_log_density(likelihood):
    grid_step = 1 if likelihood.is_discrete else 0.002
    grid = np.arange(-60, 60, grid_step)
    grid = grid[~likelihood.find_unsupported_values(grid)]
    probabilities = grid_step * np.exp(likelihood.compute_log_density(grid, 1.0, DISPERSION))
    samples = np.sort(likelihood.sample(np.random.default_rng(0), np.ones(40_000), DISPERSION))
    empirical_cdf = np.searchsorted(samples, grid, "right") / len(samples)
    np.testing.assert_allclose(empirical_cdf, probabilities.cumsum(), atol=0.01)


@parametrize_likelihood
def test_irls_step_has_gradient_of_log_density(likelihood):
    values = likelihood.sample(np.random.default_rng(0), SIGNAL[::-1], DISPERSION)
    working_response, weights = likelihood.compute_irls_step(values, SIGNAL, DISPERSION)
    gradient = likelihood.compute_precision(weights, DISPERSION) * (working_response - SIGNAL)
    forward = likelihood.compute_log_density(values, SIGNAL + 1e-5, DISPERSION)
    backward = likelihood.compute_log_density(values, SIGNAL - 1e-5, DISPERSION)
    np.testing.assert_allclose(gradient, (forward - backward) / 2e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"), [("student_t", 2.5), ("binary", 0), ("binary", 1), ("count", 0), ("count", 9)]
)
def test_sampled_pseudo_observations_give_unbiased_likelihood_ratio(name, value):
    """This holds if they follow the conditional of a Gaussian mixture whose marginal is the likelihood."""
    likelihood = get_likelihood(name)
    signal = 0.8
    values = np.full(100_000, float(value))
    working_response, weights = likelihood.sample_pseudo_observations(
        np.random.default_rng(0), values, np.full_like(values, signal), DISPERSION
    )
    precision = likelihood.compute_precision(weights, DISPERSION)
    for other_signal in (0.1, 1.4):
        squared_error_change = (working_response - other_signal) ** 2 - (working_response - signal) ** 2
        ratios = np.exp(-precision * squared_error_change / 2)
        log_densities = likelihood.compute_log_density(
            values[:2], np.array([signal, other_signal]), DISPERSION
        )
        expected_ratio = np.exp(log_densities[1] - log_densities[0])
        assert ratios.mean() == pytest.approx(expected_ratio, abs=4 * stats.sem(ratios))


@parametrize_likelihood
def test_compute_pseudo_observations_excludes_link_offset(likelihood):
    values = likelihood.sample(np.random.default_rng(0), SIGNAL[::-1], DISPERSION)
    link_offset = 1.5
    arguments = (values, SIGNAL, link_offset, DISPERSION)
    shifted_arguments = (values, SIGNAL + link_offset, DISPERSION)
    pairs = [
        (
            likelihood.compute_pseudo_observations(*arguments),
            likelihood.compute_irls_step(*shifted_arguments),
        ),
        (
            likelihood.compute_pseudo_observations(*arguments, np.random.default_rng(1)),
            likelihood.sample_pseudo_observations(np.random.default_rng(1), *shifted_arguments),
        ),
    ]
    for actual, shifted in pairs:
        np.testing.assert_array_equal(actual.values, shifted.values - link_offset)
        np.testing.assert_array_equal(actual.weights, shifted.weights)


@parametrize_likelihood
def test_training_data_holds_transformed_observations(likelihood):
    values = likelihood.sample(np.random.default_rng(0), SIGNAL.reshape(4, 3) / 2, DISPERSION)
    values[1, 2] = np.nan
    observations = validate_observations(values)
    observed_values = observations.gather_observed(observations.values)
    config = likelihood.get_default_config("none", ())
    transformer = likelihood.fit_transformer(
        observed_values, config, observations, profile_data(observations)
    )

    data = likelihood.build_training_data(observations, observed_values, transformer, config.noise_modes)

    expected = likelihood.transform_observations(values, transformer)
    np.testing.assert_allclose(data.observations.values, np.nan_to_num(expected), rtol=1e-6)
    np.testing.assert_array_equal(data.observations.weights, observations.observed_mask)
    assert np.all(data.link_offset == likelihood.get_link_offset(transformer))
    np.testing.assert_allclose(likelihood.inverse_transform_observations(expected, transformer), values)


@parametrize_likelihood
def test_likelihood_is_hashable_and_serializable(likelihood):
    assert deserialize_state(serialize_state(likelihood)) in {likelihood}
