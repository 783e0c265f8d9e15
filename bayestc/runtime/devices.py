"""Backend-dependent settings, and transfers from devices to the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jaxtyping import ArrayLike


class BlockSize(NamedTuple):
    """A block size per backend: small enough for a CPU's cache, or large enough to saturate a GPU."""

    cpu: int
    gpu: int

    def get_for_backend(self) -> int:
        """Return the block size for JAX's default backend."""
        return self.cpu if jax.default_backend() == "cpu" else self.gpu


@contextmanager
def use_full_precision() -> Iterator[None]:
    """Multiply matrices at the full precision of their dtype, in the current thread.

    GPUs default to TF32, which is too inaccurate for precision matrices.
    """
    with jax.default_matmul_precision("highest"):
        yield


def to_numpy(array: ArrayLike) -> np.ndarray:
    """Convert `array` to NumPy. If it is sharded across processes, every process must make this call."""
    if isinstance(array, Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)
