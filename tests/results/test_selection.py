import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayestc
from bayestc.results.selection import find_cells, list_coordinate_names, match_labels, select_region
from tests.datasets import make_product_tensor
from tests.helpers import FAST_OPTIONS, complete_quietly, get_rank_three_result
from tests.results.rank_three import DATA, get_signal_draws


def test_cells_by_label_equal_cells_by_position():
    accessor = get_rank_three_result("tucker").bayestc
    frame = pd.DataFrame({"gene": ["c", "c", "a"], "day": ["2021-01-21"] * 3, "sample": "s4"})
    draws = get_signal_draws(accessor.cells(frame))
    assert draws.equals(get_signal_draws(accessor.cells([[1, 4, 2], [1, 4, 2], [1, 4, 0]])))
    assert draws.get_index("cell").is_unique


def test_times_are_selected_by_original_text_or_by_value():
    quarters = ["1998 Q1", "1998 Q2", "1998 Q3", "1998 Q4", "1999 Q1", "1999 Q2"]
    values = make_product_tensor()
    array = xr.DataArray(values, {"start date": quarters, "b": list("abcde"), "c": list("wxyz")})
    data = bayestc.from_table(array.to_dataframe("v").reset_index(), dims=array.dims, value="v")
    accessor = complete_quietly(data, **FAST_OPTIONS).bayestc
    for selector in (["1999 Q1", "1999 Q2"], slice("1999 Q1", None), "1999"):
        total = get_signal_draws(accessor.region({"start date": selector}))
        assert total.mean() == pytest.approx(values[4:].sum())
    assert get_signal_draws(accessor.region(by="start date"))["region"][0] == "start date=1998 Q1"
    assert accessor.to_frame()["start date"].unique().tolist() == quarters


def test_multi_index_is_selected_by_tuple_or_by_level():
    index = pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]], names=["plot", "row"])
    values = make_product_tensor()
    data = xr.DataArray(values, xr.Coordinates.from_pandas_multiindex(index, "a"), ("a", "b", "c"))
    accessor = complete_quietly(data, **FAST_OPTIONS).bayestc
    assert get_signal_draws(accessor.region({"a": ("y", 2)})).mean() == pytest.approx(values[4].sum())
    assert get_signal_draws(accessor.region({"plot": "y"})).mean() == pytest.approx(values[3:].sum())
    assert get_signal_draws(accessor.region(by="a")).sizes["region"] == 6
    assert accessor.to_frame({"a": [("x", 3)], "b": 3, "c": 1})["support"].tolist() == ["interpolated"]
    with pytest.raises(ValueError, match="no label"):
        accessor.region({"a": ("z", 2)})


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([[0, 15, 0]], r"15 is outside dimension 'sample'.*start at 0"),
        ([[0, -1, 0]], "-1 is outside"),
        ([[0, 1]], r"shape \(n, 3\)"),
        ({"day": "2021-01-21", "gene": "a"}, "lack the column 'sample'"),
        ({"day": "2021-01-21", "gene": "z", "sample": "s1"}, "'gene' has no label 'z'"),
        ({"day": "2021-01-21", "gene": ["a", "b"], "sample": ["s1"] * 3}, r"lengths \[2, 3\]"),
    ],
)
def test_find_cells_rejects_invalid_index(index, message):
    with pytest.raises(ValueError, match=message):
        find_cells(DATA, index)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("s1", "Name its dimension"),
        (DATA, "only true and false"),
        ({"site": "A"}, r"Unknown dimension.*study arm"),
        ({"day": "2030"}, "no label '2030'"),
        ({"sample": slice("s1", "s99")}, "no range"),
    ],
)
def test_select_region_rejects_invalid_selection(where, message):
    with pytest.raises(ValueError, match=message):
        select_region(DATA, where)


def test_list_coordinate_names_omits_scalar_coordinates():
    assert list_coordinate_names(DATA.assign_coords(batch=1)) == ["day", "sample", "gene", "study arm"]


def test_match_labels_parses_values_only_if_some_text_is_unmatched():
    assert match_labels(np.array([1, 0]), pytest.fail, KeyError).tolist() == [1, 0]
    assert match_labels(np.array([1, -1]), lambda: np.array([1, 2]), KeyError).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text_indices", "value_indices", "expected_index"),
    [([0, -1, -1], [0, 1, -1], 2), ([0, -1, 2], [0, 1, -1], 1)],
    ids=["unknown label", "mixed text and values"],
)
def test_match_labels_reports_an_offending_label(text_indices, value_indices, expected_index):
    with pytest.raises(KeyError, match=str(expected_index)):
        match_labels(np.array(text_indices), lambda: np.array(value_indices), KeyError)
