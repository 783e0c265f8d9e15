import numpy as np

from bayestc.data.imputation_type import ImputationType, from_stored_names, to_stored_names


def test_codes_round_trip_through_stored_names():
    codes = np.array(list(ImputationType))
    names = to_stored_names(codes)
    assert names.tolist() == ["observed", "interpolated", "extrapolated", "no data", "excluded"]
    np.testing.assert_array_equal(from_stored_names(names), codes)
