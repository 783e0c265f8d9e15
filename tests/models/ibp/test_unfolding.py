import pytest

from bayestc.models.ibp.dense_unfolding import DenseUnfolding


@pytest.mark.parametrize(
    ("shape", "expected"), [((4, 2, 3), [0, 1, 1, 2, 2, 2]), ((4, 3), [0]), ((4, 1, 3), [0])]
)
def test_mode_has_effect_only_if_its_means_are_shared_by_several_columns(shape, expected):
    assert DenseUnfolding(shape, 0, has_core_means=True).effect_ids.tolist() == expected
    assert DenseUnfolding(shape, 0, has_core_means=False).effect_ids.size == 0
