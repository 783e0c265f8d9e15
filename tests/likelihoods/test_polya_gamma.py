"""The Polya-Gamma sampler against the series sum_k weight_k * Gamma(concentration)."""

import numpy as np
import pytest
from scipy import stats

from bayestc.likelihoods.polya_gamma import compute_polya_gamma_moments, sample_polya_gamma


def compute_series_weights(tilt, term_count):
    return 1 / (2 * np.pi**2 * (np.arange(term_count) + 0.5) ** 2 + tilt**2 / 2)


class RecordingGenerator:
    """Records the concentrations of three gamma variables, and returns unit vectors to get their scales."""

    def __init__(self):
        self.concentrations = []

    def standard_gamma(self, concentration, size=None):
        self.concentrations.append(concentration[0])
        return np.eye(3)[len(self.concentrations) - 1]


@pytest.mark.parametrize("tilt", [0, 1e-3, -0.5, 3, 40])
def test_moments_match_series(tilt):
    weights = compute_series_weights(tilt, 500_000)
    expected = [2.5 * weights.sum(), 2.5 * weights @ weights]
    np.testing.assert_allclose(compute_polya_gamma_moments(2.5, tilt), expected, rtol=1e-4)


@pytest.mark.parametrize(("concentration", "tilt"), [(0.3, 1), (1, 0), (1, 6), (30, 2)])
def test_samples_follow_long_series(concentration, tilt):
    rng = np.random.default_rng(0)
    weights = compute_series_weights(tilt, 100_000)
    series = (
        rng.standard_gamma(concentration, (20_000, 60)) @ weights[:60] + concentration * weights[60:].sum()
    )
    samples = sample_polya_gamma(rng, np.full(20_000, concentration), tilt)
    assert stats.ks_2samp(samples, series).pvalue > 1e-3


@pytest.mark.parametrize(
    ("concentration", "tilt", "tolerance"),
    [(1, 0, 5e-4), (1, 5, 2e-3), (1, 10, 5e-3), (30, 5, 1e-4), (0.3, 5, 0.02)],
)
def test_cdf_error_is_within_tolerance(concentration, tilt, tolerance):
    """Sampling cannot detect so small an error, so the sampler's gamma variables are convolved exactly."""
    recorder = RecordingGenerator()
    scales = sample_polya_gamma(recorder, np.full(3, concentration), tilt)
    weights = compute_series_weights(tilt, 100_000)
    mean = concentration * weights.sum()
    sd = np.sqrt(concentration * weights @ weights)

    frequency_step = np.pi / (mean + 12 * sd)
    frequencies = frequency_step * (np.arange(4000) + 0.5)
    sampler_characteristic = np.exp(-np.log(1 - 1j * np.outer(frequencies, scales)) @ recorder.concentrations)
    leading_terms = -np.log(1 - 1j * np.outer(frequencies, weights[:200])).sum(1)
    exact_characteristic = np.exp(concentration * (leading_terms + 1j * frequencies * weights[200:].sum()))

    # Gil-Pelaez inversion of the difference between the characteristic functions.
    transform = np.fft.fft((sampler_characteristic - exact_characteristic) / frequencies, 8000)
    transform *= np.exp(-1j * np.pi * np.arange(8000) / 8000)
    max_cdf_error = np.abs(transform.imag).max() * frequency_step / np.pi
    print(f"PG({concentration}, {tilt}): {max_cdf_error:.1e}")
    assert max_cdf_error < tolerance
