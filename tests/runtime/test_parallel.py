from threading import Event

import pytest

from bayestc.runtime.parallel import count_workers, parallel_map, serial_execution


def test_parallel_map_preserves_item_order():
    assert parallel_map(str, range(5)) == ["0", "1", "2", "3", "4"]
    assert parallel_map(str, []) == []


def test_parallel_map_sets_stop_event_and_reraises_on_exception():
    stop_event = Event()
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda divisor: 1 / divisor, [1, 0, 2], stop_event)
    assert stop_event.is_set()


def test_serial_execution_uses_one_worker(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 4)
    with serial_execution(True):
        assert count_workers(8) == 1
    assert count_workers(8) == 4


def test_parallel_map_stops_earlier_task_when_later_task_fails(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    stop_event = Event()
    wait_results = []

    def run_task(task_index):
        if task_index == 1:
            raise ZeroDivisionError
        wait_results.append(stop_event.wait(timeout=10))

    with pytest.raises(ZeroDivisionError):
        parallel_map(run_task, range(2), stop_event)
    assert wait_results == [True]
