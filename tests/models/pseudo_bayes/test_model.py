import numpy as np
import pytest

from bayestc.models.pseudo_bayes import PseudoBayes
from tests.inference.runner import make_training_data


@pytest.mark.parametrize(
    ("options", "message"), [({"decay": 1.5}, "at most 1"), ({"initial_nu": 0}, "above 0")]
)
def test_invalid_hyperparameter_raises_error_with_valid_range(options, message):
    with pytest.raises(ValueError, match=message):
        PseudoBayes(**options)


def test_list_candidates_rejects_mode_above_size_limit():
    with pytest.raises(ValueError, match="Use another model"):
        PseudoBayes().list_candidates(make_training_data(np.ones((5000, 2))))
