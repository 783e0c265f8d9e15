import json

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from bayestc.models.ibp import IBPTucker
from tests.models.ibp.helpers import make_dense_data, make_sparse_data


def list_candidate_modes(data):
    return [candidate.mode for candidate in IBPTucker().list_candidates(data)]


@pytest.fixture
def values_with_missing_fibres():
    """A tensor whose missing cells are entire fibres along its longest mode, "a"."""
    values = np.ones((30, 20, 10))
    values[:, ::3, 2] = values[:, 4, ::2] = values[:, 7, 5] = np.nan
    return values


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((5, 200, 60), "bc"), ((30, 40, 20), "bac"), ((6, 1, 4), "ac"), ((9, 1), "a"), ((1, 1), "a")],
)
def test_candidates_are_the_longest_modes(shape, expected):
    assert list_candidate_modes(make_dense_data(np.ones(shape))) == list(expected)


def test_mode_with_missing_fibres_is_the_last_candidate(values_with_missing_fibres):
    assert list_candidate_modes(make_dense_data(values_with_missing_fibres))[-1] == "a"


def test_sparse_data_has_the_candidates_of_its_dense_tensor(values_with_missing_fibres):
    values = values_with_missing_fibres
    data = make_sparse_data(values.shape, np.arange(values.size), values.ravel())
    assert list_candidate_modes(data) == ["b", "c", "a"]


def test_sharded_data_is_rejected():
    mesh = Mesh(np.array(jax.devices()[:1]), ("cells",))
    data = make_sparse_data((4, 9, 5), np.arange(5), np.ones(5), mesh)
    with pytest.raises(ValueError, match=r"updates rows sequentially.*Omit `split_over`"):
        IBPTucker(mode=0).list_candidates(data)


def test_config_round_trips_through_json():
    model = IBPTucker(mode="a", truncation=8, max_truncation=8)
    assert IBPTucker.from_config(json.loads(json.dumps(model.get_config()))) == model


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"noise_prior": (1, 0)}, "two positive numbers"),
        ({"alpha_prior": 1.0}, "two positive numbers"),
        ({"truncation": 2.5}, "positive integer"),
        ({"truncation": 9, "max_truncation": 8}, "increase `max_truncation`"),
        ({"mode": "z"}, "Use one of the names"),
    ],
)
def test_invalid_option_error_names_the_remedy(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        IBPTucker(**options).list_candidates(make_dense_data(np.ones((12, 5, 4))))


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [({}, "Pass the tensor as `data`"), ({"data": np.ones(3)}, "at least two dimensions")],
)
def test_numpyro_model_rejects_invalid_tensor(arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        IBPTucker().numpyro_model(**arguments)
