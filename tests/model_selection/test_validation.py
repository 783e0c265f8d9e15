import numpy as np

from bayestc.data.input_checks import validate_observations
from bayestc.model_selection.validation import ValidationSet
from bayestc.preprocessing.profile import profile_data
from tests.datasets import make_rank_three_tensor


def make_validation_set(values):
    observations = validate_observations(values)
    return ValidationSet.from_observations(observations, profile_data(observations), 0.1)


def test_crop_center_keeps_every_slice_of_mixed_scale_mode():
    values = np.random.default_rng(0).standard_normal((300, 100, 40)) * np.where(np.arange(40) % 2, 1e4, 1)
    block = make_validation_set(values).crop_center(0.1).observations
    assert block.shape[2] == 40
    assert 200_000 < block.values.size <= 250_000
    assert values[150, 50, 0] in block.values[block.shape[0] // 2 - 1 :][:3]


def test_gross_outlier_leaves_validation_set_without_changing_other_cells():
    values = make_rank_three_tensor()[2]
    first_index, *other_indices = make_validation_set(values).flat_indices
    values.flat[first_index] = 1e6
    np.testing.assert_array_equal(make_validation_set(values).flat_indices, other_indices)


def test_training_values_omit_exactly_the_validation_cells():
    validation = make_validation_set(make_rank_three_tensor()[2])
    all_values = validation.get_fitted_values(include_validation=True)
    is_omitted = np.isnan(validation.get_fitted_values(include_validation=False))
    np.testing.assert_array_equal(all_values[is_omitted], validation.y_validation)
