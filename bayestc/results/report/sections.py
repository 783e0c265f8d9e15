"""The unit of a summary, independent of its output format."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

NO_VALIDATION_ANSWER = (
    "Unknown: no cell was held out. That takes `validation` above 0, and enough observed cells."
)


@dataclass(frozen=True)
class Section:
    """One question about a fit, with its answer. Every string is plain text, which the renderer escapes.

    Attributes
    ----------
    key : str
        Identifies the section, and is its anchor in the HTML report.
    question, answer : str
        The heading, and a reply of one or two sentences.
    has_warning : bool
        Whether the section is marked "needs care".
    details : sequence of str
        Paragraphs that support the answer.
    table : pandas.DataFrame or None
        A table of formatted strings.
    numeric_columns : sequence of str
        The columns of `table` that are aligned to the right.
    """

    key: str
    question: str
    answer: str
    has_warning: bool = False
    details: Sequence[str] = ()
    table: pd.DataFrame | None = None
    numeric_columns: Sequence[str] = ()
