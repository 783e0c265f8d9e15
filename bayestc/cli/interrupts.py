"""SIGINT handling that ends the command even if the `KeyboardInterrupt` is caught or discarded."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Timer

_RESEND_DELAY_SECONDS = 0.01


@contextmanager
def handle_sigint() -> Iterator[None]:
    """After SIGINT, exit the block with `KeyboardInterrupt`, even if it was caught or replaced inside."""
    interrupted = Event()
    previous_hook = sys.unraisablehook

    def raise_interrupt(*args: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        # Python prints and discards an exception raised in a garbage collection callback, which JAX has.
        if unraisable.exc_type is KeyboardInterrupt:
            Timer(_RESEND_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous_hook(unraisable)

    previous_handler = signal.signal(signal.SIGINT, raise_interrupt)
    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        sys.unraisablehook = previous_hook
        if interrupted.is_set():
            raise KeyboardInterrupt
