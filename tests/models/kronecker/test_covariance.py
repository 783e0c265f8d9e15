import numpy as np
from scipy import fft

from bayestc.models.kronecker.covariance import init_covariance


def test_cosine_spectra_match_dense_kernels_away_from_boundaries():
    positions = 0.5 * np.arange(900)
    covariance = init_covariance(np.ones(900), positions, periods=[12.0], features=None)
    stationary_kernels = covariance.dictionary.stationary_kernels.values()
    autocovariances = [positions == 0, np.ones(900), *(kernel(positions) for kernel in stationary_kernels)]
    lags = np.abs(np.arange(900) - np.arange(900)[:, None])
    for spectrum, autocovariance in zip(covariance.kernel_spectra, autocovariances, strict=True):
        errors = fft.idctn(np.diag(spectrum), norm="ortho") - autocovariance[lags]
        is_short_range = autocovariance[100:].max() < 0.01
        assert np.abs(errors[400:500, 400:500]).max() < (0.015 if is_short_range else 0.12)


def test_update_full_covariance_tolerates_rounding_error_of_large_moments():
    size = 50
    core = np.random.default_rng(0).normal(0, 1e5, (size, 2)).astype(np.float32)
    moments = (core @ core.T).astype(float)
    assert np.linalg.eigvalsh(moments)[0] < -size  # more negative than the prior compensates
    covariance = init_covariance(np.ones(size), positions=None, periods=[], features=None)
    updated = covariance.update_full_covariance(moments, moments, np.ones(size), shrinkage=1.0)
    np.testing.assert_allclose(updated.full_covariance, covariance.mixture_matrix, rtol=0.01, atol=0.01)
