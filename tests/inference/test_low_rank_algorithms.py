"""Behavior that the algorithms of Tucker and PseudoBayes share, on ordinary and on degenerate tensors."""

import json

import numpy as np
import pytest

from bayestc.inference.registry import create_algorithm
from bayestc.models.pseudo_bayes import PseudoBayes
from bayestc.models.tucker import Tucker
from tests.datasets import MISSING_INDEX, make_product_tensor, make_tucker_tensor
from tests.helpers import compute_rms
from tests.inference.runner import run_algorithm

PRODUCT_SIGNAL = make_product_tensor(noise_sd=0, missing_value=None)


@pytest.fixture(params=[Tucker(), PseudoBayes()], ids=lambda term: term.name)
def algorithm(request):
    return create_algorithm(request.param)


def test_fit_recovers_ranks_noise_and_signal(algorithm):
    signal, values = make_tucker_tensor()
    run = run_algorithm(algorithm, values)
    assert run.build_posterior().dataset["rank"].values.tolist() == [3, 3, 3]
    assert compute_rms(run.mean - signal) < 0.035
    assert compute_rms(run.noise_sd) == pytest.approx(0.1, rel=0.06)
    coverage = np.mean(np.abs(run.mean - signal) < 1.645 * run.sd)
    assert 0.82 < coverage < 0.97
    assert not any(draw.stats["solver_failed"] for draw in run.draws)
    assert not algorithm.get_warnings(run.state, run.data)


def test_fit_recovers_noise_free_tensor(algorithm):
    signal, values = make_tucker_tensor(noise_sd=0, missing_fraction=0.6)
    run = run_algorithm(algorithm, values + 5, draw_count=5)
    assert compute_rms(run.mean - 5 - signal) < 1e-3


def test_posterior_reconstructs_draws(algorithm):
    _, values = make_tucker_tensor()
    run = run_algorithm(algorithm, values, draw_count=3)
    sample_signal = run.build_posterior().build_signal_sampler(run.data, run.data.index)
    np.testing.assert_allclose(sample_signal(0, 2), run.draws[2].signal, atol=1e-4)


def test_noise_mode_estimates_noise_per_slice(algorithm):
    noise_sds = np.where(np.arange(10) < 5, 0.05, 0.3)
    signal, values = make_tucker_tensor(noise_sd=noise_sds)
    run = run_algorithm(algorithm, values, noise_modes=[2])
    homoscedastic_run = run_algorithm(algorithm, values)
    np.testing.assert_allclose(run.noise_sd[0, 0], noise_sds, rtol=0.3)
    assert compute_rms(run.mean - signal) < 0.8 * compute_rms(homoscedastic_run.mean - signal)


def test_fit_imputes_single_missing_cell(algorithm):
    run = run_algorithm(algorithm, make_product_tensor())
    assert run.mean[MISSING_INDEX] == pytest.approx(24, abs=0.5)
    assert run.sd[MISSING_INDEX] < 0.5


def test_fit_denoises_fully_observed_tensor(algorithm):
    run = run_algorithm(algorithm, make_product_tensor(missing_value=None))
    assert compute_rms(run.mean - PRODUCT_SIGNAL) < 0.3


def test_empty_slice_has_average_mean_and_large_sd(algorithm):
    values = make_product_tensor(missing_value=None)
    values[:, 2] = np.nan
    run = run_algorithm(algorithm, values, draw_count=200)
    np.testing.assert_allclose(run.mean[:, 2].mean(), np.nanmean(values), rtol=0.3)
    assert np.all(run.sd[:, 2] > 0.5 * np.delete(PRODUCT_SIGNAL, 2, axis=1).std(axis=1))


def test_three_observed_cells_give_large_sd(algorithm):
    flat_indices = [7, 58, 101]
    values = np.full(PRODUCT_SIGNAL.shape, np.nan)
    values.flat[flat_indices] = PRODUCT_SIGNAL.flat[flat_indices]
    assert np.median(run_algorithm(algorithm, values).sd) > 0.4 * np.nanstd(values)


def test_zero_tensor_gives_zero_mean_and_small_sd(algorithm):
    values = np.zeros(PRODUCT_SIGNAL.shape)
    values[MISSING_INDEX] = np.nan
    run = run_algorithm(algorithm, values)
    assert np.abs(run.mean).max() < 1e-3
    assert run.sd.max() < 1e-2


@pytest.mark.parametrize(
    ("shape", "ranks"), [((16, 14), (2, 2)), ((8, 1, 6, 5, 4), (2, 1, 2, 2, 1))], ids=["matrix", "five modes"]
)
@pytest.mark.slow
def test_fit_recovers_tensors_of_other_orders(algorithm, shape, ranks):
    signal, values = make_tucker_tensor(shape, ranks)
    assert compute_rms(run_algorithm(algorithm, values, draw_count=20).mean - signal) < 0.15


@pytest.mark.parametrize("warmup_count", [1, 10])
def test_sampling_succeeds_after_short_warmup(algorithm, warmup_count):
    values = make_product_tensor(missing_value=None)
    run = run_algorithm(algorithm, values, draw_count=2, warmup_count=warmup_count)
    assert run.build_posterior().dataset.sizes["draw"] == 2


def test_config_round_trips_through_json(algorithm):
    term = algorithm.term
    assert type(term).from_config(json.loads(json.dumps(term.get_config()))) == term
