import numpy as np
import pytest

from bayestc.data.input_checks import validate_observations
from bayestc.preprocessing.profile import profile_data
from bayestc.preprocessing.search_space import (
    PreprocessingConfig,
    describe_scaling,
    list_candidate_scalings,
    list_candidate_transforms,
)

NOISE = np.random.default_rng(0).standard_normal((6, 5, 40))


@pytest.mark.parametrize(
    ("values", "expected"),
    [(np.exp(NOISE), ["none", "sqrt", "log"]), (100 + NOISE**2, ["none"]), (NOISE, ["none"])],
    ids=["skewed", "narrow range", "signed"],
)
def test_transforms_are_candidates_for_skewed_non_negative_data_only(values, expected):
    observations = validate_observations(values)
    assert list_candidate_transforms("auto", observations, profile_data(observations)) == expected


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("auto", [(), ((0,),), ((0, 1),)]),
        ("overall", [()]),
        ("slice", [((0,),)]),
        ("series", [((0, 1),)]),
        (["dim_2", 0], [((0, 2),)]),
    ],
)
def test_list_candidate_scalings_resolves_scale(scale, expected):
    observations = validate_observations(NOISE * np.arange(1, 7)[:, None, None])
    assert list_candidate_scalings(scale, observations, profile_data(observations)) == expected


@pytest.mark.parametrize("is_sparse", [False, True])
def test_overall_scale_is_second_candidate_for_mixed_scales(is_sparse):
    observations = validate_observations(NOISE * np.array([1, 1, 100, 1, 1])[:, None])
    observations = observations.to_sparse() if is_sparse else observations
    assert list_candidate_scalings("auto", observations, profile_data(observations))[:2] == [((1,),), ()]


@pytest.mark.parametrize("scale", ["slice", "series", [0, 1]])
def test_list_candidate_scalings_rejects_unsupported_scale_for_sparse_data(scale):
    observations = validate_observations(NOISE).to_sparse()
    with pytest.raises(ValueError, match=r"too few cells.*one dimension"):
        list_candidate_scalings(scale, observations, profile_data(observations))


def test_describe_scaling_names_last_stage_and_noise():
    modes = validate_observations(NOISE).modes
    config = PreprocessingConfig()
    assert describe_scaling(config, modes) == "overall"
    config = config.with_scaling_groups(((2,), (0, 1)))
    assert describe_scaling(config, modes) == "per dim_0 and dim_1, noise per slice"
