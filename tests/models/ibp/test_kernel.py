import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

from bayestc.models.ibp import IBPTucker
from tests.models.ibp.helpers import PLANTED_NOISE_SD, make_planted_tensor


def test_kernel_without_core_means_recovers_planted_signal():
    signal, values = make_planted_tensor()
    kernel = IBPTucker(truncation=8, core_means=False).kernel()
    mcmc = MCMC(
        kernel, num_warmup=150, num_samples=50, num_chains=2, chain_method="vectorized", progress_bar=False
    )
    mcmc.run(jax.random.key(0), values)
    sites = jax.device_get(mcmc.get_samples())
    mean = np.mean(sites["features"] @ sites["core"].mT, 0).reshape(signal.shape)
    assert np.median(np.abs(mean - signal)[np.isnan(values)]) < 0.05
    assert np.sqrt(sites["noise_variance"]).mean() == pytest.approx(PLANTED_NOISE_SD, rel=0.25)
    assert np.median(sites["n_features"]) == 3
