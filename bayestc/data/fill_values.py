"""The values that the netCDF and CF attributes of an array declare to be missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

_FILL_VALUE_ATTRIBUTES = ("_FillValue", "missing_value")
_NETCDF_DEFAULT_FILL_VALUE = 9.969209968386869e36  # of a float or a double that was never written
_RANGE_TOLERANCE = 1e-6  # relative; covers the rounding of a limit or a value to float32
# Attributes survive arithmetic, such as a change of unit. A valid range that excludes more than these
# limits of both cells and distinct values is stale.
_MAX_INVALID_FRACTION = 0.1
_MAX_INVALID_VALUE_COUNT = 10


def find_fill_values(
    array: xr.DataArray, values: Float[np.ndarray, "*cells"]
) -> Iterator[tuple[Bool[np.ndarray, "*cells"], str]]:
    """Yield the mask of the `values` that equal each fill value of `array`, and a description of it."""
    yield values == _NETCDF_DEFAULT_FILL_VALUE, "the default fill value of netCDF"
    for name in _FILL_VALUE_ATTRIBUTES:
        if len(fill_values := _to_numbers(array.attrs.get(name))):
            yield np.isin(values, add_float32_roundings(fill_values)), f"the attribute {name}"


def get_valid_range(array: xr.DataArray) -> tuple[float, float] | None:
    """Return the limits in ``valid_range``, ``valid_min`` and ``valid_max``, in the unit of the values."""
    if len(_to_numbers(array.attrs.get("valid_range"))) == 2:
        limits = list(array.attrs["valid_range"])
    else:
        limits = [array.attrs.get("valid_min"), array.attrs.get("valid_max")]
    lower, upper = (
        _unpack_limit(limit, array) if len(_to_numbers(limit)) == 1 else default
        for limit, default in zip(limits, (-np.inf, np.inf), strict=True)
    )
    if array.encoding.get("scale_factor", 1) < 0:
        lower, upper = (-limit if np.isinf(limit) else limit for limit in (upper, lower))
    return (lower, upper) if np.isfinite([lower, upper]).any() else None


def find_invalid_values(
    values: Float[np.ndarray, "*cells"], valid_range: tuple[float, float]
) -> Bool[np.ndarray, "*cells"] | None:
    """Return the mask of the `values` outside `valid_range`, or None if the range does not describe them."""
    lower, upper = valid_range
    invalid_mask = (values < lower - _RANGE_TOLERANCE * abs(lower)) | (
        values > upper + _RANGE_TOLERANCE * abs(upper)
    )
    invalid_fraction = invalid_mask.sum() / max(np.count_nonzero(~np.isnan(values)), 1)
    is_stale = invalid_fraction == 1 or (
        invalid_fraction > _MAX_INVALID_FRACTION
        and len(np.unique(values[invalid_mask])) > _MAX_INVALID_VALUE_COUNT
    )
    return None if is_stale else invalid_mask


def add_float32_roundings(numbers: Float[np.ndarray, " number"]) -> Float[np.ndarray, " rounding"]:
    """Append the values that `numbers` have in data that was stored in single precision."""
    with np.errstate(over="ignore"):
        return np.concatenate([numbers, numbers.astype(np.float32)])


def _to_numbers(attribute: Any) -> Float[np.ndarray, " number"]:
    """Convert an attribute to a vector, which is empty if the attribute is absent or not numeric."""
    numbers = np.ravel(attribute)
    return numbers.astype(float) if numbers.dtype.kind in "iuf" else np.empty(0)


def _unpack_limit(limit: Any, array: xr.DataArray) -> float:
    """Apply the packing that xarray has decoded. CF gives the limits of packed data in the packed type."""
    (number,) = _to_numbers(limit)
    packed_dtype = np.dtype(array.encoding.get("dtype", float))
    if np.asarray(limit).dtype.kind == "f" and packed_dtype.kind != "f":
        return float(number)
    if array.encoding.get("_Unsigned") == "true":
        number %= 2 ** (8 * packed_dtype.itemsize)
    return float(number * array.encoding.get("scale_factor", 1) + array.encoding.get("add_offset", 0))
