from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from bayestc.runtime.memory import get_free_memory, require_memory
from tests.helpers import complete_quietly


@pytest.fixture
def cgroup_limit(monkeypatch, tmp_path):
    """Simulate an unlimited cgroup whose parent allows 0.2 GB above the current resident memory."""
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text(f"{psutil.Process().memory_info().rss + 2 * 10**8}\n")
    monkeypatch.setattr("bayestc.runtime.memory.PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr("bayestc.runtime.memory.CGROUP_ROOT", tmp_path)


def test_free_memory_without_cgroup_is_available_system_memory(monkeypatch, tmp_path):
    monkeypatch.setattr("bayestc.runtime.memory.PROCESS_CGROUP_FILE", tmp_path / "missing")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    assert get_free_memory() == 10**8


def test_free_memory_respects_limit_of_parent_cgroup(cgroup_limit):
    assert get_free_memory() == pytest.approx(2e8, abs=1e8)


def test_complete_raises_memory_error_under_cgroup_limit(cgroup_limit):
    with pytest.raises(MemoryError, match=r"and 0\.[0-3] GB is free"):
        complete_quietly(np.ones((2000, 2000)))


def test_require_memory_reports_sizes_and_remedy():
    require_memory(1e8, 1e8, "memory", "Reduce `draws`.")
    with pytest.raises(MemoryError, match=r"about 0\.4 GB of memory, and 0\.1 GB is free\. Reduce `draws`"):
        require_memory(4e8, 1e8, "memory", "Reduce `draws`.")
