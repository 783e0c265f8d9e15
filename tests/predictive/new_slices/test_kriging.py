import numpy as np
import pytest

from bayestc.predictive.new_slices.kriging import krige_slices

POSITIONS = np.array([0, 1, 2, 3, 4, 5, 8.0])[:, None]  # six training slices and a new one
TRAINING_VALUES = 2 * POSITIONS[:6] + 1


def test_krige_slices_extrapolates_linear_trend():
    assert krige_slices(TRAINING_VALUES, 0, POSITIONS).mean.item() == pytest.approx(17, abs=0.05)


def test_krige_slices_without_covariates_predicts_sample_mean_and_predictive_sd():
    prediction = krige_slices(TRAINING_VALUES, 0, POSITIONS[:, :0])
    assert prediction.mean.item() == pytest.approx(6)
    assert prediction.sd.item() == pytest.approx(np.sqrt(14 * (1 + 1 / 6)), rel=0.01)
