"""Table input and output: pandas DataFrames and CSV, TSV, Parquet and xlsx files."""

from bayestc.tables.conversion import from_table
from bayestc.tables.formats import TABLE_SUFFIXES
from bayestc.tables.writing import write_table

__all__ = ["TABLE_SUFFIXES", "from_table", "write_table"]
