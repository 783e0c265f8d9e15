"""Small simulated tensors that many tests share, because every new shape triggers compilation."""

import numpy as np
import pandas as pd
import xarray as xr

MISSING_INDEX = (2, 3, 1)  # the noise-free value of `make_product_tensor` there is 24
NOISE_SD = 0.1
SPARSE_SHAPE = (400, 300, 60)


def make_product_tensor(noise_sd=0.05, missing_value=np.nan):
    """Return a 6 x 5 x 4 tensor with (i + 1)(j + 1)(k + 1) plus noise in cell [i, j, k].

    The cell at `MISSING_INDEX` is set to `missing_value`, unless that is None.
    """
    values = np.prod(np.indices((6, 5, 4)) + 1.0, 0)
    values += noise_sd * np.random.default_rng(0).standard_normal(values.shape)
    if missing_value is not None:
        values[MISSING_INDEX] = missing_value
    return values


def make_rank_three_tensor():
    """Return a 20 x 15 x 10 signal of unit variance, its noisy measurements, and those with 30% missing."""
    rng = np.random.default_rng(0)
    signal = np.einsum("ir,jr,kr->ijk", *(rng.standard_normal((size, 3)) for size in (20, 15, 10)))
    signal /= signal.std()
    measurements = signal + NOISE_SD * rng.standard_normal(signal.shape)
    return signal, measurements, np.where(rng.random(signal.shape) < 0.3, np.nan, measurements)


def make_tucker_tensor(shape=(20, 15, 10), ranks=(3, 3, 3), noise_sd=0.1, missing_fraction=0.3, seed=0):
    """Return a Tucker product of unit variance, and a noisy copy with missing cells."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal(ranks)
    for size in shape:
        signal = np.tensordot(signal, rng.standard_normal((len(signal), size)), (0, 0))
    signal /= signal.std()
    return signal, np.where(rng.random(shape) < missing_fraction, np.nan, rng.normal(signal, noise_sd))


def add_labels(values):
    """Wrap an array of the shape of `make_rank_three_tensor` in a labelled DataArray."""
    coords = {
        "day": pd.date_range("2021-01-20", periods=20, tz="Europe/Paris"),
        "sample": [f"s{number}" for number in range(15)],
        "gene": list("abcdefghij"),
        "study arm": ("sample", ["control"] * 5 + ["treated"] * 10),
    }
    return xr.DataArray(values, coords, ("day", "sample", "gene"), "level", {"units": "mg"})


def compute_sparse_signal(multi_index):
    """Evaluate a rank-2 signal of unit variance and shape `SPARSE_SHAPE` at a (cell, mode) index array."""
    rng = np.random.default_rng(0)
    factor_rows = [
        rng.standard_normal((size, 2))[indices]
        for size, indices in zip(SPARSE_SHAPE, multi_index.T, strict=True)
    ]
    return np.prod(factor_rows, 0).sum(1) / np.sqrt(2)


def make_sparse_table(row_count=40_000):
    """Return a long table of `compute_sparse_signal`. Tests train on the first 30,000 rows."""
    rng = np.random.default_rng(1)
    flat_indices = rng.choice(np.prod(SPARSE_SHAPE), row_count, replace=False)
    multi_index = np.stack(np.unravel_index(flat_indices, SPARSE_SHAPE), 1)
    labels = {
        dim: [f"{dim}{index:03}" for index in indices]
        for dim, indices in zip(("user", "item", "shop"), multi_index.T, strict=True)
    }
    signal = compute_sparse_signal(multi_index)
    return pd.DataFrame(labels).assign(signal=signal, y=signal + NOISE_SD * rng.standard_normal(row_count))
