from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from bayestc.data.input_checks import validate_observations
from bayestc.data.training import TrainingData


@pytest.fixture(params=["dense", "sparse"])
def data(request):
    observations = validate_observations([[1, np.nan, 2], [np.nan, 3, 4]])
    if request.param == "sparse":
        observations = observations.to_sparse()
    return TrainingData.from_values(observations.values, [1], observations.index, modes=observations.modes)


def test_from_values_gives_missing_cells_zero_value_and_weight(data):
    assert data.shape == (2, 3)
    assert np.sum(np.asarray(data.observations.values)) == 10
    assert np.sum(np.asarray(data.observations.weights)) == 4
    assert data.observations.noise_modes.tolist() == [False, True]


def test_with_observations_leaves_original_unchanged(data):
    modified = data.with_observations(data.observations._replace(learn_noise=np.False_))
    assert data.observations.learn_noise
    assert not modified.observations.learn_noise
    assert modified.index is data.index


def test_training_data_is_immutable(data):
    with pytest.raises(FrozenInstanceError):
        data.mixed_scale_mode = 0
