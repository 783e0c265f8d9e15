"""Normalization of the text of table cells."""

import unicodedata

import pandas as pd

TEXT_DTYPE = pd.StringDtype("pyarrow")
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def normalize_text(cell: object) -> str:
    """Return the text of a cell in NFC form, without NUL, non-breaking spaces or surrounding whitespace."""
    text = str(cell).replace("\0", "")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip("\ufeff\u200b")
    return text.strip()


def casefold_name(name: str) -> str:
    """Return a comparison key that ignores case, spacing, character width and typographic punctuation."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().translate(_ASCII_PUNCTUATION).split())
