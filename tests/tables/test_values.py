import numpy as np
import pandas as pd
import pytest

from bayestc.tables import from_table


def test_missing_option_adds_na_values(file_reader):
    array = file_reader("x,v\na,-\nb,-999.0\nc,5\n", "x", "v", missing=["-", -999])
    np.testing.assert_array_equal(array, [np.nan, np.nan, 5])


def test_sentinel_may_use_decimal_comma(file_reader):
    array = file_reader("x;v\na;1,5\nb;-999,9\n", "x", "v", missing="-999,9")
    np.testing.assert_array_equal(array, [1.5, np.nan])


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_sentinel_matches_in_single_precision(dtype):
    frame = pd.DataFrame({"x": ["a", "b"], "v": pd.array([1.5, -999.9], dtype)})
    np.testing.assert_array_equal(from_table(frame, "x", "v", missing=-999.9), [1.5, np.nan])
