from bayestc.tables import from_table
from tests.tables.helpers import assert_netcdf_round_trip


def test_auxiliary_coordinates_avoid_reserved_names(tourism_frame, tmp_path):
    extra_columns = {"region_label": tourism_frame["state"], "km/h": tourism_frame["region"].str.len()}
    array = from_table(tourism_frame.assign(**extra_columns), ["quarter", "region", "purpose"], "trips")
    assert {"region_label_", "km_h"} <= set(array.coords)
    assert array["km_h"].values.tolist() == [8, 7, 6]
    assert_netcdf_round_trip(array, tmp_path)
