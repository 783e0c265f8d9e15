"""Conversion of a long or wide table to a labelled tensor."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from bayestc.data.labels import record_label_text
from bayestc.data.sparse import SparseTensor, build_dense_or_sparse, make_shape_placeholder
from bayestc.tables.axes import Axis, build_axis, build_text_axis, build_variable_axis
from bayestc.tables.coordinates import build_coordinates, make_unique_name
from bayestc.tables.dependencies import find_dependent_dims, find_dependent_extra_columns
from bayestc.tables.duplicates import (
    AGGREGATIONS,
    aggregate_duplicate_keys,
    check_near_duplicate_labels,
    check_no_sentinels,
    has_duplicate_keys,
    make_duplicate_key_error,
)
from bayestc.tables.errors import add_source_location
from bayestc.tables.labels import BLANK_CODE, LabelColumn, LabelFormat, factorize_labels
from bayestc.tables.reading import Table, read_table
from bayestc.tables.text import casefold_name
from bayestc.tables.values import read_values


def from_table(
    frame_or_path: pd.DataFrame | str | os.PathLike[str],
    dims: str | Sequence[str],
    value: str | Sequence[str],
    *,
    combine: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    detect_sentinels: bool = True,
    as_text: str | Sequence[str] = (),
    add_steps: bool = True,
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
) -> xr.DataArray | SparseTensor:
    """Read a table into a labelled float64 tensor, with NaN for absent rows and blank cells.

    Labels that are times or numbers produce a sorted coordinate. If that coordinate prints differently
    from the labels as written, the coordinate ``<dim>_label`` holds the original text. A column that is a
    function of one dimension becomes a coordinate on that dimension, even if it is listed in `dims`.

    Parameters
    ----------
    frame_or_path : pandas.DataFrame, str or os.PathLike
        The table, or the path of a .csv, .tsv, .parquet or .xlsx file.
    dims : str or sequence of str
        The columns whose labels identify a cell. Case and extra whitespace in names are ignored.
    value : str or sequence of str
        The column of values. A sequence of columns adds a last dimension, ``"variable"``.
    combine : {"mean", "sum", "median", "min", "max"}, optional
        How to aggregate rows with the same labels. By default such rows are an error.
    missing : str, float or sequence of them, optional
        Additional values that denote a missing value, such as ``"-"`` or ``-999``.
    detect_sentinels : bool, default True
        Whether to refuse to `combine` rows if a value looks like a sentinel and is not in `missing`.
    as_text : str or sequence of str, optional
        Dimensions whose labels are unordered text, even if they could be parsed as times or numbers.
    add_steps : bool, default True
        Whether to insert, as missing cells, the time steps of a regular series that no row has.
    date_format : str, optional
        A strptime format, for dates that are ambiguous or have an unusual format.
    decimal : {".", ","}, optional
        The decimal separator, for numbers that are ambiguous.
    sheet : str or int, optional
        The name or index of the sheet to read, if several sheets of a workbook have the columns.
    encoding : str, default "utf-8"
        The encoding of a CSV or TSV file.

    Returns
    -------
    xarray.DataArray or SparseTensor
        The tensor, named after the value column, or ``"value"`` if `value` is a sequence. It is a
        `SparseTensor` if it has over 5 million cells of which under 3% are observed, or over 200 million.

    Raises
    ------
    FileNotFoundError
        If the path is not a file.
    ValueError
        If an option is invalid, a column is not found, a key is repeated without `combine`, or a cell is
        invalid or ambiguous. The message gives the location of the cell.

    See Also
    --------
    bayestc.tables.write_table : Write a DataFrame to a file that this function reads back.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayestc
    >>> frame = pd.DataFrame(
    ...     {
    ...         "year": [2020, 2021, 2023, 2020],
    ...         "site": ["north", "north", "north", "south"],
    ...         "rain": [1.5, 2.0, 0.0, 3.5],
    ...     }
    ... )
    >>> rain = bayestc.from_table(frame, dims=["year", "site"], value="rain")
    >>> rain["year"].values.tolist()
    [2020, 2021, 2022, 2023]
    >>> rain.sel(site="north").values.tolist()
    [1.5, 2.0, nan, 0.0]
    """
    label_names = [str(name) for name in _to_list(dims)]
    value_names = [str(name) for name in _to_list(value)]
    is_wide = pd.api.types.is_list_like(value)
    variable_dim = make_unique_name("variable", label_names)
    _check_options(label_names, value_names, combine, decimal)
    text_dims = _resolve_text_dims(as_text, [*label_names, variable_dim] if is_wide else label_names)

    # Read the columns.
    table = read_table(
        frame_or_path, label_names, value_names, sheet=sheet, encoding=encoding, decimal_separator=decimal
    )
    values, value_decimal_separator = read_values(table, value_names, decimal, _to_list(missing))
    label_format = LabelFormat(date_format, decimal, default_decimal_separator=value_decimal_separator)
    label_columns = {
        name: factorize_labels(table.columns[name], table.has_escaped_formulas) for name in label_names
    }
    table, label_columns, values = _drop_empty_rows(table, label_columns, values)

    # Build one axis per independent label column, and one for the value columns of a wide table.
    dependent_columns = find_dependent_dims(label_columns, is_wide)
    dependent_names = {column.name for column in dependent_columns}
    label_axes = {
        dim: _build_label_axis(table, dim, column, label_format, dim in text_dims, add_steps)
        for dim, column in label_columns.items()
        if dim not in dependent_names
    }
    variable_axis = build_variable_axis(value_names, label_format, not is_wide or variable_dim in text_dims)
    axes = label_axes | {variable_dim: variable_axis} if is_wide else label_axes
    sizes = {dim: axis.size for dim, axis in axes.items()}
    placeholder = make_shape_placeholder(tuple(sizes.values()))

    # Map each row to a cell.
    indices_by_dim = {
        dim: axis.indices_by_code.astype(np.int32)[label_columns[dim].codes]
        for dim, axis in label_axes.items()
    }
    for dim, axis in label_axes.items():
        if axis.is_text and dim not in text_dims:
            check_near_duplicate_labels(table, dim, axis, indices_by_dim)
    key_indices = np.ravel_multi_index(list(indices_by_dim.values()), [sizes[dim] for dim in label_axes])
    if has_duplicate_keys(key_indices):
        if combine is None:
            raise make_duplicate_key_error(table, label_columns, key_indices)
        if detect_sentinels:
            check_no_sentinels(table, values)
        key_indices, values = aggregate_duplicate_keys(key_indices, values, combine)
    flat_indices = key_indices * len(value_names) + variable_axis.indices_by_code[:, None]

    array_name = make_unique_name("value", label_names) if is_wide else value_names[0]
    dependent_columns.extend(find_dependent_extra_columns(table, indices_by_dim, sizes))
    coords = build_coordinates(axes, dependent_columns, indices_by_dim, label_format, array_name)
    template = xr.DataArray(placeholder, coords, list(axes), name=array_name)
    record_label_text(template)
    return build_dense_or_sparse(template, flat_indices.ravel(), values.ravel())


def _to_list(scalar_or_iterable: object) -> list:
    if isinstance(scalar_or_iterable, Iterable) and not isinstance(scalar_or_iterable, str):
        return list(scalar_or_iterable)
    return [scalar_or_iterable]


def _check_options(
    label_names: list[str], value_names: list[str], combine: str | None, decimal: str | None
) -> None:
    if not label_names or not value_names:
        raise ValueError(
            f"`dims` and `value` must each name at least one column; got {label_names} and {value_names}."
        )
    if combine not in (None, *AGGREGATIONS):
        raise ValueError(f"Unknown combine={combine!r}. Use one of {', '.join(map(repr, AGGREGATIONS))}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"Unknown decimal={decimal!r}. Use '.' or ','.")


def _resolve_text_dims(as_text: str | Sequence[str], dims: list[str]) -> set[str]:
    """Return the `dims` that `as_text` names, ignoring case and spacing."""
    names_by_key = {casefold_name(str(name)): name for name in _to_list(as_text)}
    if unknown_keys := names_by_key.keys() - map(casefold_name, dims):
        raise ValueError(
            f"`as_text` contains {names_by_key[min(unknown_keys)]!r}, but no dimension has that name. "
            f"Choose from {dims}."
        )
    return {dim for dim in dims if casefold_name(dim) in names_by_key}


def _drop_empty_rows(
    table: Table, label_columns: dict[str, LabelColumn], values: Float[np.ndarray, "variable row"]
) -> tuple[Table, dict[str, LabelColumn], Float[np.ndarray, "variable retained_row"]]:
    """Drop the rows that lack a label and have no value. A value without a label is an error."""
    unlabeled_mask = np.any([column.codes == BLANK_CODE for column in label_columns.values()], axis=0)
    if not unlabeled_mask.any():
        return table, label_columns, values
    invalid_mask = unlabeled_mask & ~np.isnan(values).all(axis=0)
    if invalid_mask.any():
        row_index = int(invalid_mask.argmax())
        name = next(name for name, column in label_columns.items() if column.codes[row_index] == BLANK_CODE)
        raise ValueError(
            f"{table.format_row_location(row_index)}: there is a value, but no label in column {name!r}. Add "
            "the label, or remove the row if it is a total. If pandas converted the label NA to a missing "
            "value, pass the path of the file instead."
        )

    row_indices = np.flatnonzero(~unlabeled_mask)
    filtered_table = replace(
        table,
        columns={},  # superseded by `label_columns` and `values`
        extra_columns={name: column.iloc[row_indices] for name, column in table.extra_columns.items()},
        format_row_location=lambda row_index: table.format_row_location(int(row_indices[row_index])),
    )
    filtered_columns = {name: column.select_rows(row_indices) for name, column in label_columns.items()}
    return filtered_table, filtered_columns, values[:, row_indices]


def _build_label_axis(
    table: Table,
    dim: str,
    column: LabelColumn,
    label_format: LabelFormat,
    as_text: bool,
    fill_missing_timestamps: bool,
) -> Axis:
    def format_label_location(code: int) -> str:
        return f"{table.format_row_location(column.find_first_row(code))}, column {dim!r}"

    if as_text:
        return build_text_axis(column)
    with add_source_location(format_label_location):
        return build_axis(dim, column, label_format, fill_missing_timestamps)
