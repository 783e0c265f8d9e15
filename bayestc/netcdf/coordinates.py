"""Converts names, labels and attributes to a form that netCDF and ArviZ accept, and back."""

import datetime
import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from bayestc.netcdf.schema import DRAW_DIMS, CompletionKey, LabelEncodingKey, LabelsKey, LabelTag

type LabelMetadata = dict[str, Any]  # has the keys of `LabelsKey`
type LabelEncoding = dict[str, Any]  # has some keys of `LabelEncodingKey`

_RESERVED_NAMES = {
    # ArviZ selects along these dimensions in every group.
    *DRAW_DIMS,
    # The variables beside which the coordinates are stored.
    CompletionKey.MEAN,
    CompletionKey.MEDIAN,
    CompletionKey.SIGNAL_SD,
    CompletionKey.PREDICTIVE_SD,
    CompletionKey.OBSERVED_MASK,
    CompletionKey.IMPUTATION_TYPE,
    # The dimension and the variables that the accessor adds to its outputs.
    *("imputation", "lower", "upper", "below", "at_most"),
}
# netCDF readers decode the values of a variable according to these attributes.
_DECODING_ATTRIBUTES = {
    "_FillValue",
    "_Unsigned",
    "missing_value",
    "scale_factor",
    "add_offset",
    "coordinates",
    "dtype",
}


class EncodedArray(NamedTuple):
    array: xr.DataArray
    metadata: LabelMetadata


class _EncodedLabels(NamedTuple):
    values: np.ndarray
    encoding: LabelEncoding | None  # None if netCDF preserves the type of the labels


def encode_coordinates(array: xr.DataArray) -> EncodedArray:
    """Return `array` with storable names, labels and attributes, and the metadata that restores them."""
    multi_indexes = {
        dim: list(index.names)
        for dim, index in array.indexes.items()
        if isinstance(index, pd.MultiIndex) and dim in array.dims
    }
    array = array.reset_index(list(multi_indexes))
    stored_names = _assign_stored_names(array)

    coords = {}
    encodings = {}
    for name, coordinate in array.coords.items():
        labels = coordinate.to_index() if coordinate.ndim == 1 else pd.Index(np.ravel(coordinate.values))
        values, encoding = _encode_labels(labels)
        coords[stored_names[name]] = (
            [stored_names[dim] for dim in coordinate.dims],
            values.reshape(coordinate.shape),
            encode_attributes(coordinate.attrs),
        )
        if encoding:
            encodings[stored_names[name]] = encoding

    dims = [stored_names[dim] for dim in array.dims]
    metadata = {
        LabelsKey.ARRAY_NAME: _to_json_scalar(array.name),
        LabelsKey.RENAMED: [
            (stored_name, _to_json_scalar(name))
            for name, stored_name in stored_names.items()
            if stored_name != name
        ],
        LabelsKey.ENCODINGS: encodings,
        LabelsKey.MULTI_INDEXES: list(multi_indexes.items()),
    }
    encoded_array = xr.DataArray(array.values, coords, dims, attrs=encode_attributes(array.attrs))
    return EncodedArray(encoded_array, metadata)


def decode_coordinates[DataT: (xr.DataArray, xr.Dataset)](data: DataT, metadata: LabelMetadata) -> DataT:
    """Invert `encode_coordinates`. A name stays escaped if a variable or a dimension of `data` has it."""
    # netCDF returns text as NumPy strings.
    text_coords = {
        name: coordinate.variable.astype(object)
        for name, coordinate in data.coords.items()
        if coordinate.dtype.kind in "TU"
    }
    data = data.assign_coords(text_coords)

    for name, encoding in metadata[LabelsKey.ENCODINGS].items():
        coordinate = data[name]
        labels = _decode_labels(pd.Index(coordinate.values.ravel()), encoding)
        values = labels if coordinate.ndim == 1 else labels.to_numpy().reshape(coordinate.shape)
        data = data.assign_coords({name: (coordinate.dims, values, coordinate.attrs)})

    used_names = {*data.dims, *(data.data_vars if isinstance(data, xr.Dataset) else ())}
    data = data.rename(
        {stored_name: name for stored_name, name in metadata[LabelsKey.RENAMED] if name not in used_names}
    )

    for _, level_names in metadata[LabelsKey.MULTI_INDEXES]:
        # xarray's `set_index` would drop time zones.
        levels = [data.coords[name].to_index() for name in level_names]
        multi_index = pd.MultiIndex.from_arrays(levels, names=level_names)
        coords = xr.Coordinates.from_pandas_multiindex(multi_index, data.coords[level_names[0]].dims[0])
        data = data.drop_vars(level_names).assign_coords(coords)
    return data


def encode_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Convert every value that is not a number to text.

    An attribute by which a netCDF reader would decode the values gets a trailing underscore.
    """
    encoded_attrs = {}
    for key, value in attrs.items():
        affects_decoding = key in _DECODING_ATTRIBUTES or (key == "units" and " since " in str(value))
        is_storable = type(value) in (str, int, float) or isinstance(value, np.number)
        encoded_attrs[f"{key}_" if affects_decoding else str(key)] = value if is_storable else str(value)
    return encoded_attrs


def _assign_stored_names(array: xr.DataArray) -> dict[Hashable, str]:
    """Map every dimension and coordinate to a unique name that is valid in netCDF and not reserved."""

    def escape_name(name: Hashable) -> str:
        # netCDF lists the coordinates that are not dimensions in one string, separated by spaces.
        invalid_pattern = "/" if name in array.dims else r"[/\s]"
        return re.sub(invalid_pattern, "_", str(name).strip()) or "_"

    names = dict.fromkeys([*array.dims, *array.coords])
    stored_names: dict[Hashable, str] = {}
    # A name that needs no escaping takes precedence.
    for name in sorted(names, key=lambda name: escape_name(name) != name):
        stored_name = escape_name(name)
        while (
            stored_name in _RESERVED_NAMES
            or stored_name in stored_names.values()
            or (stored_name != name and stored_name in array.dims)
        ):
            stored_name += "_"
        stored_names[name] = stored_name
    return stored_names


def _encode_labels(labels: pd.Index) -> _EncodedLabels:
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
        # Arrow gives a time zone one name, whichever library defined it.
        time_zone = pa.timestamp("s", labels.tz).tz
        encoding = {LabelEncodingKey.TIME_ZONE: time_zone, LabelEncodingKey.TIME_UNIT: labels.unit}
        return _EncodedLabels(labels.tz_convert(None).to_numpy(), encoding)
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return _EncodedLabels(labels.to_numpy(), {LabelEncodingKey.DTYPE: str(labels.dtype)})
    if isinstance(labels, pd.PeriodIndex):
        return _EncodedLabels(labels.to_timestamp().to_numpy(), {LabelEncodingKey.FREQUENCY: labels.freqstr})
    if isinstance(labels, pd.CategoricalIndex):
        encoding = {
            LabelEncodingKey.LABELS: [_encode_label(category) for category in labels.categories],
            LabelEncodingKey.CATEGORY_CODES: labels.codes.tolist(),
            LabelEncodingKey.IS_ORDERED: labels.ordered,
        }
        return _EncodedLabels(_encode_labels(pd.Index(labels.tolist(), tupleize_cols=False)).values, encoding)
    if isinstance(labels.dtype, np.dtype) and labels.dtype != object:
        return _EncodedLabels(labels.to_numpy(), None)
    if pd.api.types.is_numeric_dtype(labels):
        values = labels.to_numpy(float if labels.hasnans else None)
        return _EncodedLabels(values, {LabelEncodingKey.DTYPE: str(labels.dtype)})

    text = np.array([str(label) for label in labels], object)
    if all(isinstance(label, str) for label in labels):
        return _EncodedLabels(text, None)
    return _EncodedLabels(text, {LabelEncodingKey.LABELS: [_encode_label(label) for label in labels]})


def _decode_labels(stored_labels: pd.Index, encoding: LabelEncoding) -> pd.Index:
    if LabelEncodingKey.TIME_ZONE in encoding:
        timestamps = stored_labels.tz_localize("UTC").tz_convert(encoding[LabelEncodingKey.TIME_ZONE])
        return timestamps.as_unit(encoding[LabelEncodingKey.TIME_UNIT])
    if LabelEncodingKey.FREQUENCY in encoding:
        return stored_labels.to_period(encoding[LabelEncodingKey.FREQUENCY])
    if LabelEncodingKey.DTYPE in encoding:
        return stored_labels.astype(encoding[LabelEncodingKey.DTYPE])

    labels = pd.Index(
        [_decode_label(value) for value in encoding[LabelEncodingKey.LABELS]], tupleize_cols=False
    )
    if LabelEncodingKey.CATEGORY_CODES in encoding:
        categorical = pd.Categorical.from_codes(
            encoding[LabelEncodingKey.CATEGORY_CODES], labels, encoding[LabelEncodingKey.IS_ORDERED]
        )
        return pd.CategoricalIndex(categorical)
    return labels


def _encode_label(label: Any) -> Any:
    """Convert one label to a JSON value."""
    match label:
        case tuple():
            return {LabelTag.TUPLE: [_encode_label(element) for element in label]}
        case pd.Interval():
            return {LabelTag.INTERVAL: [_encode_label(label.left), _encode_label(label.right), label.closed]}
        case pd.Period():
            return {LabelTag.PERIOD: [_encode_label(label.start_time), label.freqstr]}
        case datetime.datetime():  # before its base class, `date`
            return {LabelTag.DATETIME: label.isoformat()}
        case datetime.date():
            return {LabelTag.DATE: label.isoformat()}
        case datetime.time():
            return {LabelTag.TIME: label.isoformat()}
    return _to_json_scalar(label)


def _decode_label(value: Any) -> Any:
    match value:
        case {LabelTag.TUPLE: elements}:
            return tuple(_decode_label(element) for element in elements)
        case {LabelTag.INTERVAL: [left, right, closed]}:
            return pd.Interval(_decode_label(left), _decode_label(right), closed)
        case {LabelTag.PERIOD: [start_time, frequency]}:
            return pd.Period(_decode_label(start_time), frequency)
        case {LabelTag.DATETIME: text}:
            return pd.Timestamp.fromisoformat(text)
        case {LabelTag.DATE: text}:
            return datetime.date.fromisoformat(text)
        case {LabelTag.TIME: text}:
            return datetime.time.fromisoformat(text)
    return value


def _to_json_scalar(value: Any) -> str | int | float | None:
    if isinstance(value, np.generic):
        value = value.item()
    return value if value is None or isinstance(value, str | int | float) else str(value)
