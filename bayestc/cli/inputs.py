"""Reading of the input file: a table, a netCDF file or an .npy array."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from bayestc.cli.arguments import TABLE_KEYWORDS, get_flag, get_specified_options
from bayestc.data.input_checks import to_data_array
from bayestc.data.observations import DenseObservations
from bayestc.data.sentinels import mask_declared_values
from bayestc.data.sparse import SparseTensor
from bayestc.netcdf.schema import RootKey
from bayestc.results.diagnostics import CompletionWarning
from bayestc.tables.conversion import from_table
from bayestc.tables.formats import TABLE_SUFFIXES

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")
_ARRAY_KEYWORDS = ("missing", "detect_sentinels")  # the keywords of a table that also apply to an array
_CELL_LIST_KEYWORDS = ("date_format", "decimal", "encoding")  # these also apply to the table of --cells

type Tensor = xr.DataArray | SparseTensor


def check_file_exists(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check its name and directory.")


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.DataTree]:
    try:
        tree = xr.open_datatree(path)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read as netCDF. Check its format, and that it is not truncated."
        ) from error
    with tree:
        yield tree


def is_saved_fit(tree: xr.DataTree) -> bool:
    return RootKey.FORMAT_VERSION in tree.attrs


def read_data(options: Namespace) -> Tensor:
    """Read the --value columns or variables of the input file."""
    if options.file.suffix.lower() in TABLE_SUFFIXES:
        return _read_table(options, options.value)
    array = _read_array(options, options.value)
    if options.dims:
        array = _transpose_to_dims(array, options.dims, options.file)
    return _mask_na_values(array, options.missing or (), options.file)


def read_exposure(options: Namespace) -> Tensor:
    """Read the --exposure column or variable of the input file. A variable may lack some of --dims."""
    if options.file.suffix.lower() in TABLE_SUFFIXES:
        return _read_table(options, [options.exposure])
    return _mask_na_values(_read_array(options, [options.exposure]), options.missing or (), options.file)


def _read_table(options: Namespace, column_names: Sequence[str] | None) -> Tensor:
    if not (options.dims and column_names):
        raise ValueError("A table needs --dims, the columns that label a cell, and --value.")
    value = column_names[0] if len(column_names) == 1 else column_names
    dims = (
        options.dims if options.time in (None, "variable", *options.dims) else [*options.dims, options.time]
    )
    return from_table(options.file, dims, value, **get_specified_options(options, TABLE_KEYWORDS))


def _read_array(options: Namespace, variable_names: Sequence[str] | None) -> xr.DataArray:
    path = options.file
    suffix = path.suffix.lower()
    if suffix not in (*NETCDF_SUFFIXES, ".npy"):
        raise ValueError(f"Cannot read {path.name}. Pass a {', '.join(TABLE_SUFFIXES)}, .nc or .npy file.")
    _check_no_table_flags(options)
    if suffix in NETCDF_SUFFIXES:
        return _read_netcdf(path, variable_names, detect_sentinels=options.detect_sentinels is not False)
    if options.exposure:
        raise ValueError("An .npy file has no column for --exposure. Use a table or a netCDF file.")
    return _read_npy(path, options.dims)


def _check_no_table_flags(options: Namespace) -> None:
    """Reject the flags that would have no effect on an array."""
    applicable_keywords = (*_ARRAY_KEYWORDS, *_CELL_LIST_KEYWORDS) if options.cells else _ARRAY_KEYWORDS
    for keyword in get_specified_options(options, TABLE_KEYWORDS):
        if keyword not in applicable_keywords:
            raise ValueError(f"{get_flag(keyword)} is for tables only. Omit it for {options.file.name}.")


def _transpose_to_dims(array: xr.DataArray, dims: Sequence[str], path: Path) -> xr.DataArray:
    """Reorder the dimensions as in --dims, which may omit the dimension "variable"."""
    expected_dims = [str(dim) for dim in array.dims if dim != "variable" or dim in dims]
    if sorted(dims) != sorted(expected_dims):
        raise ValueError(
            f"--dims is {list(dims)}, but {path.name} has the dimensions {list(array.dims)}. List those, or "
            "omit --dims."
        )
    return array.transpose(*dims, ...)


def _mask_na_values(array: xr.DataArray, na_values: Sequence[str], path: Path) -> xr.DataArray:
    for na_value in na_values:
        try:
            # Unlike `where` alone, this retains the encoding, by which a valid range is unpacked.
            array = array.copy(data=array.where(array != float(na_value)).data)
        except ValueError:
            raise ValueError(
                f"--missing is {na_value!r}, but {path.name} is numeric. Pass a number."
            ) from None
    return array


def _read_npy(path: Path, dims: Sequence[str] | None) -> xr.DataArray:
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{path} is not a numeric array, and pickles are never loaded. Save floats with numpy.save."
        ) from error
    if dims and not len(dims) == len(set(dims)) == values.ndim:
        raise ValueError(
            f"{path.name} has the shape {values.shape}. Pass {values.ndim} distinct names in --dims."
        )
    return xr.DataArray(values, dims=dims)


def _read_netcdf(path: Path, variable_names: Sequence[str] | None, detect_sentinels: bool) -> xr.DataArray:
    """Read the named variables. By default read the only non-scalar one, if it has several dimensions."""
    with open_netcdf(path) as tree:
        if is_saved_fit(tree):
            raise ValueError(f"{path.name} is a saved fit, not data. Pass it to `bayestc report`.")
        dataset = tree.to_dataset()
        variables = {str(name): variable for name, variable in dataset.data_vars.items() if variable.ndim}
        if not variable_names and len(variables) == 1:
            variable_names = [name for name, variable in variables.items() if variable.ndim > 1]
        if not variable_names or set(variable_names) - variables.keys():
            raise ValueError(
                f"{path.name} has the variables {list(variables)}. Select from them with --value."
            )
        if len({frozenset(variables[name].dims) for name in variable_names}) > 1:
            raise ValueError(
                f"The variables {variable_names} have different dimensions. Complete each one separately."
            )
        if len(variable_names) == 1:
            return variables[variable_names[0]].load()
        if detect_sentinels:  # the stacked array does not have the attributes of its variables
            dataset = dataset.assign(
                {name: _mask_declared_values(variables[name]) for name in variable_names}
            )
        return dataset[variable_names].to_dataarray(name="value").transpose(..., "variable").load()


def _mask_declared_values(variable: xr.DataArray) -> xr.DataArray:
    array = to_data_array(variable)
    observations, messages = mask_declared_values(DenseObservations.from_array(array), variable)
    for message in messages:
        warnings.warn(f"In {variable.name!r}: {message}", CompletionWarning, stacklevel=1)
    return observations.array
