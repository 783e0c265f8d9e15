import numpy as np
import pytest
import xarray as xr

from tests.helpers import complete_quietly
from tests.predictive.new_slices.helpers import (
    MODEL_OPTIONS,
    TRAINING_COUNT,
    make_patient_signal,
    mask_cells,
    score_missing_cells,
)


def simulate_observations(likelihood_name, signal):
    """Return the mean of every cell, and an observation of it."""
    rng = np.random.default_rng(2)
    match likelihood_name:
        case "student_t":
            noisy_signal = signal + 0.1 * rng.standard_normal(signal.shape)
            return signal, noisy_signal + 5 * (rng.random(signal.shape) < 0.04)
        case "count":
            rate = np.exp(2 + 0.5 * signal)
            return rate, rng.poisson(rate)
        case "binary":
            probability = 1 / (1 + np.exp(-3 * signal))
            return probability, rng.random(signal.shape) < probability


@pytest.mark.parametrize(
    ("likelihood_name", "max_relative_error"), [("student_t", 0.08), ("count", 0.5), ("binary", 0.55)]
)
def test_prediction_uses_likelihood_of_fit(likelihood_name, max_relative_error):
    signal = make_patient_signal()
    mean, values = simulate_observations(likelihood_name, signal.values)
    data = signal.copy(data=values.astype(float))
    new_data = data[TRAINING_COUNT:]
    idata = complete_quietly(data[:TRAINING_COUNT], likelihood=likelihood_name, **MODEL_OPTIONS["tucker"])

    result = idata.bayestc.predict(mask_cells(new_data))
    assert score_missing_cells(result, mean[TRAINING_COUNT:]).rmse < max_relative_error * mean.std()
    assert score_missing_cells(result, new_data).coverage > 0.85
    if likelihood_name != "student_t":
        assert (result.bayestc.imputations(3) % 1 == 0).all()
        with pytest.raises(ValueError, match=r"patient=p30, gene=a, organ=s\] is 0.5"):
            idata.bayestc.predict(xr.full_like(new_data, 0.5))
