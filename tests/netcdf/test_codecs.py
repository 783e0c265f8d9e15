"""Decoding a saved group and encoding it again must reproduce its variables."""

import json

import numpy as np
import pytest
import xarray as xr

from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD
from bayestc.model_selection.candidates import CandidateResult
from bayestc.netcdf import codecs
from bayestc.netcdf.migrations import migrate_tree
from tests.results.saved_results import SAVED_NAMES, load_saved_result


def load_group(result_name, group_name):
    return migrate_tree(load_saved_result(result_name))[group_name].to_dataset()


def assert_variables_match(variables, group, expected_count):
    assert len(variables) == expected_count
    for key, variable in xr.Dataset(variables).variables.items():
        xr.testing.assert_equal(variable, group[key].variable)


@pytest.mark.parametrize("name", SAVED_NAMES)
def test_settings_round_trip(name):
    text = load_saved_result(name).attrs["settings"]
    assert codecs.encode_settings(codecs.decode_settings(text)) == text


def test_encode_json_converts_numpy_values():
    assert json.loads(codecs.encode_json({"a": np.int64(1), "b": np.eye(1)})) == {"a": 1, "b": [[1.0]]}


@pytest.mark.parametrize("convergence", [None, codecs.Convergence(r_hat=1.02, ess=80.0)])
def test_convergence_round_trips(convergence):
    assert codecs.decode_convergence(codecs.encode_convergence(convergence)) == convergence


@pytest.mark.parametrize("name", ["kronecker", "kronecker-separate", "exposure", "labels"])
def test_transformer_round_trips(name):
    group = load_group(name, "working")
    transformer = codecs.decode_transformer(group, "log", order=3)
    assert transformer.center.ndim == transformer.upper.ndim == 3
    assert_variables_match(codecs.encode_transformer(transformer), group, expected_count=7)


def test_distribution_round_trips():
    group = load_group("kronecker", "working")
    transformer = codecs.decode_transformer(group, "log", order=3)
    residual_map = codecs.decode_residual_map(group)
    distribution = codecs.decode_distribution(group, DEFAULT_LIKELIHOOD, transformer, residual_map)
    variables = codecs.encode_distribution(distribution) | codecs.encode_residual_map(
        distribution.residual_map
    )
    assert_variables_match(variables, group, expected_count=7)


@pytest.mark.parametrize(("name", "noise_mode_count"), [("sparse", 0), ("kronecker", 1), ("tucker", 3)])
def test_noise_round_trips(name, noise_mode_count):
    group = load_group(name, "working")
    noise = codecs.decode_noise(group, order=3)
    assert_variables_match(codecs.encode_noise(noise), group, expected_count=1 + noise_mode_count)


@pytest.mark.parametrize(("name", "expected_count"), [("sparse", 9), ("sparse-counts", 1), ("sparse-ibp", 0)])
def test_calibration_round_trips(name, expected_count):
    group = load_group(name, "working")
    calibration = codecs.decode_calibration(group, order=3)
    assert_variables_match(codecs.encode_calibration(calibration), group, expected_count)


def test_aggregate_calibration_round_trips():
    group = load_group("prediction", "validation")
    calibration = codecs.decode_aggregate_calibration(group)
    assert len(calibration.mode_bitmasks) > 0
    assert_variables_match(codecs.encode_aggregate_calibration(calibration), group, expected_count=3)


def test_candidates_round_trip():
    record = codecs.CandidateRecord("tucker", "won", 0.5, 1.0, "ranks=2", "gaussian", "log", "overall")
    columns = codecs.decode_candidates(xr.Dataset(codecs.encode_candidates([record])))
    assert {name: values.item() for name, values in columns.items()} == {
        "model": "tucker",
        "options": "ranks=2",
        "likelihood": "gaussian",
        "transform": "log",
        "scale": "overall",
        "outcome": "won",
        "error": 0.5,
        "relative": 1.0,
    }


def test_encode_outcome_distinguishes_the_stage_of_elimination():
    selected = CandidateResult(candidate=None)
    eliminated = CandidateResult(candidate=None, eliminated_by=selected)
    stopped_early = CandidateResult(candidate=None, eliminated_by=selected, is_stopped_early=True)
    outcomes = [codecs.encode_outcome(result) for result in (selected, eliminated, stopped_early)]
    assert outcomes == ["won", "lost", "dropped"]
