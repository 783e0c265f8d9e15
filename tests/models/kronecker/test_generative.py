import numpy as np
from numpyro.infer import log_likelihood
from scipy import stats

from bayestc.models.kronecker import Kronecker


def test_log_likelihood_has_one_entry_per_observed_cell():
    values = np.array([[0.5, np.nan], [1.0, -1.0], [np.nan, 2.0]])
    samples = {"core": np.ones((1, 3, 2))}
    covariances = [np.diag([1.0, 4.0, 9.0]), np.diag([1.0, 4.0])]
    actual = log_likelihood(Kronecker().numpyro_model, samples, covariances, values)["data"]
    np.testing.assert_allclose(actual, [stats.norm([1, 2, 4, 6]).logpdf([0.5, 1, -1, 2])], rtol=1e-5)
