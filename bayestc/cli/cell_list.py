"""Reading of the table of cells that --cells names."""

from argparse import Namespace

import numpy as np
import xarray as xr
from jaxtyping import Int

from bayestc.data.labels import format_labels
from bayestc.results.selection import match_labels
from bayestc.tables.errors import add_source_location
from bayestc.tables.label_parsing import find_labels_by_value
from bayestc.tables.labels import BLANK_CODE, LabelFormat, factorize_labels
from bayestc.tables.reading import Table, read_table


def read_cell_list(options: Namespace, template: xr.DataArray) -> Int[np.ndarray, "cell mode"]:
    """Return the index in `template` of each cell that --cells lists, skipping empty rows."""
    dims = [str(dim) for dim in template.dims]
    table = read_table(options.cells, dims, encoding=options.encoding or "utf-8")
    label_format = LabelFormat(options.date_format, options.decimal, table.default_decimal_separator)
    multi_index = np.stack([_find_label_indices(table, template, dim, label_format) for dim in dims], axis=1)

    blank_mask = multi_index == BLANK_CODE
    empty_row_mask = blank_mask.all(axis=1)
    missing_labels = np.argwhere(blank_mask & ~empty_row_mask[:, None])
    if len(missing_labels):
        row_index, axis = missing_labels[0].tolist()
        raise ValueError(
            f"{table.format_row_location(row_index)}: there is no label in column {dims[axis]!r}. Add the "
            "label, or remove the row."
        )
    if empty_row_mask.all():
        raise ValueError(f"{options.cells} lists no cell. Add one row for each cell to write.")
    return multi_index[~empty_row_mask]


def _find_label_indices(
    table: Table, template: xr.DataArray, dim: str, label_format: LabelFormat
) -> Int[np.ndarray, " row"]:
    """Return each row's index along `dim`, or `BLANK_CODE` for a blank cell.

    Labels are matched by their text if all of them match, and otherwise by their parsed time or number.
    """
    column = factorize_labels(table.columns[dim], table.has_escaped_formulas)
    text = column.format_categories()

    def format_label_location(code: int) -> str:
        return table.format_row_location(column.find_first_row(code))

    def find_by_value() -> Int[np.ndarray, " category"]:
        with add_source_location(format_label_location):
            return find_labels_by_value(column, label_format, template.get_index(dim))

    def make_unknown_label_error(code: int) -> ValueError:
        return ValueError(
            f"{format_label_location(code)}: the data has no {dim} {text[code]!r}. Write the label as the "
            "data does, or add a row with that label and a blank value to the data."
        )

    text_indices = format_labels(template, dim).get_indexer(text)
    indices = match_labels(text_indices, find_by_value, make_unknown_label_error)
    return np.append(indices, BLANK_CODE)[column.codes]
