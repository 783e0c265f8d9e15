"""Command dispatch, and the conversion of exceptions to messages and exit statuses."""

import gc
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache

from bayestc.cli.arguments import build_parser
from bayestc.cli.interrupts import handle_sigint
from bayestc.cli.messages import print_log_records, print_message, print_warnings, rewrite_keywords_as_flags

_EXIT_SUCCESS = 0
_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 130  # 128 + SIGINT, by shell convention
# The library raises these with a message for the user. Any other type indicates a bug.
_EXPECTED_ERRORS = (ValueError, TypeError, OSError, FloatingPointError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default ``sys.argv[1:]``, and return its exit status."""
    options = build_parser().parse_args(argv)
    try:
        with handle_sigint(), print_warnings(), print_log_records() if options.verbose else nullcontext():
            _import_commands()[options.command](options)
    except KeyboardInterrupt:
        print_message("interrupted")
        return _EXIT_INTERRUPTED
    except Exception as error:
        if options.traceback:
            raise
        print_message(f"error: {rewrite_keywords_as_flags(_format_error(error))}")
        return _EXIT_FAILURE
    return _EXIT_SUCCESS


@cache
def _import_commands() -> Mapping[str, Callable[[Namespace], None]]:
    """Import the commands with garbage collection disabled.

    The imports create many long-lived objects. Freezing them excludes them from every later collection,
    including the one at exit.
    """
    gc.disable()
    try:
        from bayestc.cli.commands import COMMANDS
    finally:
        gc.freeze()
        gc.enable()
    return COMMANDS


def _format_error(error: Exception) -> str:
    if isinstance(error, _EXPECTED_ERRORS):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows the stack trace)"
