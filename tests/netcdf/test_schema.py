"""The literals in this file are format 2. If a test fails, the format has changed, and needs a migration."""

import json
import re

import pytest

import bayestc
from bayestc.netcdf import schema
from bayestc.netcdf.migrations import migrate_tree
from bayestc.results.reader import open_result
from tests.helpers import complete_quietly
from tests.results.saved_results import SAVED_NAMES, load_saved_result

SETTINGS_KEYS = (
    "seed chains warmup draws transform scale bounds validation calibrate likelihood listed model "
    "model_settings stages noise_modes requested"
)
# By group, the variables with their dimensions, and the attributes after an @.
COMMON_KEYS = {
    "/": "@bayestc_format @model @settings @labels @cautions @versions",
    "/observed_data": "value(obs)",
    "/validation": """
        value(held_out) block(held_out) mean(held_out) predictive_sd(held_out) log_score(held_out)
        crps(held_out) pit(held_out) position(held_out,mode) candidate_model(candidate)
        candidate_options(candidate) candidate_likelihood(candidate) candidate_transform(candidate)
        candidate_scale(candidate) candidate_outcome(candidate) candidate_error(candidate)
        candidate_relative(candidate) coverage(level) total_spans(total) total_factor(total)
        total_correlation(total)
    """,
    "/log_likelihood": "value(chain,draw,obs) @optimism",
}
# The dense result is a Kronecker fit, which has no prior density and no posterior of the noise.
TUNED_NOISE_KEYS = {
    "/posterior": "signal(chain,draw,cell)",
    "/sample_stats": "solver_failed(chain,draw) solver_iterations(chain,draw) noise_sd()",
}
DENSE_KEYS = COMMON_KEYS | {
    **TUNED_NOISE_KEYS,
    "/completion": """
        mean(day,site,gas) sd(day,site,gas) predictive_sd(day,site,gas) median(day,site,gas)
        observed(day,site,gas) support(day,site,gas)
    """,
    "/working": """
        transformed() offset() knee() level(mode_1) scale(mode_1) lower() upper()
        location(mode_0,mode_1,mode_2) signal_sd(mode_0,mode_1,mode_2) noise_sd(mode_0,mode_1,mode_2)
        spread(mode_0,mode_1,mode_2) wild(mode_0,mode_1,mode_2) tails(knot) max_bound_shift() max_tail_ratio()
        noise_variance(chain,draw) @optimism
    """,
}
SPARSE_KEYS = COMMON_KEYS | {
    "/posterior": "noise_sd(chain,draw) signal(chain,draw,cell)",
    "/log_prior": "joint(chain,draw)",
    "/sample_stats": "lp(chain,draw) solver_failed(chain,draw) solver_iterations(chain,draw)",
    "/completion": "",
    "/working": """
        transformed() offset() knee() level() scale() lower() upper() width_mode_0(mode_0)
        width_mode_1(mode_1) width_mode_2(mode_2) width() width_edges(measure,edge)
        width_factors(measure,bin) tails(knot) max_bound_shift() max_tail_ratio() wild(cell)
        noise_variance(chain,draw) @optimism
    """,
}
SCHEMA_BY_GROUP = {
    "/": schema.RootKey,
    "/posterior": schema.PosteriorKey,
    "/completion": schema.CompletionKey,
    "/observed_data": schema.ObservedKey,
    "/working": schema.WorkingKey,
    "/log_prior": schema.LogPriorKey,
    "/sample_stats": schema.SampleStatsKey,
    "/validation": schema.ValidationKey,
    "/log_likelihood": schema.ObservedKey,
}


@pytest.fixture(scope="module")
def fresh_results():
    """New fits to the data of two saved results, with the same transform and scaling, by name."""
    options = {"likelihood": "gaussian", "chains": 2, "draws": 4}
    dense_data = load_saved_result("kronecker").bayestc.data()
    reader = open_result(load_saved_result("sparse"))
    sparse_data = bayestc.SparseTensor(reader.template, reader.observed_flat_indices, reader.observed_values)
    return {
        "kronecker": complete_quietly(dense_data, "kronecker", transform="log", scale=1, **options),
        "sparse": complete_quietly(
            sparse_data, bayestc.Tucker(ranks=1), transform="none", scale="overall", warmup=40, **options
        ),
    }


def list_stored_keys(tree):
    """List the keys of every group except `factors`, in the notation of `COMMON_KEYS`.

    The noise multipliers are checked here and omitted, because model selection decides which modes have them.
    """
    keys = {
        node.path: [
            *(f"{name}({','.join(variable.dims)})" for name, variable in node.data_vars.items()),
            *(f"@{name}" for name in node.attrs),
        ]
        for node in tree.subtree
        if node.name != "factors"
    }
    for mode in tree.bayestc.settings["noise_modes"]:
        keys["/working"].remove(f"noise_mode_{mode}(chain,draw,mode_{mode})")
    return keys


def list_json_keys(tree, attribute_name):
    return list(json.loads(tree.attrs[attribute_name]))


def list_schema_keys(namespace):
    return [value for name, value in vars(namespace).items() if name.isupper()]


@pytest.mark.parametrize(
    ("name", "expected_keys", "expected_label_keys"),
    [
        ("kronecker", DENSE_KEYS, "name names kinds stacked"),
        ("sparse", SPARSE_KEYS, "name names kinds stacked sizes"),
    ],
    ids=["dense", "sparse"],
)
def test_fresh_result_has_the_keys_of_format_2(fresh_results, name, expected_keys, expected_label_keys):
    tree = fresh_results[name]
    assert tree.attrs["bayestc_format"] == 2
    assert list_stored_keys(tree) == {path: keys.split() for path, keys in expected_keys.items()}
    assert list_json_keys(tree, "settings") == SETTINGS_KEYS.split()
    assert list_json_keys(tree, "labels") == expected_label_keys.split()


@pytest.mark.parametrize("name", ["kronecker", "sparse"])
def test_fresh_result_has_the_keys_of_the_migrated_result(fresh_results, name):
    fresh = fresh_results[name]
    saved = migrate_tree(load_saved_result(name))
    changed_keys = {}
    if name == "kronecker":
        saved = saved.drop_nodes("log_prior")
        changed_keys = {path: keys.split() for path, keys in TUNED_NOISE_KEYS.items()}
    assert {path: set(keys) for path, keys in list_stored_keys(fresh).items()} == {
        path: set(keys) for path, keys in (list_stored_keys(saved) | changed_keys).items()
    }
    assert {node.path: set(node.coords) for node in fresh.subtree} == {
        node.path: set(node.coords) for node in saved.subtree
    }
    for attribute_name in ("settings", "labels", "versions"):
        assert list_json_keys(fresh, attribute_name) == list_json_keys(saved, attribute_name)


@pytest.mark.parametrize("name", SAVED_NAMES)
def test_schema_lists_every_key_of_the_saved_result(name):
    tree = load_saved_result(name)
    assert set(tree.children) <= set(list_schema_keys(schema.Group))
    assert list_json_keys(tree, "settings") == list_schema_keys(schema.SettingsKey)
    assert set(list_json_keys(tree, "labels")) <= set(list_schema_keys(schema.LabelsKey))

    known_dims = {*list_schema_keys(schema.Dim), *schema.get_mode_dims(3)}
    for node in tree.subtree:
        if node.name == "factors":
            continue
        key_pattern = "|".join(list_schema_keys(SCHEMA_BY_GROUP[node.path])).format(
            mode=r"\d+", column=f"({'|'.join(schema.CANDIDATE_COLUMNS)})"
        )
        if node.name == "completion":  # its dimensions and attributes are those of the data
            keys = list(node.data_vars)
        else:
            keys = [*node.data_vars, *node.attrs]
            assert set(node.dims) <= known_dims
        assert [key for key in keys if not re.fullmatch(key_pattern, key)] == []
