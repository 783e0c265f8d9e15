"""CSV and TSV files: header and delimiter detection, parsing into columns, and line numbers of rows."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayestc.tables.errors import MAX_QUOTED_LENGTH
from bayestc.tables.formulas import unescape_formula
from bayestc.tables.header import MAX_HEADER_SEARCH_ROWS, count_matching_names
from bayestc.tables.numbers import NA_VALUES
from bayestc.tables.text import TEXT_DTYPE, normalize_text

_DELIMITERS = ",;\t|"
_BYTE_ORDER_MARK = "\ufeff"
_REPLACEMENT_CHARACTER = "\ufffd"
_SAMPLE_ROW_COUNT = 100


@dataclass(frozen=True)
class DelimitedFile:
    """A text file whose delimiter and header row are known."""

    path: Path
    encoding: str
    delimiter: str
    header: list[str]
    header_end_line: int  # the number of the last line of the header, from 1
    is_padded: bool  # whether a space follows a delimiter in the header

    @classmethod
    def from_path(cls, path: Path, encoding: str, column_names: Sequence[str]) -> Self:
        """Take as the header the first row, under any delimiter, that contains the most `column_names`."""
        with _open_text(path, encoding) as file:
            lines = list(islice(file, MAX_HEADER_SEARCH_ROWS))
        if not "".join(lines).strip(f"{_BYTE_ORDER_MARK} \n"):
            raise ValueError(f"{path.name} is empty.")
        lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)

        candidates = []
        for delimiter in _DELIMITERS:
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            try:
                for fields in reader:
                    header = [unescape_formula(normalize_text(field)) for field in fields]
                    is_padded = f"{delimiter} " in lines[reader.line_num - 1]
                    candidate = cls(path, encoding, delimiter, header, reader.line_num, is_padded)
                    if count_matching_names(column_names, header) == len(column_names):
                        return candidate
                    candidates.append(candidate)
            except csv.Error as error:
                raise ValueError(
                    f"line {reader.line_num} of {path.name} cannot be parsed as a row: {error}."
                ) from None

        def score_candidate(candidate: DelimitedFile) -> tuple[int, bool, int]:
            match_count = count_matching_names(column_names, candidate.header)
            return match_count, len(candidate.header) > 1, -candidate.header_end_line

        return max(candidates, key=score_candidate)

    def read_sample(self) -> pd.DataFrame:
        """Return the first rows below the header as text, with column indices as column names."""
        records = islice(self._iterate_records(), _SAMPLE_ROW_COUNT)
        rows = [fields for _, fields in records if len(fields) == len(self.header)]
        return pd.DataFrame(rows, columns=range(len(self.header)), dtype=TEXT_DTYPE)

    def read_body(
        self, categorical_indices: Collection[int], numeric_indices: Collection[int], decimal_separator: str
    ) -> pd.DataFrame:
        """Return the rows below the header.

        The columns at `categorical_indices` are dictionary-encoded. Those at `numeric_indices` are float64
        if pyarrow can parse the file without preprocessing. All other columns are text.
        """
        categorical_type = pa.dictionary(pa.int32(), pa.string())
        text_types = {
            str(index): categorical_type if index in categorical_indices else pa.large_string()
            for index in range(len(self.header))
        }
        body = None
        if self.encoding == "utf-8" and not self.is_padded:
            numeric_types = {str(index): pa.float64() for index in numeric_indices}
            with suppress(pa.ArrowInvalid):
                body = self._read_strictly(text_types | numeric_types, decimal_separator)
        if body is None:
            body = self._read_leniently(text_types)

        # An unclosed quote in the last column absorbs the following rows without changing the field count.
        last_column = body.columns[-1]
        if last_column.type != pa.float64() and any(map(_contains_line_break, last_column.chunks)):
            self._check_records()
        return body.to_pandas(types_mapper=_to_pandas_dtype)

    def format_row_location(self, row_index: int) -> str:
        line_numbers = (
            line_number for line_number, fields in self._iterate_records() if len(fields) == len(self.header)
        )
        return f"line {next(islice(line_numbers, row_index, None))} of {self.path.name}"

    def _read_strictly(self, column_types: dict[str, pa.DataType], decimal_separator: str) -> pa.Table:
        """Parse a well-formed file. This needs no Python callback, so pyarrow uses all cores."""
        return pyarrow.csv.read_csv(
            self.path,
            pyarrow.csv.ReadOptions(column_names=list(column_types), skip_rows=self.header_end_line),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=column_types, null_values=list(NA_VALUES), decimal_point=decimal_separator
            ),
        )

    def _read_leniently(self, column_types: dict[str, pa.DataType]) -> pa.Table:
        """Parse on one thread, accepting any encoding, padding, blank rows and quoted line breaks."""
        try:
            return pyarrow.csv.read_csv(
                self._read_without_padding(),
                pyarrow.csv.ReadOptions(
                    column_names=list(column_types), skip_rows=self.header_end_line, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=self._handle_invalid_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=column_types),
            )
        except pa.ArrowInvalid as error:
            self._check_records()
            raise ValueError(f"{self.path.name} has no readable rows below its header.") from error

    def _handle_invalid_row(self, row: pyarrow.csv.InvalidRow) -> str:
        """Tell pyarrow to skip a row with the wrong field count if it is blank, and to fail otherwise."""
        return "error" if row.text.strip(f"{self.delimiter} \t") else "skip"

    def _read_without_padding(self) -> pa.BufferReader:
        """Return the file as UTF-8 without spaces before opening quotes, which pyarrow would read as text."""
        delimiter = re.escape(self.delimiter)
        with _open_text(self.path, self.encoding) as file:
            text = re.sub(rf'{delimiter} +(?="(?:[^"]|"[{delimiter}\n]))', self.delimiter, file.read())
        return pa.BufferReader(f"{text}\n".encode())

    def _check_records(self) -> None:
        """Raise for the first record that has an unclosed quote, or is not blank and has a wrong length."""
        for line_number, fields in self._iterate_records(strict=True):
            if len(fields) != len(self.header) and "".join(fields).strip():
                row_text = self.delimiter.join(fields)[:MAX_QUOTED_LENGTH]
                raise ValueError(
                    f"line {line_number} of {self.path.name}: {row_text!r} has {len(fields)} field(s), but "
                    f"the header has {len(self.header)}. Remove footnotes, and quote any field that contains "
                    f"{self.delimiter!r}."
                )

    def _iterate_records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line number and the fields of each record below the header.

        This is slow, so it is used only to sample the file and to locate errors.
        """
        line_number = self.header_end_line + 1
        with _open_text(self.path, self.encoding) as file:
            body_lines = islice(file, self.header_end_line, None)
            reader = csv.reader(body_lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
            try:
                for fields in reader:
                    yield line_number, fields
                    line_number = self.header_end_line + reader.line_num + 1
            except csv.Error:
                raise ValueError(
                    f"line {line_number} of {self.path.name}: a quote is not closed at the end of its field."
                ) from None


def _to_pandas_dtype(arrow_type: pa.DataType) -> pd.api.extensions.ExtensionDtype:
    return TEXT_DTYPE if arrow_type == pa.large_string() else pd.ArrowDtype(arrow_type)


def _contains_line_break(chunk: pa.Array) -> bool:
    strings = chunk.dictionary if isinstance(chunk, pa.DictionaryArray) else chunk
    *_, data_buffer = strings.buffers()
    return any(line_break in bytes(data_buffer or b"") for line_break in (b"\n", b"\r"))


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open `path`, converting decoding errors into a `ValueError` with the line number."""
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except LookupError:
        raise ValueError(f"Unknown encoding={encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
    except UnicodeError:
        text = path.read_bytes().decode(encoding, errors="replace")
        line_number = text.count("\n", 0, text.find(_REPLACEMENT_CHARACTER)) + 1
        raise ValueError(
            f"line {line_number} of {path.name} is not {encoding} text. Save the file as UTF-8, "
            "or pass its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
