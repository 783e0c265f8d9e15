import pandas as pd
import pytest

from bayestc.tables import from_table
from tests.tables.helpers import STATES_BY_REGION


@pytest.mark.parametrize(
    "dims", [["quarter", "region", "purpose"], ["quarter", "state", "region", "purpose"]]
)
def test_column_that_depends_on_one_dimension_becomes_coordinate(tourism_frame, dims):
    array = from_table(tourism_frame.assign(source="survey"), dims, "trips")
    assert array.dims == ("quarter", "region", "purpose")
    assert set(array.coords) == {*array.dims, "quarter_label", "state"}
    assert array["state"].to_series().to_dict() == STATES_BY_REGION


def test_dependency_is_checked_on_every_row():
    frame = pd.MultiIndex.from_product([range(60)] * 2, names=["i", "j"]).to_frame(index=False)
    frame = frame.assign(
        v=1.0, group=frame["i"] // 10, last_row_differs=frame["i"].mask(frame.index == 3599, 0)
    )
    assert set(from_table(frame, ["i", "j"], "v").coords) == {"i", "j", "group"}


def test_labels_that_occur_once_imply_no_dependency():
    frame = pd.DataFrame({"i": [0, 1, 2], "j": [0, 1, 1], "v": 1.0})
    assert from_table(frame, ["i", "j"], "v").shape == (3, 2)
