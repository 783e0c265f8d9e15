from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
import pytest
import xarray as xr
from scipy import stats

from bayestc.data.input_checks import validate_observations
from bayestc.likelihoods.base import ContinuousLikelihood, PseudoObservations
from bayestc.likelihoods.registry import LIKELIHOODS, list_candidate_likelihoods, register_likelihood
from tests.datasets import make_rank_three_tensor
from tests.helpers import complete_quietly, compute_rms, get_short_run_options

REALS = [[0.5, 1.0], [np.nan, -3.0]]
COUNTS = [[0, 1], [np.nan, 9]]
BINARY_VALUES = [[0, 1], [np.nan, 1]]


def list_candidate_names(name, values, allow_link=True, exposure=None):
    observations = validate_observations(np.array(values, float), exposure=exposure)
    return [likelihood.name for likelihood in list_candidate_likelihoods(name, observations, allow_link)]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        pytest.param(REALS, {}, ["gaussian", "student_t"], id="reals"),
        pytest.param(COUNTS, {}, ["gaussian", "student_t", "count"], id="counts"),
        pytest.param([[10, 90], [40, 300]], {}, ["gaussian", "student_t"], id="large_counts"),
        pytest.param([[3, 4], [5, 4]], {}, ["gaussian", "student_t"], id="underdispersed"),
        pytest.param([[1, 1], [1, 1]], {}, ["gaussian"], id="constant"),
        pytest.param([[0, 0, 0], [0, 0.5, 7.5]], {}, ["gaussian"], id="mass_at_zero"),
        pytest.param(BINARY_VALUES, {}, ["binary"], id="binary"),
        pytest.param(BINARY_VALUES, {"allow_link": False}, ["gaussian"], id="link_disallowed"),
        pytest.param(BINARY_VALUES, {"exposure": 2}, ["count"], id="exposure"),
    ],
)
def test_auto_candidates_depend_on_values(values, options, expected):
    assert list_candidate_names("auto", values, **options) == expected


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_named_likelihood_is_only_candidate(name):
    assert list_candidate_names(name, BINARY_VALUES) == [name]


@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("poisson", COUNTS, {}, "Unknown likelihood 'poisson'.*count"),
        ("binary", COUNTS, {}, r"0 or 1.*dim_0=1, dim_1=1\] is 9.*another `likelihood`"),
        ("count", REALS, {}, r"non-negative integers.*dim_0=0, dim_1=0\] is 0.5"),
        ("count", COUNTS, {"allow_link": False}, "its own link.*Remove"),
        ("gaussian", COUNTS, {"exposure": 2}, "`exposure` is for counts.*likelihood='count'"),
    ],
)
def test_incompatible_likelihood_raises_with_remedy(name, values, options, message):
    with pytest.raises(ValueError, match=message):
        list_candidate_names(name, values, **options)


@dataclass(frozen=True)
class Laplace(ContinuousLikelihood):
    """Laplace noise: a normal whose variance is multiplied by an exponential variable with mean 2."""

    name = "laplace"

    def compute_log_density(self, values, signal, dispersion):
        return -np.abs(values - signal) / np.sqrt(dispersion) - np.log(4 * dispersion) / 2

    def sample(self, rng, signal, dispersion):
        return rng.laplace(signal, np.sqrt(dispersion))

    def build_numpyro_distribution(self, signal, noise_variance):
        return dist.Laplace(signal, noise_variance**0.5)

    def compute_noise_quantiles(self, probabilities):
        return stats.laplace.ppf(probabilities)

    def compute_irls_step(self, values, signal, dispersion):
        return PseudoObservations(values, 1 / np.maximum(np.abs(values - signal) / np.sqrt(dispersion), 0.01))

    def sample_pseudo_observations(self, rng, values, signal, dispersion):
        expected_weights = self.compute_irls_step(values, signal, dispersion).weights
        return PseudoObservations(values, rng.wald(expected_weights, 1))


@pytest.fixture
def laplace_registration():
    register_likelihood(Laplace())
    yield
    del LIKELIHOODS["laplace"]


def test_registered_likelihood_is_candidate_only_by_name(laplace_registration):
    assert list_candidate_names("laplace", REALS) == ["laplace"]
    assert list_candidate_names("auto", REALS) == ["gaussian", "student_t"]


def test_registered_likelihood_supports_complete_saving_and_report(laplace_registration, tmp_path):
    signal, _, data = make_rank_three_tensor()
    missing_mask = np.isnan(data)
    noise_scale = 0.1
    measurements = np.random.default_rng(1).laplace(signal, noise_scale)

    idata = complete_quietly(
        np.where(missing_mask, np.nan, measurements), likelihood="laplace", **get_short_run_options("tucker")
    )

    assert idata.bayestc.settings["likelihood"] == "laplace"
    assert compute_rms((idata["completion"]["mean"].values - signal)[missing_mask]) < noise_scale
    assert idata["posterior"]["noise_sd"].mean().item() == pytest.approx(noise_scale, rel=0.15)
    interval = idata.bayestc.interval(0.9)
    covered_mask = (interval["lower"].values <= measurements) & (measurements <= interval["upper"].values)
    # Three standard errors, for a calibration on 210 cells that is evaluated on 900.
    assert covered_mask[missing_mask].mean() == pytest.approx(0.9, abs=0.07)

    idata.to_netcdf(tmp_path / "result.nc")
    reopened = xr.load_datatree(tmp_path / "result.nc")
    xr.testing.assert_allclose(reopened.bayestc.interval(0.9), interval)
    reopened.bayestc.report(tmp_path / "report.html")
    assert "with the laplace likelihood" in (tmp_path / "report.html").read_text()
