"""Data, cached fits and scores for the tests of new slices."""

from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr

import bayestc
from tests.helpers import complete_quietly, compute_rms

TRAINING_COUNT = 30  # of the 50 patients
NO_SEARCH_OPTIONS = {"transform": "none", "scale": "overall", "likelihood": "gaussian"}
MODEL_OPTIONS = {
    "kronecker": {"model": "kronecker"},
    "tucker": {"model": bayestc.Tucker(ranks=3), "warmup": 150, "draws": 40},
}


def make_patient_signal(rng=None):
    """Return a labeled rank-2 tensor of unit variance."""
    rng = rng or np.random.default_rng(0)
    coords = {
        "patient": [f"p{number}" for number in range(50)],
        "gene": list("abcdefghij"),
        "organ": list("stuvwxyz"),
    }
    factors = [rng.standard_normal((len(labels), 2)) for labels in coords.values()]
    signal = xr.DataArray(np.einsum("ir,jr,kr->ijk", *factors), coords, list(coords))
    return signal / signal.std()


def make_patient_measurements():
    """Return `make_patient_signal` plus noise with a standard deviation of 0.1."""
    rng = np.random.default_rng(0)
    signal = make_patient_signal(rng)
    return (signal + 0.1 * rng.standard_normal(signal.shape)).rename("level")


def make_new_patients():
    """Return the measurements of the patients that `get_patient_fit` leaves out."""
    return make_patient_measurements()[TRAINING_COUNT:]


def mask_cells(values, missing_fraction=0.5):
    return xr.where(np.random.default_rng(1).random(values.shape) < missing_fraction, np.nan, values)


@cache
def get_patient_fit(model_name):
    training_data = mask_cells(make_patient_measurements()[:TRAINING_COUNT], missing_fraction=0.2)
    return complete_quietly(training_data, **MODEL_OPTIONS[model_name], **NO_SEARCH_OPTIONS)


class Scores(NamedTuple):
    rmse: float
    coverage: float  # of the 90% intervals


def score_missing_cells(result, expected):
    missing_mask = ~result["completion"]["observed"].values
    expected = np.asarray(expected)
    interval = result.bayestc.interval(0.9)
    is_covered = (interval.lower.values <= expected) & (expected <= interval.upper.values)
    errors = result["completion"]["mean"].values - expected
    return Scores(compute_rms(errors[missing_mask]), is_covered[missing_mask].mean())


def save_and_reopen(result, directory):
    path = directory / "result.nc"
    result.bayestc.save(path)
    with xr.open_datatree(path) as reopened_result:
        return reopened_result.load()
