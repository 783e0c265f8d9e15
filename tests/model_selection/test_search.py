import numpy as np

import bayestc
from bayestc.data.input_checks import validate_observations
from bayestc.model_selection.validation import ValidationSet
from bayestc.preprocessing.profile import profile_data
from tests.datasets import NOISE_SD, add_labels, make_rank_three_tensor
from tests.helpers import FAST_OPTIONS, complete_quietly


def test_candidate_selected_on_block_is_fitted_to_whole_tensor(monkeypatch):
    def split_again(validation, fraction):
        return ValidationSet.from_observations(
            validation.observations, validation.profile, fraction, repeat=1
        )

    signal, _, data = make_rank_three_tensor()
    monkeypatch.setattr(ValidationSet, "crop_center", split_again)
    result = complete_quietly(add_labels(data))
    assert result.bayestc.settings["model"] == "tucker"
    assert np.std(result["completion"]["mean"].values - signal) < NOISE_SD / 3


def make_binary_feature_tensor():
    """Return a signal of two binary features, and its measurements. A slice with neither holds noise only."""
    rng = np.random.default_rng(0)
    signal = np.tensordot(rng.random((20, 2)) < 0.5, rng.standard_normal((2, 15, 10)), 1)
    data = np.where(rng.random(signal.shape) < 0.3, np.nan, rng.normal(signal, 0.03))
    assert profile_data(validate_observations(data)).mixed_scale_mode == 0
    return signal, data


def test_slices_without_signal_share_overall_scale():
    signal, data = make_binary_feature_tensor()
    result = complete_quietly(data, bayestc.IBPTucker(mode=0), chains=2, warmup=30, draws=40)
    assert result.bayestc.settings["scale"] == "overall"
    assert np.abs(result["completion"]["mean"].values - signal).mean() < 0.03
    summary = result.bayestc.summary()
    assert "differ in scale" not in str(summary)
    assert summary.doubtful.empty


def test_scale_stays_per_slice_without_validation():
    _, data = make_binary_feature_tensor()
    assert complete_quietly(data, **FAST_OPTIONS).bayestc.settings["scale"] == "per dim_0"


def test_value_of_ordinary_size_in_slice_without_signal_is_outlier_only_under_scale_per_slice():
    signal, data = make_binary_feature_tensor()
    slice_index = np.argmin(signal.std(axis=(1, 2)))
    data[slice_index, 0, 0] = 2
    data[slice_index - 1, 1, 1] = 1e4
    for scale, expected_count in (("slice", 2), ("overall", 1)):
        [message] = complete_quietly(data, scale=scale, **FAST_OPTIONS).bayestc.cautions
        assert message.startswith(f"{expected_count} observed value(s) are gross outliers")
