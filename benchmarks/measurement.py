"""Measure the time and the peak memory of a call."""

import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

MIN_CACHED_COMPILE_SECONDS = 0.05  # the threshold that bayestc sets for its own cache directory


class TimedResult(NamedTuple):
    result: Any
    seconds: float


class ProcessMeasurement(NamedTuple):
    result: Any  # of the last call
    call_seconds: list[float]  # of each call, in order; the first includes compilation
    peak_gigabytes: float  # of the whole process, including imports


def time_call(function, *args, **kwargs):
    """Return the result of `function` and the wall-clock time of the call."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return TimedResult(result, time.perf_counter() - start_time)


def time_repeated_call(function, *args, repeat_count=1, **kwargs):
    """Call `function` once to fill its caches, and return the fastest of `repeat_count` further calls."""
    function(*args, **kwargs)
    calls = (time_call(function, *args, **kwargs) for _ in range(repeat_count))
    return min(calls, key=lambda call: call.seconds)


def measure_in_subprocess(function, *args, call_count=1, cache_directory=None):
    """Call `function` in a new process, whose compilation cache is empty unless `cache_directory` is set."""
    with tempfile.TemporaryDirectory() as empty_directory:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache_directory or empty_directory
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = str(MIN_CACHED_COMPILE_SECONDS)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            return executor.submit(_measure_calls, function, args, call_count).result()


def _measure_calls(function, args, call_count):
    calls = [time_call(function, *args) for _ in range(call_count)]
    return ProcessMeasurement(calls[-1].result, [call.seconds for call in calls], _read_peak_gigabytes())


def _read_peak_gigabytes():
    """Return Linux's peak resident set size. `ru_maxrss` would start from that of the parent process."""
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e9
