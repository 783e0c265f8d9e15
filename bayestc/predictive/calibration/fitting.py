"""Fit the calibration that matches a likelihood."""

from collections.abc import Sequence

from bayestc.predictive.calibration.continuous import ContinuousCalibration, fit_continuous_calibration
from bayestc.predictive.calibration.data import CalibrationData, Fold
from bayestc.predictive.calibration.discrete import DiscreteCalibration, fit_discrete_calibration

type Calibration = ContinuousCalibration | DiscreteCalibration


def fit_calibration(datasets: Sequence[CalibrationData]) -> tuple[Calibration, list[Fold]]:
    """Fit a calibration to the validation cells of one or more splits.

    Also returns the cells of the first split as cross-fitted folds, whose scores are out of sample.
    """
    if datasets[0].distribution.likelihood.is_discrete:
        return fit_discrete_calibration(datasets)
    return fit_continuous_calibration(datasets)
