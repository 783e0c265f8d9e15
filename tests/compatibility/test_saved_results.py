"""Saved results keep giving the answers that the release which wrote them gave.

Never rewrite a file in `saved/`: users hold files like them. Each `format-<version>-<name>.nc` is beside a
JSON file with its checksum and its answers to the queries in `queries.py`. `format-2-zeros.nc` is Kronecker
under a square root, with a calibrated mass at zero. The files of format 1 are:

==================  ==================================================================================
Name                Stored layout
==================  ==================================================================================
ibp                 IBP with core means; a scale and a noise variance per slice
kronecker           Kronecker under a log transform
pseudo_bayes        Pseudo-Bayes under a log transform
tucker              Tucker with noise per slice of every mode
counts              Kronecker with the count likelihood, which stores pseudo-observations
sparse              Sparse Tucker with calibration
binary              Tucker with the binary likelihood
dense-as-sparse     A dense array that was fitted in COO format
exposure            Tucker with the count likelihood and an exposure
kronecker-cosine    A cosine basis over unevenly spaced dates; no log likelihood
kronecker-features  Features, kernels and Student's t likelihood
kronecker-separate  separate=True, for slices in different units
labels              A time zone, a MultiIndex, categories, periods, intervals and reserved names
prediction          The result of `predict`, with calibrated totals
sparse-counts       Sparse Tucker with discrete calibration
sparse-ibp          Sparse IBP without core means
student_t           Tucker with Student's t likelihood, a gross outlier, bounds and excluded cells
==================  ==================================================================================
"""

import re

import pandas as pd
import pytest
import xarray as xr

from tests.compatibility.queries import (
    QUERIES,
    SAVED_DIRECTORY,
    SAVED_PATHS,
    SavedResult,
    compute_checksum,
    load_answers,
    run_query,
)
from tests.compatibility.snapshots import find_differences

parametrize_by_path = pytest.mark.parametrize("path", SAVED_PATHS, ids=lambda path: path.stem)


def list_public_members(instance):
    return {name for name in dir(instance) if not name.startswith("_")}


@parametrize_by_path
def test_saved_file_is_unchanged(path):
    assert compute_checksum(path) == load_answers(path)["sha256"]


def test_no_saved_file_is_deleted():
    assert {path.stem for path in SAVED_PATHS} == {path.stem for path in SAVED_DIRECTORY.glob("*.json")}


@parametrize_by_path
def test_saved_result_gives_recorded_answers(path):
    saved = SavedResult(path)
    expected = load_answers(path)
    assert expected.keys() - {"sha256"} == QUERIES.keys(), "Run `python -m tests.compatibility.queries`."
    differences = []
    for name in QUERIES:
        differences += find_differences(run_query(name, saved), expected[name], name)
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("name", ["ibp", "labels", "prediction", "sparse-counts"])
def test_saved_result_is_unchanged_by_save_and_reload(name, tmp_path):
    original = SavedResult(SAVED_DIRECTORY / f"format-1-{name}.nc")
    original.accessor.save(tmp_path / "copy.nc")
    reloaded = SavedResult(tmp_path / "copy.nc")
    xr.testing.assert_identical(reloaded.tree, original.tree)
    pd.testing.assert_frame_equal(
        reloaded.accessor.to_frame(original.index), original.accessor.to_frame(original.index)
    )


def test_every_accessor_member_has_a_query():
    accessor = SavedResult(SAVED_DIRECTORY / "format-1-dense-as-sparse.nc").accessor
    members = list_public_members(accessor) - {"plot", "save"}
    members |= {f"plot.{name}" for name in list_public_members(accessor.plot)}
    assert members == {re.match(r"[\w.]+", name).group() for name in QUERIES}
