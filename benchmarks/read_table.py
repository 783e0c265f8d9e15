"""Time `from_table` against `pandas.read_csv` on a million-row CSV. Exit with 1 if it takes twice as long."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from bayestc.tables import from_table

DIMS = ["date", "station", "sensor"]
SEPARATOR_PAIRS = ((",", "."), (";", ","))  # (field separator, decimal separator)
REPEAT_COUNT = 7
MAX_TIME_RATIO = 2


def make_shuffled_table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=1000).astype(str)
    stations = [f"station {index}" for index in range(100)]
    frame = pd.MultiIndex.from_product([dates, stations, range(10)], names=DIMS).to_frame(index=False)
    frame["region"] = "region " + frame["station"].str[-1]
    missing_mask = rng.random(len(frame)) < 0.1
    frame["value"] = np.where(missing_mask, np.nan, rng.normal(50, 20, len(frame)).round(4))
    return frame.sample(frac=1, random_state=0)


def time_reader(read_table: Callable[[], object]) -> tuple[float, float]:
    """Return the wall-clock time and the CPU time of all threads, in seconds."""
    wall_start_time = time.perf_counter()
    cpu_start_time = time.process_time()
    read_table()
    return time.perf_counter() - wall_start_time, time.process_time() - cpu_start_time


def compare_readers(frame: pd.DataFrame, path: Path, separator: str, decimal: str) -> float:
    """Print the shortest times of both readers, and return the ratio of their wall-clock times."""
    frame.to_csv(path, index=False, sep=separator, decimal=decimal)
    readers = (
        lambda: from_table(path, DIMS, "value"),
        lambda: pd.read_csv(path, sep=separator, decimal=decimal),
    )
    timings = [[time_reader(reader) for reader in readers] for _ in range(REPEAT_COUNT)]
    (wall_seconds, cpu_seconds), (pandas_wall_seconds, pandas_cpu_seconds) = np.min(timings, axis=0)
    wall_ratio = wall_seconds / pandas_wall_seconds
    print(
        f"separator {separator!r}, decimal {decimal!r}: from_table {wall_seconds:.2f} s, "
        f"read_csv {pandas_wall_seconds:.2f} s, ratio {wall_ratio:.2f} "
        f"(in processor time {cpu_seconds / pandas_cpu_seconds:.2f})"
    )
    return wall_ratio


def main() -> int:
    frame = make_shuffled_table()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        ratios = [compare_readers(frame, path, separator, decimal) for separator, decimal in SEPARATOR_PAIRS]
    return 1 if max(ratios) >= MAX_TIME_RATIO else 0


if __name__ == "__main__":
    sys.exit(main())
