import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayestc.likelihoods.gaussian import Gaussian
from bayestc.models.noise import Noise
from bayestc.predictive.pointwise import PointwiseLikelihood, estimate_loo_optimism
from tests.predictive.distributions import make_identity_transformer


def test_gross_outlier_gets_student_t_density():
    noise = Noise(variance=np.full((1, 1), 4.0), multipliers=(np.ones((1, 1, 2)),))
    pointwise = PointwiseLikelihood(noise, make_identity_transformer(), Gaussian(), shape=(2,))
    log_likelihood = pointwise.compute_log_likelihood(
        np.zeros((1, 1, 2)), np.arange(2), values=np.array([1.0, 100.0]), outlier_mask=np.array([False, True])
    )
    expected = [stats.norm.logpdf(1, scale=2), stats.t.logpdf(100, df=4, scale=2)]
    np.testing.assert_allclose(log_likelihood[0, 0], expected, rtol=1e-6)


def test_loo_optimism_matches_truncated_importance_sampling(monkeypatch):
    monkeypatch.setattr("bayestc.runtime.chunking.CHUNK_SIZE", 500)
    log_likelihood = -np.random.default_rng(0).exponential(np.geomspace(0.1, 300, 50), (40, 50))
    log_weights = np.minimum(-log_likelihood - logsumexp(-log_likelihood, 0), -np.log(40) / 2)
    expected = np.mean(logsumexp(log_weights + log_likelihood, 0) - logsumexp(log_weights, 0))
    np.testing.assert_allclose(
        estimate_loo_optimism(log_likelihood.reshape(2, 20, 50), np.zeros(50)), expected
    )
