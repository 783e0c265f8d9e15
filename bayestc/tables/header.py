"""Matching of requested column names against the header row of a table."""

from collections.abc import Iterable, Sequence

from bayestc.tables.text import casefold_name, normalize_text

MAX_HEADER_SEARCH_ROWS = 100
_MAX_REPORTED_COLUMNS = 30
_MAX_REPORTED_NAME_LENGTH = 40


def count_matching_names(column_names: Sequence[str], row: Iterable[object]) -> int:
    """Count the `column_names` that occur in a candidate header row, ignoring case and spacing."""
    row_keys = {casefold_name(normalize_text(cell)) for cell in row}
    return sum(casefold_name(normalize_text(name)) in row_keys for name in column_names)


def find_columns(column_names: Sequence[str], header: Sequence[str], source_name: str) -> dict[int, str]:
    """Return the requested names by column index. An exact match has priority over a casefolded one."""
    header_keys = [casefold_name(header_name) for header_name in header]
    names_by_index: dict[int, str] = {}
    for name in column_names:
        normalized_name = normalize_text(name)
        matches = _find_all(normalized_name, header) or _find_all(casefold_name(normalized_name), header_keys)
        if not matches:
            raise ValueError(
                f"There is no column {name!r} in {source_name}. Its columns are: {_format_header(header)}."
            )
        if len(matches) > 1:
            raise ValueError(
                f"There are {len(matches)} columns named {name!r} in {source_name}. Rename all but one."
            )
        if matches[0] in names_by_index:
            raise ValueError(f"Column {name!r} is named twice in `dims` and `value`. Name each column once.")
        names_by_index[matches[0]] = name
    return names_by_index


def _find_all(name: str, header: Sequence[str]) -> list[int]:
    return [index for index, header_name in enumerate(header) if header_name == name]


def _format_header(header: Sequence[str]) -> str:
    names = [name[:_MAX_REPORTED_NAME_LENGTH] for name in header[:_MAX_REPORTED_COLUMNS] if name]
    return ", ".join(map(repr, names)) or "none"
