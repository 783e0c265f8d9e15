"""Most tests use one tensor shape and truncation, so that they share compiled code."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.sparse import coo_array

import bayestc
from bayestc.inference.gibbs.ibp import IBPGibbs
from bayestc.inference.gibbs.ibp_adaptation import IBPAdaptation, Run, Statistics
from bayestc.models.ibp import IBPTucker
from bayestc.runtime.random import make_key
from tests.inference.runner import iterate_adaptation, run_warmup
from tests.models.ibp.helpers import (
    PLANTED_NOISE_SD,
    disable_xla_optimizations,
    make_dense_data,
    make_planted_tensor,
    sample_planted_signal,
)

ALGORITHM = IBPGibbs(IBPTucker(mode="a", truncation=8, max_truncation=8))
SHORT_RUN_OPTIONS = {
    "chains": 1,
    "warmup": 20,
    "draws": 6,
    "transform": "none",
    "scale": "overall",
    "validation": 0,
    "progress": False,
}
# Warnings are expected with so few draws, and so few observed cells in most slices.
ignore_fit_warnings = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def fast_compilation():
    with disable_xla_optimizations():
        yield


def run_chain(data):
    """Return the final state, the draws, and their stacked signals."""
    state = run_warmup(ALGORITHM, jax.random.key(0), data, 150)[-1]
    draws = []
    for key in jax.random.split(make_key(1), 60):
        state, draw = ALGORITHM.sample_step(key, state, data)
        draws.append(draw)
    return state, draws, np.array([draw.signal for draw in draws])


def test_planted_features_are_recovered_and_stored():
    signal, values = make_planted_tensor()
    data = make_dense_data(values)
    state, draws, signals = run_chain(data)
    active_counts = [draw.parameters["n_features"] for draw in draws]
    noise_sd = np.mean([np.sqrt(draw.noise.variance) for draw in draws])
    assert signals.dtype == np.float32
    assert np.median(np.abs(signals.mean(0) - signal)[np.isnan(values)]) < 0.05
    assert noise_sd == pytest.approx(PLANTED_NOISE_SD, rel=0.25)
    assert np.median(active_counts) == 3
    assert list(draws[0].scale_parameters) == ["core_sd"]
    assert not ALGORITHM.get_warnings(state, data)

    stacked = jax.tree.map(lambda *leaves: np.stack(leaves)[None], *(draw.stored_variables for draw in draws))
    posterior = ALGORITHM.build_posterior(state, stacked, data)
    assert posterior.dataset["features"].dims == ("chain", "draw", "mode_0", "feature")
    np.testing.assert_array_equal(posterior.build_signal_sampler(data, data.index)(0, 7), signals[7])
    features = posterior.describe_structure().features
    assert features.mode == 0
    np.testing.assert_array_equal(features.counts, [active_counts])


@pytest.mark.parametrize(
    ("count_slope", "noise_slope", "is_expected_done"), [(0, 0, True), (0.3, 0, False), (0, -0.01, False)]
)
def test_warmup_continues_while_count_or_noise_drifts(count_slope, noise_slope, is_expected_done):
    trace = tuple(Statistics(int(count_slope * step), noise_slope * step) for step in range(40))
    adaptation = IBPAdaptation(None, Run(None, trace=trace), 100, 8, remaining_restart_count=0)
    assert adaptation.is_done == is_expected_done
    assert adaptation._replace(remaining_step_count=0).is_done


@pytest.mark.parametrize(
    ("count", "log_noise_variance", "is_expected_better"),
    [(4, 0.01, True), (4, 0.5, False), (5, -0.01, False), (6, -0.5, True)],
)
def test_restart_is_kept_only_if_it_improves_count_or_noise(count, log_noise_variance, is_expected_better):
    adaptation = IBPAdaptation(None, Run("initial", trace=(Statistics(5, 0),)), 100, 8)
    restart = Run("restarted", trace=(Statistics(count, log_noise_variance),))
    assert (adaptation.select_run(restart, observed_count=1000).state == "restarted") == is_expected_better


@ignore_fit_warnings
def test_centering_adds_no_feature():
    """The median of these values is far from 0, so subtracting it would require a fourth feature."""
    rng = np.random.default_rng(1)
    signal = np.tensordot(rng.random((12, 3)) < 0.5, rng.normal(1, 1, (3, 5, 4)), 1)
    values = signal + PLANTED_NOISE_SD * rng.normal(size=signal.shape)
    values[0, 0, 0] = np.nan
    options = SHORT_RUN_OPTIONS | {"warmup": 300, "draws": 20}
    idata = bayestc.complete(values, replace(ALGORITHM.term, mode=0), **options)
    assert np.median(idata["posterior"]["n_features"]) == 3


def test_empty_slice_has_high_posterior_sd():
    _, values = make_planted_tensor()
    values[5] = values[:, :, 3] = np.nan
    values[0, :, 3] = 0
    _, _, signals = run_chain(make_dense_data(values))
    sd = signals.std(0)
    assert np.median(sd[5]) > 5 * np.median(sd[0])


def test_all_zero_values_give_zero_signal():
    _, values = make_planted_tensor()
    _, _, signals = run_chain(make_dense_data(0 * values, noise_modes=(0, 1, 2)))
    assert np.abs(signals.mean(0)).max() < 0.01


def test_saturated_truncation_is_reported_or_increased():
    rng = np.random.default_rng(1)
    data = make_dense_data(np.tensordot(rng.normal(size=(12, 4)), rng.normal(size=(4, 5, 4)), 1))
    saturated_state = run_warmup(ALGORITHM, jax.random.key(0), data, 20)[-1]
    assert "truncation=16" in ALGORITHM.get_warnings(saturated_state, data)[0]

    algorithm = IBPGibbs(replace(ALGORITHM.term, max_truncation=12))
    adaptation = algorithm.resume_adaptation(jax.random.key(1), saturated_state, data, 200)
    states = list(iterate_adaptation(algorithm, adaptation, data))
    for state in algorithm.align_chains([saturated_state, states[-1]], data, scorer=None):
        assert state.gibbs_state.conditioning.features.shape == (12, 12)
        assert np.all(np.diff(state.gibbs_state.log_sticks) <= 0)
    assert max(np.any(state.gibbs_state.conditioning.features, 0).sum() for state in states) > 8


def test_fit_warns_about_saturation_and_disagreement_of_a_later_chain(monkeypatch):
    def saturate_second_chain(self, states, data, scorer):
        first_state, second_state = states
        gibbs_state = second_state.gibbs_state
        conditioning = gibbs_state.conditioning._replace(features=jax.numpy.ones((12, 8)))
        return [
            first_state,
            second_state._replace(gibbs_state=gibbs_state._replace(conditioning=conditioning)),
        ]

    def sample_without_advancing(self, key, state, data, sample_step=IBPGibbs.sample_step):
        _, draw = sample_step(self, key, state, data)
        return state, draw

    monkeypatch.setattr(IBPGibbs, "align_chains", saturate_second_chain)
    monkeypatch.setattr(IBPGibbs, "sample_step", sample_without_advancing)
    _, values = make_planted_tensor()
    options = SHORT_RUN_OPTIONS | {"chains": 2, "draws": 8}
    with pytest.warns(bayestc.CompletionWarning) as records:
        bayestc.complete(values, replace(ALGORITHM.term, mode=0), **options)
    messages = " ".join(str(record.message) for record in records)
    assert "All 8 features are in use" in messages
    assert "n_features has not mixed" in messages


@pytest.mark.slow
@ignore_fit_warnings
def test_huge_sparse_tensor_is_completed():
    rng = np.random.default_rng(0)
    shape = (15000, 15000, 10000)
    training, test = slice(5000), slice(5000, None)
    signal = sample_planted_signal(rng, (100, 10, 10))
    cells = np.unravel_index(rng.permutation(signal.size)[:5500], signal.shape)
    # The planted signal occupies randomly selected slices of the huge tensor.
    slice_indices = [
        rng.choice(size, slice_count, replace=False)
        for size, slice_count in zip(shape, signal.shape, strict=True)
    ]
    coordinates = np.stack([indices[cells[mode]] for mode, indices in enumerate(slice_indices)])
    values = signal[cells][training] + 0.1 * rng.normal(size=5000)
    data = coo_array((values, tuple(coordinates[:, training])), shape)

    model = IBPTucker(mode=0, truncation=8, max_truncation=8)
    idata = bayestc.complete(data, model=model, **SHORT_RUN_OPTIONS)
    errors = idata.bayestc.to_frame(coordinates[:, test].T)["value"] - signal[cells][test]
    assert np.sqrt(np.mean(errors**2)) < 0.2 * signal.std()


@ignore_fit_warnings
def test_large_array_with_few_observations_is_fitted_in_coo_format():
    rng = np.random.default_rng(0)
    signal = sample_planted_signal(rng, (1100, 40, 25))
    observed_mask = rng.random(signal.shape) < 0.025
    values = np.where(observed_mask, signal + 0.1 * rng.normal(size=signal.shape), np.nan)

    model = IBPTucker(mode=0, core_means=False, truncation=8, max_truncation=8)
    idata = bayestc.complete(values, model=model, **SHORT_RUN_OPTIONS)
    assert json.loads(idata.attrs["settings"])["listed"]
    errors = (idata["completion"]["mean"].values - signal)[~observed_mask]
    assert np.sqrt(np.mean(errors**2)) < 0.2 * signal.std()
