"""Rendering of sections as terminal text and as HTML."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayestc.results.report.sections import Section

_LINE_LENGTH = 100
_INDENT = "  "
_CODE_SPAN_PATTERN = re.compile(r"`([a-z_]+)`")


def render_template(template_name: str, **context: Any) -> str:
    """Render an HTML template. All values are escaped, so that labels cannot inject markup."""
    environment = Environment(
        loader=PackageLoader("bayestc.results.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["split_code_spans"] = _CODE_SPAN_PATTERN.split
    return environment.get_template(template_name).render(context)


def render_text(section: Section) -> str:
    lines = []
    for paragraph in (section.answer, *section.details):
        lines += textwrap.wrap(paragraph, _LINE_LENGTH - len(_INDENT))
    if section.table is not None:
        lines += ["", *_render_table(section.table, section.numeric_columns)]
    body = "\n".join(_replace_control_characters(line) for line in lines)
    heading = f"{section.question} (needs care)" if section.has_warning else section.question
    return f"{heading}\n{textwrap.indent(body, _INDENT)}"


def _render_table(table: pd.DataFrame, numeric_columns: Sequence[str]) -> list[str]:
    """Return the header and the rows, with each column padded to one width."""
    columns = []
    for header, values in table.items():
        cells = [header, *values]
        width = max(map(len, cells))
        pad_cell = str.rjust if header in numeric_columns else str.ljust
        columns.append([pad_cell(cell, width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _replace_control_characters(line: str) -> str:
    """Replace unprintable characters with spaces, so that a label cannot send escape codes to a terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
