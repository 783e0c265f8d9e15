"""Sample tables and helpers that the tests of `bayestc.tables` share."""

import numpy as np
import pandas as pd
import xarray as xr

from bayestc.tables import from_table

CLEAN_CSV = """date,city,value,country
2024-01-30,São Paulo,1234.5,BR
2024-01-31,São Paulo,-2.25,BR
2024-02-01,São Paulo,,BR
2024-01-30,Windhoek,0,NA
2024-02-01,Windhoek,0.125,NA
"""
EXPECTED_ARRAY = xr.DataArray(
    [[1234.5, 0], [-2.25, np.nan], [np.nan, 0.125]],
    {
        "date": pd.date_range("2024-01-30", periods=3, unit="ns"),
        "city": ["São Paulo", "Windhoek"],
        "country": ("city", ["BR", "NA"]),
    },
    ("date", "city"),
    name="value",
)
STATES_BY_REGION = {"Adelaide": "SA", "Barossa": "SA", "Hobart": "TAS"}


def read_labels(labels, dim="x", **options):
    """Return the one-dimensional array whose value at each label is its index in `labels`."""
    return from_table(pd.DataFrame({dim: labels, "value": range(len(labels))}), dim, "value", **options)


def get_label_text(array):
    return array.coords.get("x_label", array["x"]).to_index().astype(str).tolist()


def assert_netcdf_round_trip(array, directory):
    array.to_netcdf(directory / "array.nc")
    xr.testing.assert_identical(xr.load_dataarray(directory / "array.nc"), array)
