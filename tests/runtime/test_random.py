import jax
import numpy as np
from scipy import stats

from bayestc.runtime.random import sample_standard_gamma


def test_standard_gamma_passes_ks_test_from_small_to_large_concentrations():
    concentrations = np.array([0.2, 0.9, 1.0, 3.5, 400.0, 5e6], np.float32)
    draws = jax.jit(sample_standard_gamma)(jax.random.key(0), np.tile(concentrations, (20_000, 1)))
    for concentration, column in zip(concentrations, np.asarray(draws, float).T, strict=True):
        assert stats.kstest(column, stats.gamma(float(concentration)).cdf).pvalue > 1e-3, concentration
