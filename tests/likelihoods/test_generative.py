import jax
import numpy as np
import pytest
from numpyro import handlers
from scipy import stats

from bayestc.likelihoods.generative import sample_observed_site
from bayestc.likelihoods.registry import LIKELIHOODS

SIGNAL = np.linspace(-4, 5, 12)
DISPERSION = 0.4


@pytest.mark.parametrize("likelihood", LIKELIHOODS.values(), ids=LIKELIHOODS)
def test_observed_site_has_log_density_of_likelihood(likelihood, x64):
    values = likelihood.sample(np.random.default_rng(0), SIGNAL[::-1], DISPERSION)
    values[3] = np.nan

    def compute_site_log_density(signal, values):
        model = handlers.trace(handlers.substitute(sample_observed_site, {"dispersion": DISPERSION}))
        site = model.get_trace(likelihood.name, signal, DISPERSION, values)["data"]
        return site["fn"].log_prob(site["value"])

    expected = np.nan_to_num(likelihood.compute_log_density(values, SIGNAL, DISPERSION))
    with_traced_data = jax.jit(compute_site_log_density)(SIGNAL, values)
    np.testing.assert_allclose(with_traced_data, expected, rtol=1e-6)
    with_concrete_data = jax.jit(lambda signal: compute_site_log_density(signal, values))(SIGNAL)
    np.testing.assert_allclose(with_concrete_data, np.delete(expected, 3), rtol=1e-6)


def test_weights_divide_the_variance_and_zero_marks_a_missing_cell():
    values = SIGNAL[::-1].copy()
    values[3] = np.nan
    weights = np.linspace(0, 3, 12)
    observed_mask = ~np.isnan(values) & (weights > 0)

    def compute_site_log_density(weights):
        site = handlers.trace(sample_observed_site).get_trace("gaussian", SIGNAL, DISPERSION, values, weights)
        return site["data"]["fn"].log_prob(site["data"]["value"])

    noise_sds = np.sqrt(DISPERSION / weights[observed_mask])
    expected = np.zeros(12)
    expected[observed_mask] = stats.norm(SIGNAL[observed_mask], noise_sds).logpdf(values[observed_mask])
    np.testing.assert_allclose(jax.jit(compute_site_log_density)(weights), expected, rtol=1e-5)
    with_concrete_weights = jax.jit(lambda: compute_site_log_density(weights))()
    np.testing.assert_allclose(with_concrete_weights, expected[observed_mask], rtol=1e-5)
