import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayestc.likelihoods.count import LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD, Count


def test_sample_dispersion_follows_grid_posterior():
    rng = np.random.default_rng(0)
    likelihood = Count()
    signal = np.linspace(-4, 5, 12)
    true_dispersion = 0.4
    values = likelihood.sample(rng, signal, true_dispersion)

    log_grid = np.linspace(-10, 5, 1500)
    log_posterior = likelihood.compute_log_density(values, signal, np.exp(log_grid)[:, None]).sum(1)
    log_posterior += stats.norm(LOG_DISPERSION_PRIOR_MEAN, LOG_DISPERSION_PRIOR_SD).logpdf(log_grid)
    cdf = np.exp(log_posterior - logsumexp(log_posterior)).cumsum()

    chain = [true_dispersion]
    for _ in range(10_000):
        chain.append(likelihood.sample_dispersion(rng, chain[-1], values, signal))
    assert stats.kstest(np.log(chain[::20]), lambda points: np.interp(points, log_grid, cdf)).pvalue > 1e-3


def test_pseudo_observations_of_zeros_stay_within_float32_under_large_dispersion():
    zeros = np.zeros(1000)
    working_response, weights = Count().sample_pseudo_observations(
        np.random.default_rng(0), zeros, zeros, np.float64(500)
    )
    assert np.abs(working_response).max() < 1e6
    np.testing.assert_allclose((working_response + np.log(500)) * weights, -1 / 1000)
