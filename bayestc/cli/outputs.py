"""Validation of the output paths before the fit, and writing of the completed data after it."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Int

from bayestc.cli.inputs import NETCDF_SUFFIXES
from bayestc.runtime.files import write_atomically
from bayestc.tables.writing import XLSX_MAX_ROWS, write_table

_ESTIMATE_VARIABLES = ("observed", "mean", "sd", "predictive_sd", "lower", "upper", "support", "median")


class OutputSpec(NamedTuple):
    """An output flag, its value (None if it was not specified), and the suffixes that it accepts."""

    flag: str
    path: Path | None
    suffixes: Collection[str]


def check_outputs(outputs: Iterable[OutputSpec], input_paths: Iterable[Path] = ()) -> None:
    """Check that each output is writable, has a valid suffix, and overwrites no input or other output."""
    reserved_paths = dict.fromkeys(input_paths, "the input")
    for flag, path, suffixes in outputs:
        if path is None:
            continue
        for reserved_path, description in reserved_paths.items():
            if _is_same_file(path, reserved_path):
                raise ValueError(f"{flag} {path} would overwrite {description}. Choose another path.")
        if path.exists() and not path.is_file():
            raise ValueError(f"{flag} {path} is a directory or a device. Pass the path of a regular file.")
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{flag} {path} must end in {' or '.join(suffixes)}.")
        _check_writable(path)
        reserved_paths[path] = f"the file of {flag}"


def check_row_limit(path: Path, row_count: int) -> None:
    if path.suffix.lower() == ".xlsx" and row_count > XLSX_MAX_ROWS:
        raise ValueError(
            f"The result has {row_count:,} rows, but an xlsx sheet is limited to {XLSX_MAX_ROWS:,}. Write a "
            ".csv or .parquet file."
        )


def write_completed_data(
    result: xr.DataTree,
    path: Path,
    level: float,
    template: xr.DataArray,
    multi_index: Int[np.ndarray, "cell mode"],
    label_names: Sequence[str],
) -> None:
    """Write the cells at `multi_index` to a table, or every cell to a netCDF file.

    `label_names` are the columns in --dims. Those that became auxiliary coordinates of `template` are
    restored as columns of the table.
    """
    if path.suffix.lower() in NETCDF_SUFFIXES:
        _write_netcdf(result, path, level)
        return
    frame = result.bayestc.to_frame(multi_index, level)
    for column_index, name in enumerate(label_names):
        if name not in template.dims and name in template.coords:
            coordinate = template[name]
            axis = template.get_axis_num(coordinate.dims[0])
            column_name = f"{name}_" if name in frame else name
            frame.insert(column_index, column_name, coordinate.values[multi_index[:, axis]])
    write_table(frame, path)


def _is_same_file(path: Path, other_path: Path) -> bool:
    """Return whether two paths, which need not exist, are equal or are links to one file."""
    if path.resolve() == other_path.resolve():
        return True
    return path.exists() and other_path.exists() and path.samefile(other_path)


def _check_writable(path: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bayestc-") as temporary_directory:
            Path(temporary_directory, path.name).touch()
    except OSError as error:
        raise OSError(f"Cannot write {path} in the directory {path.parent}: {error.strerror}.") from error


def _write_netcdf(result: xr.DataTree, path: Path, level: float) -> None:
    completion = result["completion"].to_dataset()
    template = completion["mean"]
    value_name = "value_" if "value" in completion.coords else "value"
    for name, array in {value_name: result.bayestc.filled(), **result.bayestc.interval(level)}.items():
        completion[name] = template.copy(data=array.values)
    dataset = completion[[value_name, *_ESTIMATE_VARIABLES]].assign_attrs(level=level)
    with write_atomically(path) as temporary_path:
        dataset.to_netcdf(temporary_path, engine="h5netcdf")
