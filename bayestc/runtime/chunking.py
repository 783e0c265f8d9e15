"""Elementwise computation on large arrays, in parallel chunks that fit in the CPU cache."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from bayestc.runtime.parallel import parallel_map

CHUNK_SIZE = 2**17  # array elements read per chunk


def map_chunks(
    function: Callable[[slice], Sequence[np.ndarray]], shape: tuple[int, ...], elements_per_cell: int = 1
) -> Sequence[np.ndarray]:
    """Assemble arrays of `shape` from chunks along the first axis.

    `function` takes a slice of rows and returns those rows of every output array. It reads
    `elements_per_cell` array elements per output cell, which determines the number of rows in a chunk.
    """
    rows_per_chunk = max(CHUNK_SIZE // (elements_per_cell * prod(shape[1:])), 1)
    if rows_per_chunk >= shape[0]:
        return function(slice(None))
    # The first chunk determines the number of outputs and their dtypes.
    first_chunks = function(slice(rows_per_chunk))
    outputs = [np.empty(shape, chunk.dtype) for chunk in first_chunks]

    def fill_rows(start: int) -> None:
        rows = slice(start, start + rows_per_chunk)
        chunks = first_chunks if start == 0 else function(rows)
        for output, chunk in zip(outputs, chunks, strict=True):
            output[rows] = chunk

    parallel_map(fill_rows, range(0, shape[0], rows_per_chunk))
    return outputs
