import jax
import numpy as np
from numpyro.infer import Predictive, log_likelihood
from scipy import stats

from bayestc.models.ibp import IBPTucker
from tests.datasets import make_product_tensor


def test_log_likelihood_has_one_entry_per_observed_cell():
    model = IBPTucker(mode=0, truncation=2, noise_prior=(3, 3)).numpyro_model
    values = make_product_tensor() / 100
    weights = np.linspace(0, 2, values.size).reshape(values.shape)
    observed_mask = ~np.isnan(values) & (weights > 0)

    @jax.jit
    def sample_and_score(key):
        samples = Predictive(model, num_samples=2)(key, shape=values.shape)
        del samples["obs"]
        return samples, log_likelihood(model, samples, values, weights=weights)["obs"]

    samples, actual = jax.device_get(sample_and_score(jax.random.key(0)))
    noise_sds = np.sqrt(samples["noise_variance"][:, None] / weights[observed_mask])
    expected = stats.norm(samples["signal"][:, observed_mask], noise_sds).logpdf(values[observed_mask])
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
