"""Query, check and release the memory of the process."""

import ctypes
import platform
from pathlib import Path

import psutil

# Linux control groups, version 2.
PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_V2_PREFIX = "0::/"

_BYTES_PER_GB = 1e9


def get_free_memory() -> int:
    """Return the available bytes of host memory, within the cgroup limits of a container or a Slurm job."""
    resident_bytes = psutil.Process().memory_info().rss
    remaining_bytes = [limit - resident_bytes for limit in _read_cgroup_limits()]
    return min([psutil.virtual_memory().available, *remaining_bytes])


def _read_cgroup_limits() -> list[int]:
    """Return the memory limits, in bytes, of the cgroup of this process and of its ancestors."""
    if not PROCESS_CGROUP_FILE.exists():
        return []
    limits = []
    for line in PROCESS_CGROUP_FILE.read_text().splitlines():
        if not line.startswith(_CGROUP_V2_PREFIX):
            continue
        cgroup = Path(line.removeprefix(_CGROUP_V2_PREFIX))
        for directory in (cgroup, *cgroup.parents):
            limit_file = CGROUP_ROOT / directory / "memory.max"
            if limit_file.exists() and (limit := limit_file.read_text().strip()) != "max":
                limits.append(int(limit))
    return limits


def release_memory() -> None:
    """Return freed heap memory to the operating system.

    glibc retains freed memory, such as the compiler's, in the arena of each thread until it is trimmed.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def require_memory(required_bytes: float, available_bytes: float, memory_kind: str, remedy: str) -> None:
    """Raise a `MemoryError` that ends with `remedy` if `required_bytes` exceeds `available_bytes`."""
    if required_bytes > available_bytes:
        raise MemoryError(
            f"This fit needs about {required_bytes / _BYTES_PER_GB:,.1f} GB of {memory_kind}, "
            f"and {available_bytes / _BYTES_PER_GB:,.1f} GB is free. {remedy}"
        )
