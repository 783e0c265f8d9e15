"""The supported table file formats."""

from pathlib import Path

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")


def get_table_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, which must be one of `TABLE_SUFFIXES`."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise ValueError(
            f"{path.name!r} is not a table file. Use one of the suffixes {', '.join(TABLE_SUFFIXES)}."
        )
    return suffix
