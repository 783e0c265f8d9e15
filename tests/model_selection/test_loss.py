from dataclasses import replace

import numpy as np
import pytest

from bayestc.data.input_checks import validate_observations
from bayestc.model_selection.validation import ValidationSet
from bayestc.preprocessing.profile import profile_data
from tests.datasets import make_rank_three_tensor

UNITS = np.array([1e-3, 1, 1e3])


def make_mixed_validation_set(first_variable=None):
    """Split three variables in different units. `first_variable` maps the first one to other values."""
    values = np.random.default_rng(0).standard_normal((20, 15, 3))
    if first_variable:
        values[..., 0] = first_variable(values[..., 0])
    observations = validate_observations(values * UNITS)
    validation = ValidationSet.from_observations(observations, profile_data(observations), 0.1)
    assert validation.profile.mixed_scale_mode == 2
    return validation


def compute_error(validation, relative_errors):
    """Return the typical error of predictions that are off by `relative_errors[variable]` units."""
    errors = (UNITS * relative_errors)[validation.multi_index[2]]
    return np.exp(validation.compute_trimmed_log_error(errors))


@pytest.mark.parametrize(
    ("first_variable", "max_ratio"),
    [(lambda values: np.maximum(values - 0.5, 0), 5), (None, 15)],
    ids=["zero-heavy", "no ties"],
)
def test_exact_predictions_of_one_variable_have_bounded_effect(first_variable, max_ratio):
    validation = make_mixed_validation_set(first_variable)
    ratio = compute_error(validation, [0.3, 0.3, 0.3]) / compute_error(validation, [0, 0.3, 0.3])
    assert 1 < ratio < max_ratio


def test_stratum_of_zeros_penalizes_errors_without_rewarding_exact_predictions():
    validation = make_mixed_validation_set()
    values = validation.observations.values.copy()
    values[*validation.multi_index] *= validation.multi_index[2] > 0
    values[0, :, 0] = 0  # ties with the training values
    validation = replace(validation, observations=validate_observations(values))
    exact_error, typical_error, large_error = (
        compute_error(validation, [error, 0.3, 0.3]) for error in (0, 0.2, 3)
    )
    assert exact_error > 0.8 * typical_error
    assert large_error > 2 * typical_error


def test_constant_variable_does_not_affect_loss():
    validation = make_mixed_validation_set(np.zeros_like)
    assert compute_error(validation, [0, 0.3, 0.3]) == compute_error(validation, [1e-3, 0.3, 0.3])


@pytest.mark.parametrize("relative_errors", [[0.5, 0.5, 0.5], [0.005, 0.1, 1], [1e-5, 1e-4, 1e-5]])
def test_loss_without_exact_predictions_is_weighted_geometric_mean(relative_errors):
    validation = make_mixed_validation_set()
    weights = np.sqrt(np.bincount(validation.multi_index[2]))
    expected = np.exp(np.average(np.log(UNITS * relative_errors), weights=weights))
    assert compute_error(validation, relative_errors) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("trim_quantile", [0.85, 0.998])
def test_exact_predictions_do_not_cap_remaining_error(trim_quantile):
    observations = validate_observations(make_rank_three_tensor()[2])
    validation = ValidationSet.from_observations(observations, profile_data(observations), 0.1)
    errors = np.zeros(validation.cell_count)
    errors[0] = 5
    expected = np.sqrt(errors.mean() * np.sqrt(np.mean(errors**2)))
    assert np.exp(validation.compute_trimmed_log_error(errors, trim_quantile)) == pytest.approx(expected)
