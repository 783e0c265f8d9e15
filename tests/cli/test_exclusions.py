import numpy as np
import pandas as pd

from tests.cli.helpers import TABLE_ARGUMENTS, run_cli


def test_exclusions_select_by_label_range_coordinate_and_emptiness(input_frame, complete_calls):
    input_frame.assign(y=input_frame["y"].where(input_frame["site"] != "NA")).to_csv("in.csv", index=False)
    run_cli(
        f"check {TABLE_ARGUMENTS} --exclude-empty",
        *("--exclude", "zone=north", "quarter=..1998 Q3"),
        *("--exclude", "site=b, c"),
    )
    (call,) = complete_calls
    data = call["data"]
    range_mask = (data["zone"] == "north") & (data["quarter"].dt.date < pd.Timestamp("1998-10").date())
    expected_mask = (range_mask | data["site"].isin(["NA", "b, c"])).broadcast_like(data)
    np.testing.assert_array_equal(call["exclude"], expected_mask.transpose(*data.dims))
