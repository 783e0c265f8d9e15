import numpy as np
import pytest
from scipy.special import expit

from bayestc.likelihoods.marginal import CalibrationParameters
from bayestc.predictive.calibration.discrete import DiscreteCalibration
from tests.predictive.distributions import make_binary_distribution, make_count_distribution


def test_fit_recovers_count_dispersion_and_logit_scale():
    rng = np.random.default_rng(0)
    signal = rng.normal(1, 1, 4000)

    counts = rng.negative_binomial(2, expit(np.log(2) - signal)).astype(float)
    uncalibrated = make_count_distribution(signal, signal_sd=0.01, dispersion=0.125)
    calibrated = DiscreteCalibration.fit([(uncalibrated, counts)]).apply(uncalibrated)
    assert calibrated.noise_sd[0] ** 2 == pytest.approx(0.5, rel=0.1)

    binary_values = (rng.random(4000) < expit(0.7 * signal)).astype(float)
    calibration = DiscreteCalibration.fit([(make_binary_distribution(signal, signal_sd=0.01), binary_values)])
    assert np.exp(CalibrationParameters(*calibration.parameters).log_link_scale) == pytest.approx(
        0.7, rel=0.1
    )
