import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayestc.tables import from_table

DUPLICATE_KEY_CSV = "i,j,k,v\na,x,1,2\na,y,1,\na,y,1,\na,x,1,3\n"


def test_duplicate_key_error_names_key_and_lines(file_reader):
    with pytest.raises(ValueError, match=r"\[i='a', j='x', k='1'\] is repeated.*line 2 .*line 5 .*combine="):
        file_reader(DUPLICATE_KEY_CSV, ["i", "j", "k"], "v")


@pytest.mark.parametrize(
    ("combine", "expected"), [("mean", 2.5), ("sum", 5), ("median", 2.5), ("min", 2), ("max", 3)]
)
def test_combine_aggregates_duplicate_keys(file_reader, combine, expected):
    array = file_reader(DUPLICATE_KEY_CSV, ["i", "j", "k"], "v", combine=combine)
    np.testing.assert_array_equal(array.squeeze(), [expected, np.nan])


@pytest.mark.parametrize("combine", ["sum", "mean"])
def test_aggregation_is_independent_of_row_order(tourism_frame, combine):
    rng = np.random.default_rng(0)
    frame = pd.concat([tourism_frame] * 9)
    frame["trips"] = rng.normal(size=len(frame)) * 10.0 ** rng.integers(-9, 9, len(frame))
    first_array, second_array = (
        from_table(frame.sample(frac=1, random_state=seed), ["quarter", "region"], "trips", combine=combine)
        for seed in range(2)
    )
    xr.testing.assert_identical(first_array, second_array)


def test_near_duplicate_labels_are_rejected_unless_their_keys_collide(file_reader):
    contents = "t,gas,v\n1,CO,1\n2,CO,1\n3,Co,1\n1,NO,1\n"
    with pytest.raises(ValueError, match=r"line 4 .*'Co' looks like another spelling of 'CO'"):
        file_reader(contents, ["t", "gas"], "v")
    assert file_reader(contents, ["t", "gas"], "v", as_text="gas").sizes["gas"] == 3
    assert file_reader(contents + "1,Co,1\n", ["t", "gas"], "v").sizes["gas"] == 3


def test_combine_rejects_undeclared_sentinel():
    values = np.where(np.arange(40) % 10 == 3, -200, np.linspace(19, 21, 40))
    frame = pd.DataFrame({"site": list("abcd") * 10, "y": values})
    with pytest.raises(ValueError, match=r"-200 lies far outside the other values, in 4 cell"):
        from_table(frame, "site", "y", combine="mean")
    assert from_table(frame, "site", "y", combine="mean", missing=-200).min() > 19
    assert from_table(frame, "site", "y", combine="mean", detect_sentinels=False).min() < 0
