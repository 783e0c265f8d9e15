import signal
import threading
import time
from itertools import count

import numpy as np
import pytest

import bayestc
from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from tests.datasets import make_product_tensor
from tests.helpers import FAST_OPTIONS, complete_quietly


def schedule_interrupt(monkeypatch, draw_index, signal_count=1):
    """Send SIGINT to this process during the given draw."""
    sample_draw = KroneckerEmpiricalBayes.sample_draw
    call_indices = count()

    def interrupt_draw(*args):
        if next(call_indices) == draw_index:
            for _ in range(signal_count):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.2)
        return sample_draw(*args)

    monkeypatch.setattr(KroneckerEmpiricalBayes, "sample_draw", interrupt_draw)


@pytest.fixture
def sigint_handler():
    """A process that was started in the background ignores SIGINT by default."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.parametrize("signal_count", [1, 2])
def test_interrupted_sampling_returns_result_of_shorter_run(monkeypatch, sigint_handler, signal_count):
    schedule_interrupt(monkeypatch, 20, signal_count)
    with pytest.warns(bayestc.CompletionWarning, match="interrupted"):
        result = bayestc.complete(make_product_tensor(), draws=10_000, **FAST_OPTIONS)
    draw_count = result["posterior"].sizes["draw"]
    assert 10 < draw_count < 100
    expected = complete_quietly(make_product_tensor(), draws=draw_count, **FAST_OPTIONS)
    assert result["posterior"].equals(expected["posterior"])
    assert result["completion"].equals(expected["completion"])


def test_interrupt_during_first_draw_raises(monkeypatch, sigint_handler):
    schedule_interrupt(monkeypatch, 0)
    with pytest.raises(KeyboardInterrupt):
        complete_quietly(make_product_tensor(), **FAST_OPTIONS)


def test_non_finite_draw_raises(monkeypatch):
    sample_draw = KroneckerEmpiricalBayes.sample_draw

    def sample_nan_draw(*args):
        draw = sample_draw(*args)
        return draw._replace(signal=np.asarray(draw.signal) * np.nan)

    monkeypatch.setattr(KroneckerEmpiricalBayes, "sample_draw", sample_nan_draw)
    with pytest.raises(FloatingPointError, match=r"not finite.*another `model`"):
        complete_quietly(make_product_tensor(), **FAST_OPTIONS)


@pytest.mark.parametrize("progress", [None, True])
def test_progress_bar_is_hidden_outside_terminal_unless_requested(capsys, progress):
    complete_quietly(make_product_tensor(), progress=progress, **FAST_OPTIONS)
    output = capsys.readouterr()
    assert not output.out
    assert ("Sampling" in output.err) == bool(progress)
