import numpy as np
import pytest

from bayestc.inference.gibbs.base import Gibbs
from bayestc.models.tucker import Tucker
from tests.datasets import make_tucker_tensor
from tests.helpers import compute_rms
from tests.inference.runner import make_training_data, run_algorithm


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"ranks": 0}, "at least 1"),
        ({"ranks": 2.5}, "an integer"),
        ({"max_rank": (2, 2)}, "an integer"),
        ({"ranks": 2, "max_rank": 3}, "Set only one"),
        ({"noise_prior": (1, 0)}, "positive concentration and rate"),
        ({"level_sd": np.inf}, "positive number"),
        ({"ranks": (2, 2)}, "one for each"),
        ({"ranks": (7, 2, 2)}, r"Use \(4, 2, 2\)"),
    ],
)
def test_invalid_options_raise_error_with_remedy(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        Tucker(**options).list_candidates(make_training_data(np.ones((6, 5, 4))))


def test_generic_gibbs_sampler_fits_tucker_term():
    signal, values = make_tucker_tensor()
    run = run_algorithm(Gibbs(Tucker()), values, draw_count=20, warmup_count=100)
    assert compute_rms(run.mean - signal) < 0.1
