import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayestc.data.input_checks import validate_observations
from bayestc.linalg.cell_index import DenseIndex
from bayestc.preprocessing.profile import profile_data
from bayestc.preprocessing.search_space import PreprocessingConfig
from bayestc.preprocessing.transforms import TRANSFORM_NAMES, compute_transform_limits, fit_transformer

FAST_SETTINGS = settings(max_examples=40, derandomize=True, deadline=None, database=None)
CONFIGS = st.builds(
    PreprocessingConfig, st.sampled_from(TRANSFORM_NAMES), st.sampled_from([(), ((0,),), ((0,), (0, 1))])
)


@st.composite
def generate_tensors(draw):
    """Generate non-negative tensors of any magnitude, with zeros and missing cells."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    values = 10.0 ** draw(st.integers(-12, 12)) * rng.lognormal(0, draw(st.floats(0.01, 2)), (3, 4, 6))
    for replacement in (0, np.nan):
        values.flat[2:] = np.where(rng.random(70) < draw(st.floats(0, 0.7)), replacement, values.flat[2:])
    return values


def build_transformer(values, config):
    observations = validate_observations(values)
    profile = profile_data(observations)
    return fit_transformer(values, config.transform, config.scaling_groups, profile, observations.index)


@FAST_SETTINGS
@given(generate_tensors(), CONFIGS, st.sampled_from([1, 50]))
def test_inverse_transform_recovers_values(values, config, multiplier):
    transformer = build_transformer(values, config)
    recovered = transformer.inverse_transform(transformer.transform(multiplier * values))
    np.testing.assert_allclose(recovered, multiplier * values, rtol=1e-9, atol=1e-9 * np.nanmax(values))


@FAST_SETTINGS
@given(generate_tensors(), CONFIGS)
def test_transform_standardizes_values_in_any_unit(values, config):
    standardized = build_transformer(values, config).transform(values)
    assert np.nanmedian(standardized) == pytest.approx(0, abs=1e-6)
    assert np.nanmean(standardized**2) == pytest.approx(1)
    rescaled = build_transformer(1024 * values, config).transform(1024 * values)
    np.testing.assert_allclose(standardized, rescaled, atol=1e-6)


@FAST_SETTINGS
@given(generate_tensors(), CONFIGS)
def test_jacobian_matches_finite_differences(values, config):
    transformer = build_transformer(values, config)
    is_positive = values > 0
    values = np.where(is_positive, values, np.nan)
    difference = transformer.transform(values * (1 + 1e-5)) - transformer.transform(values * (1 - 1e-5))
    expected = difference / (2e-5 * values)
    derivative = np.exp(transformer.log_abs_det_jacobian(values))
    np.testing.assert_allclose(derivative[is_positive], expected[is_positive], rtol=1e-3)


def test_inverse_log_transform_does_not_overflow():
    values = np.random.default_rng(0).lognormal(size=(3, 4, 6))
    transformer = build_transformer(values, PreprocessingConfig("log"))
    assert np.isfinite(transformer.inverse_transform(np.array(1e6))).all()


def test_select_cells_matches_transform_of_full_tensor():
    values = np.random.default_rng(0).lognormal(size=(3, 4, 6))
    transformer = build_transformer(values, PreprocessingConfig("log", ((0,),)))
    flat_indices = np.array([70, 3, 30])
    standardized = transformer.select_cells(flat_indices, values.shape).transform(values.flat[flat_indices])
    np.testing.assert_allclose(standardized, transformer.transform(values).flat[flat_indices])


@pytest.mark.parametrize(
    ("fallbacks", "expected_offsets", "expected_thresholds"),
    [
        ({}, [1, 3, 0.5], [16, 12, 2]),
        ({"fallback_offset": 7, "fallback_threshold": 9}, [1, 7, 7], [16, 12, 9]),
    ],
)
def test_transform_limits_use_fallbacks_for_groups_without_positive_values(
    fallbacks, expected_offsets, expected_thresholds
):
    values = np.array([[2, 8], [-6, 0], [np.nan, np.nan]])
    offsets, thresholds = compute_transform_limits(values, DenseIndex(values.shape), [0], **fallbacks)
    assert offsets.ravel().tolist() == expected_offsets
    assert thresholds.ravel().tolist() == expected_thresholds


@pytest.mark.parametrize(("zero_count", "expected_offset"), [(0, 0.5), (101, 25.5), (303, 38)])
def test_offset_grows_with_the_fraction_of_zeros(zero_count, expected_offset):
    values = np.append(np.zeros(zero_count), np.arange(1.0, 102))[None]
    offset, _ = compute_transform_limits(values, DenseIndex(values.shape), [])
    assert offset.item() == expected_offset
