import json

import numpy as np
import pytest
import xarray as xr

from bayestc.netcdf import migrations, schema
from bayestc.netcdf.migrations import migrate_tree
from tests.results.saved_results import load_saved_result


def make_empty_result(version):
    return xr.DataTree(xr.Dataset(attrs={"bayestc_format": version}))


def test_current_format_is_returned_unchanged():
    tree = make_empty_result(schema.FORMAT_VERSION)
    assert migrate_tree(tree) is tree


def test_every_earlier_format_has_a_migration():
    assert set(migrations.MIGRATIONS) == set(range(1, schema.FORMAT_VERSION))


def test_steps_run_in_order_from_the_stored_version(monkeypatch):
    def record_version(tree):
        tree.attrs["history"] = [*tree.attrs.get("history", []), tree.attrs["bayestc_format"]]
        return tree

    monkeypatch.setattr(schema, "FORMAT_VERSION", 4)
    monkeypatch.setattr(migrations, "MIGRATIONS", dict.fromkeys([1, 2, 3], record_version))
    assert migrate_tree(make_empty_result(2)).attrs == {"bayestc_format": 4, "history": [2, 3]}


def test_accessor_reads_the_migrated_tree_and_leaves_the_original_unchanged(monkeypatch):
    def double_observed_values(tree):
        tree["observed_data"]["value"] = 2 * tree["observed_data"]["value"]
        return tree

    original = load_saved_result("kronecker")
    expected = 2 * original.bayestc.data()
    monkeypatch.setattr(schema, "FORMAT_VERSION", 2)
    monkeypatch.setitem(migrations.MIGRATIONS, 1, double_observed_values)
    tree = load_saved_result("kronecker")
    np.testing.assert_array_equal(tree.bayestc.data(), expected)
    xr.testing.assert_identical(tree, original)


@pytest.mark.parametrize("name", ["kronecker", "counts", "binary", "student_t", "prediction"])
def test_format_1_gains_the_median_and_keeps_its_stored_moments(name):
    tree = load_saved_result(name)
    accessor = tree.bayestc
    stored = tree["completion"]
    excluded_mask = stored["mean"].isnull().values
    missing_mask = ~stored["observed"].values & ~excluded_mask
    np.testing.assert_array_equal(accessor.filled().values[missing_mask], stored["mean"].values[missing_mask])
    frame = accessor.to_frame()
    for key in ("mean", "sd", "predictive_sd"):
        np.testing.assert_array_equal(frame[key], stored[key].values[~excluded_mask])

    median = accessor.filled(statistic="median")
    assert np.isnan(median.values[excluded_mask]).all()
    cdf = accessor.cdf(median)
    assert (cdf["below"].values[missing_mask] < 0.501).all()
    assert (cdf["at_most"].values[missing_mask] > 0.499).all()
    xr.testing.assert_identical(tree, load_saved_result(name))


def test_format_1_keeps_a_dimension_named_median():
    tree = load_saved_result("kronecker")
    expected = tree.bayestc.filled(statistic="median").rename(day="median")
    renamed = load_saved_result("kronecker")
    renamed["completion"] = tree["completion"].to_dataset().rename(day="median")
    metadata = json.loads(tree.attrs["labels"])
    metadata["kinds"]["median"] = metadata["kinds"].pop("day")
    renamed.attrs["labels"] = json.dumps(metadata)
    xr.testing.assert_identical(renamed.bayestc.filled(statistic="median"), expected)
    assert {"median_", "median"} <= set(renamed.bayestc.to_frame())


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (xr.DataTree(), "not a result"),
        (make_empty_result("1"), "not a result"),
        (make_empty_result(0), "format 0, which cannot be converted"),
        (make_empty_result(1000), "format 1000.*Upgrade"),
    ],
)
def test_unreadable_tree_is_rejected(tree, message):
    with pytest.raises(ValueError, match=message):
        tree.bayestc.filled()
