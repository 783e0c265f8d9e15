"""The PRNG streams of a fit. A key depends on the seed, its stream and its position, not on thread order."""

from enum import IntEnum


class Stream(IntEnum):
    WARMUP = 0
    VALIDATION_SAMPLING = 1
    RESUMED_WARMUP = 2
    SAMPLING = 3
    NEW_SLICES = 4
