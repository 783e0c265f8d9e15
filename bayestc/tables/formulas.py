"""Reversible escaping of CSV text that a spreadsheet would evaluate as a formula."""

import re

# Signed numbers are not formulas. Leading apostrophes match, so that text which already looks escaped is
# escaped again and `unescape_formula` inverts `escape_formula`.
_FORMULA_PATTERN = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?\Z)'*\s*[=+\-@].", re.DOTALL)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text[1:]) else text
