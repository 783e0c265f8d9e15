import numpy as np

from bayestc.results.psis import compute_pointwise_loo


def test_pointwise_loo_handles_constant_and_extreme_log_likelihoods():
    constant = np.full(100, -2.0)
    extreme = np.append(np.linspace(-1, 0, 99), -5000)
    loo = compute_pointwise_loo(np.stack([constant, extreme]), tail_length=20)
    np.testing.assert_allclose(loo.elpd, [-2, -5000 + np.log(100)])
    np.testing.assert_allclose(loo.lppd, [-2, np.log(np.exp(extreme).mean())])
    assert not (loo.pareto_k < 0.7).any()
