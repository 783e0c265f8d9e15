import signal
import time
from contextlib import suppress

from bayestc.api import complete
from bayestc.cli import commands
from tests.cli.helpers import FAST_ARGUMENTS, TABLE_ARGUMENTS, list_file_names, run_cli


def test_sigint_during_sampling_writes_only_saved_fit(monkeypatch, capsys):
    def complete_after_interrupt(*args, **kwargs):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return complete(*args, **kwargs)

    monkeypatch.setattr(commands, "complete", complete_after_interrupt)
    assert run_cli(f"complete {TABLE_ARGUMENTS} {FAST_ARGUMENTS} -o out.csv --save fit.nc") == 130
    assert capsys.readouterr().err.endswith("bayestc: interrupted\n")
    assert list_file_names() == {"in.csv", "fit.nc"}


def test_sigint_in_finalizer_interrupts_command(monkeypatch, capsys):
    class InterruptingFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def wait_for_interrupt(*args, **kwargs):
        InterruptingFinalizer()
        for _ in range(500):
            time.sleep(0.01)
        print("not interrupted")

    monkeypatch.setattr(commands, "complete", wait_for_interrupt)
    assert run_cli(f"check {TABLE_ARGUMENTS} -q") == 130
    assert capsys.readouterr() == ("", "bayestc: interrupted\n")
