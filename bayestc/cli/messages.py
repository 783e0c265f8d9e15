"""Messages, warnings and log records on stderr, one line each."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from bayestc.cli.arguments import FIT_KEYWORDS, NEGATED_KEYWORDS, TABLE_KEYWORDS, get_flag

_KEYWORD_NAMES = "|".join([*FIT_KEYWORDS, *TABLE_KEYWORDS, "exclude", "exposure", "level"])
# Text in brackets matches without a group and is not rewritten, because it holds the labels of a cell, as in
# [model='A', level=3]. An unquoted value is not matched, because it may be the label of a slice.
_KEYWORD_PATTERN = re.compile(
    r"\[(?:'[^']*'|[^\]'])*\]"
    rf"|`({_KEYWORD_NAMES})`"
    rf"|\b({_KEYWORD_NAMES})=(?:('[^']*')|(?=[ .,]|$))"
    rf"|\b({'|'.join(NEGATED_KEYWORDS)})=False\b"
    r"|\b(validation)=(0)\b"
)


def print_message(text: str) -> None:
    """Print `text` on stderr as one line, with spaces for any control characters in labels or file names."""
    line = "".join(character if character.isprintable() else " " for character in text)
    print(f"bayestc: {line}", file=sys.stderr, flush=True)


def rewrite_keywords_as_flags(text: str) -> str:
    """Rewrite the Python keywords in a library message as flags: combine='sum' becomes --combine 'sum'."""

    def format_flag(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match.group()
        name, *values = filter(None, match.groups())
        return " ".join([get_flag(name), *values])

    return _KEYWORD_PATTERN.sub(format_flag, text)


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print Python warnings with `print_message` within the block."""

    def print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
        print_message(f"warning: {rewrite_keywords_as_flags(str(message))}")

    with warnings.catch_warnings():
        warnings.showwarning = print_warning
        yield


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            print_message(self.format(record))
        except Exception:  # as in `logging.StreamHandler`: a logging failure must not abort the command
            self.handleError(record)


@contextmanager
def print_log_records() -> Iterator[None]:
    """Print the INFO records of the ``bayestc`` logger within the block, and then restore the logger."""
    logger = logging.getLogger("bayestc")
    previous_level = logger.level
    previous_propagate = logger.propagate
    handler = _MessageHandler(logging.INFO)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a handler of the root logger would print each record again, unsanitized
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
        handler.close()
