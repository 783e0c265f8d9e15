"""Run tasks concurrently on the CPU cores and the local devices."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

import jax

from bayestc.runtime.devices import use_full_precision

SERIAL_EXECUTION = ContextVar("serial_execution", default=False)


@contextmanager
def serial_execution(enabled: bool) -> Iterator[None]:
    """If `enabled`, make `parallel_map` run its tasks one at a time and in order.

    Devices across which the cells are sharded must execute the same collective operations in the same order.
    """
    token = SERIAL_EXECUTION.set(enabled)
    try:
        yield
    finally:
        SERIAL_EXECUTION.reset(token)


def count_workers(task_count: int) -> int:
    """Return the number of threads that `parallel_map` uses for `task_count` tasks."""
    if SERIAL_EXECUTION.get():
        return 1
    return min(task_count, os.process_cpu_count() or 1)


def list_devices() -> Sequence[jax.Device | None]:
    """Return the devices to which tasks are assigned round-robin. None leaves the placement to JAX."""
    default_device = jax.config.jax_default_device
    if default_device or SERIAL_EXECUTION.get() or jax.local_device_count() == 1:
        return [default_device]
    return jax.local_devices()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], stop_event: Event | None = None
) -> list[Result]:
    """Apply `function` to every item in a thread pool, and return the results in the order of `items`.

    On any exception, including `KeyboardInterrupt`, set `stop_event`, cancel the pending tasks, wait for the
    running ones and re-raise.
    """
    devices = list_devices()

    def run_task(task_index: int, item: Item) -> Result:
        with use_full_precision(), jax.default_device(devices[task_index % len(devices)]):
            return function(item)

    with ThreadPoolExecutor(max(count_workers(len(items)), 1)) as executor:
        try:
            futures = [executor.submit(run_task, task_index, item) for task_index, item in enumerate(items)]
            finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
            for future in futures:
                if future in finished:
                    future.result()  # raises a failure without waiting for the earlier tasks
            return [future.result() for future in futures]
        except BaseException:
            if stop_event is not None:
                stop_event.set()
            executor.shutdown(wait=False, cancel_futures=True)
            raise
