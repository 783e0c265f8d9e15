import numpy as np
import pytest

from bayestc.data.input_checks import validate_observations
from bayestc.inference.settings import Settings
from bayestc.model_selection.storage_format import select_storage_format
from bayestc.models.registry import resolve_models


@pytest.mark.parametrize("is_smooth", [False, True])
def test_mostly_missing_tensor_stays_dense_only_if_smooth(is_smooth):
    rng = np.random.default_rng(0)
    steps = np.arange(1100)
    values = np.sin(steps[:, None] / 70 + steps / 50) if is_smooth else rng.standard_normal((1100, 1100))
    observations = validate_observations(np.where(rng.random(values.shape) < 0.02, values, np.nan))
    observations, terms = select_storage_format(observations, resolve_models("auto"), Settings())
    assert observations.is_sparse != is_smooth
    assert len(terms) == (2 if is_smooth else 1)
