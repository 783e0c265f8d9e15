import arviz as az
import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, Predictive
from scipy import stats

from bayestc.models.tucker import Tucker
from tests.datasets import make_tucker_tensor
from tests.helpers import compute_rms

TERM = Tucker(ranks=2)
SIGNAL, VALUES = make_tucker_tensor((16, 14), (2, 2))


@pytest.fixture(scope="module")
def prior_shapes():
    prior = Predictive(TERM.numpyro_model, num_samples=3)
    return jax.eval_shape(lambda key: prior(key, shape=(5, 4)), jax.random.key(0))


def test_prior_predictive_has_requested_shape(prior_shapes):
    assert prior_shapes["data"].shape == prior_shapes["signal"].shape == (3, 5, 4)


@pytest.fixture(scope="module")
def mcmc():
    mcmc = MCMC(TERM.kernel(), num_warmup=100, num_samples=100, progress_bar=False)
    mcmc.run(jax.random.key(0), VALUES)
    return mcmc


def test_kernel_samples_all_sites_and_recovers_signal(mcmc, prior_shapes):
    samples = mcmc.get_samples()
    assert samples.keys() == prior_shapes.keys() - {"data"}
    assert compute_rms(np.mean(np.asarray(samples["signal"]), axis=0) - SIGNAL) < 0.1


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_has_one_observation_per_observed_cell(mcmc):
    observed_mask = ~np.isnan(VALUES)
    samples = jax.device_get(mcmc.get_samples())
    noise_sds = np.sqrt(samples["noise_variance"])[:, None]
    expected = stats.norm(samples["signal"][:, observed_mask], noise_sds).logpdf(VALUES[observed_mask])
    idata = az.from_numpyro(mcmc, log_likelihood=True)
    np.testing.assert_allclose(idata["log_likelihood"]["data"][0], expected, atol=1e-3)
    assert az.loo(idata).n_data_points == observed_mask.sum()


def test_numpyro_model_requires_fixed_ranks():
    with pytest.raises(ValueError, match="Set its ranks"):
        Tucker().numpyro_model(shape=(5, 4))


def test_numpyro_model_requires_data_or_shape():
    with pytest.raises(ValueError, match="Pass `data`"):
        TERM.numpyro_model()
