"""Errors that identify an invalid table cell."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from jaxtyping import Bool

MAX_QUOTED_LENGTH = 80  # characters of a cell or row that a message quotes


class CellError(ValueError):
    """An invalid element of `text`, reported by a parser that does not know its source location.

    `index` is the position of the first element that `invalid_mask` selects.
    """

    def __init__(
        self, invalid_mask: Bool[np.ndarray | pd.Series, " cell"], text: pd.Series, description: str
    ) -> None:
        self.index = int(np.argmax(invalid_mask))
        super().__init__(f"{str(text.iloc[self.index])[:MAX_QUOTED_LENGTH]!r} {description}")


@contextmanager
def add_source_location(format_location: Callable[[int], str]) -> Iterator[None]:
    """Re-raise a `CellError` as a `ValueError` prefixed with ``format_location(error.index)``."""
    try:
        yield
    except CellError as error:
        raise ValueError(f"{format_location(error.index)}: {error}") from None
