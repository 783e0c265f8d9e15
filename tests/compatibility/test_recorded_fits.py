"""Fixed-seed fits must match those of release 0.3.0 within Monte Carlo error.

`recorded_fits.json` holds each case's moments at some missing cells, with `seed=0`. It also holds the
tolerance of each distance from those moments: `TOLERANCE_FACTOR` times its maximum over `COMPARISON_SEEDS`.
A change in the order of random draws therefore passes.

After adding a case, or deleting the record of one whose model was changed on purpose, run
`python -m tests.compatibility.test_recorded_fits`. It records the cases that are absent.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from tests.compatibility.snapshots import encode_number, format_snapshots
from tests.datasets import add_labels, make_rank_three_tensor
from tests.helpers import (
    MODEL_NAMES,
    complete_quietly,
    compute_rms,
    get_rank_three_result,
    get_short_run_options,
)

RECORD_PATH = Path(__file__).parent / "recorded_fits.json"
CASES = [
    *(f"{model_name}-gaussian" for model_name in MODEL_NAMES),
    *(
        f"{model_name}-{likelihood}"
        for model_name in ("tucker", "kronecker")
        for likelihood in ("student_t", "count", "binary")
    ),
]
CELL_STRIDE = 12  # selects about 75 of the missing cells
COMPARISON_SEEDS = range(1, 11)
TOLERANCE_FACTOR = 1.5
# Rounding differs between CPUs even where the seed has no effect, as in the pseudo-Bayesian mean.
MIN_TOLERANCES = {"mean": 0.1, "sd": 0.05, "predictive_sd": 0.05}


def simulate_data(likelihood):
    """Return the rank-three tensor, measured under `likelihood`."""
    signal, measurements, data = make_rank_three_tensor()
    rng = np.random.default_rng(1)
    match likelihood:
        case "student_t":
            measurements = signal + 0.1 * rng.standard_t(3, signal.shape)
        case "count":
            measurements = rng.poisson(np.exp(2 + 0.3 * signal))
        case "binary":
            measurements = rng.random(signal.shape) < expit(3 * signal)
    return add_labels(np.where(np.isnan(data), np.nan, measurements))


def compute_moments(case, seed=0):
    """Fit a case and return its moments at every `CELL_STRIDE`-th missing cell."""
    model_name, likelihood = case.split("-")
    options = get_short_run_options(model_name)
    if likelihood != "gaussian":
        options |= {"likelihood": likelihood, "validation": 0}
    if likelihood == "gaussian" and seed == 0:
        result = get_rank_three_result(model_name)
    else:
        result = complete_quietly(simulate_data(likelihood), seed=seed, **options)
    completion = result["completion"]
    missing_mask = ~completion["observed"].values
    names = ("mean", "sd", "predictive_sd")
    return {name: completion[name].values[missing_mask][::CELL_STRIDE] for name in names}


def compute_distances(moments, recorded_moments):
    """Return root mean square differences: of the means in posterior sds, and of the sds on a log scale."""
    z_scores = np.subtract(moments["mean"], recorded_moments["mean"]) / recorded_moments["sd"]
    distances = {"mean": compute_rms(z_scores)}
    for name in ("sd", "predictive_sd"):
        distances[name] = compute_rms(np.log(np.divide(moments[name], recorded_moments[name])))
    return distances


def find_violations(moments, record):
    """Return the distances that are not within their tolerances."""
    distances = compute_distances(moments, record["moments"])
    return {name: value for name, value in distances.items() if not value <= record["tolerances"][name]}


def load_records():
    return json.loads(RECORD_PATH.read_text())


def record_case(case):
    moments = compute_moments(case)
    seed_distances = [compute_distances(compute_moments(case, seed), moments) for seed in COMPARISON_SEEDS]
    tolerances = {}
    for name, min_tolerance in MIN_TOLERANCES.items():
        max_distance = max(distances[name] for distances in seed_distances)
        tolerances[name] = encode_number(max(TOLERANCE_FACTOR * max_distance, min_tolerance))
    encoded_moments = {name: [encode_number(value) for value in values] for name, values in moments.items()}
    return {"tolerances": tolerances, "moments": encoded_moments}


@pytest.mark.parametrize("case", CASES)
def test_fit_matches_recorded_moments(case):
    record = load_records()[case]
    assert not find_violations(compute_moments(case), record), f"Tolerances: {record['tolerances']}"


@pytest.mark.parametrize("case", CASES)
def test_recorded_tolerances_reject_wrong_moments(case):
    record = load_records()[case]
    mean, sd, predictive_sd = (np.array(record["moments"][name]) for name in ("mean", "sd", "predictive_sd"))
    wrong_moments = {"mean": mean + 2 * sd, "sd": 2.5 * sd, "predictive_sd": 2 * predictive_sd}
    assert find_violations(wrong_moments, record).keys() == wrong_moments.keys()


if __name__ == "__main__":
    records = load_records()
    records |= {case: record_case(case) for case in CASES if case not in records}
    RECORD_PATH.write_text(format_snapshots(records))
