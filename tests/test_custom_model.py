"""A model that is defined outside the package works with every part of it."""

import inspect
from dataclasses import dataclass
from pathlib import Path

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import bayestc
from bayestc.data.sparse import SparseTensor, make_shape_placeholder
from bayestc.models.base import TERM_CLASSES
from tests.helpers import complete_quietly, compute_rms


@dataclass(frozen=True)
class MainEffects(bayestc.GibbsTerm):
    """signal[i, j, ...] = effect_0[i] + effect_1[j] + ..., with effects ~ Normal(0, prior_sd^2)."""

    prior_sd: float = 1.0
    name = "main_effects"

    def init_state(self, key, data):
        return {f"effect_{mode}": jnp.zeros(size) for mode, size in enumerate(data.shape)}

    def compute_signal(self, state, ops):
        ones = {name: jnp.ones_like(effect) for name, effect in state.items()}
        return sum(ops.compute_outer_product([*(ones | {name: state[name]}).values()]) for name in state)

    def sample_conditional(self, key, state, values, precision, ops):
        for mode, name in enumerate(state):
            residuals = values - self.compute_signal(state | {name: 0 * state[name]}, ops)
            variance = 1 / (ops.sum_slices(precision, mode) + self.prior_sd**-2)
            mean = variance * ops.sum_slices(precision * residuals, mode)
            normals = jax.random.normal(jax.random.fold_in(key, mode), mean.shape)
            state = state | {name: mean + jnp.sqrt(variance) * normals}
        return state, {}


SHAPE = (30, 20)
NOISE_SD = 0.2
SHORT_RUN = {"warmup": 50, "draws": 100}


def make_additive_matrix():
    """Return the signal, its measurements, and those with 30% missing."""
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((SHAPE[0], 1)) + rng.standard_normal(SHAPE[1])
    measurements = rng.normal(signal, NOISE_SD)
    return signal, measurements, np.where(rng.random(SHAPE) < 0.3, np.nan, measurements)


@pytest.fixture(scope="module")
def result():
    return complete_quietly(make_additive_matrix()[2], MainEffects(prior_sd=2.0), **SHORT_RUN)


def test_custom_model_recovers_signal_and_noise_with_calibrated_intervals(result):
    signal, measurements, data = make_additive_matrix()
    interval = result.bayestc.interval(0.9)
    is_covered = (interval.lower <= measurements) & (measurements <= interval.upper)
    assert compute_rms(result["completion"]["mean"].values - signal) < NOISE_SD / 2
    assert result["posterior"]["noise_sd"].mean() == pytest.approx(NOISE_SD, rel=0.15)
    assert 0.8 < is_covered.values[np.isnan(data)].mean() < 0.97
    assert az.summary(result)["r_hat"].astype(float).max() < 1.1


def test_saved_custom_model_reconstructs_its_draws(result, tmp_path):
    result.bayestc.save(tmp_path / "fit.nc")
    reopened = xr.load_datatree(tmp_path / "fit.nc").bayestc
    assert reopened.settings["model_settings"] == {"prior_sd": 2.0}
    xr.testing.assert_identical(reopened.imputations(3), result.bayestc.imputations(3))
    draws = reopened.cells([[3, 4]])["posterior"]["signal"]
    signal_mean = result.bayestc.interval(kind="signal").to_dataarray().mean("variable")
    assert draws.mean() == pytest.approx(signal_mean[3, 4].item(), abs=1e-4)


def test_report_names_custom_model(result, tmp_path):
    result.bayestc.report(tmp_path / "report.html")
    assert "main_effects model" in (tmp_path / "report.html").read_text()
    assert "prior_sd=2.0" in result.bayestc.candidates()["options"].tolist()


def test_saved_custom_model_without_its_class_gives_intervals_but_no_draws(result, monkeypatch):
    monkeypatch.delitem(TERM_CLASSES, "main_effects")
    reopened = result.copy().bayestc
    xr.testing.assert_identical(reopened.interval(), result.bayestc.interval())
    with pytest.raises(ValueError, match=r"'main_effects'.*Import or define its class"):
        reopened.imputations(2)


def test_custom_model_supports_count_likelihood():
    rates = np.exp(2 + make_additive_matrix()[0] / 2)
    counts = np.random.default_rng(1).poisson(rates)
    result = complete_quietly(
        counts, MainEffects(prior_sd=2.0), likelihood="count", validation=0, **SHORT_RUN
    )
    assert compute_rms(np.log(result["completion"]["mean"].values / rates)) < 0.15


def test_custom_model_supports_sparse_data():
    signal, _, data = make_additive_matrix()
    flat_indices = np.flatnonzero(~np.isnan(data))
    tensor = SparseTensor(xr.DataArray(make_shape_placeholder(SHAPE)), flat_indices, data.flat[flat_indices])
    result = complete_quietly(tensor, MainEffects(prior_sd=2.0), validation=0, **SHORT_RUN)
    frame = result.bayestc.to_frame(np.argwhere(np.isnan(data)))
    assert compute_rms(frame["mean"] - signal[np.isnan(data)]) < NOISE_SD / 2


def test_custom_model_resumes_from_checkpoint(result, tmp_path):
    options = {"model": MainEffects(prior_sd=2.0), "checkpoint": tmp_path / "run.npz", **SHORT_RUN}
    complete_quietly(make_additive_matrix()[2], **options)
    xr.testing.assert_identical(complete_quietly(make_additive_matrix()[2], **options), result)


def test_custom_model_cannot_take_name_of_builtin_model():
    assert bayestc.Tucker.name == "tucker"

    class Impostor(MainEffects):
        name = "tucker"

    with pytest.raises(ValueError, match=r"`name`.*unique"):
        bayestc.complete(make_additive_matrix()[2], Impostor())


def test_architecture_page_shows_this_model():
    assert inspect.getsource(MainEffects) in (Path(__file__).parents[1] / "ARCHITECTURE.md").read_text()
