"""Simulated panels with known values, and the patterns in which their cells are removed.

Every panel has the shape `SHAPE`, so that no case compiles again. Variables 0 and 1 are correlated in every
family, so that the slope between them is at stake.
"""

import zlib

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from benchmarks.cases import Case

SITE_COUNT, DATE_COUNT, VARIABLE_COUNT = SHAPE = (10, 48, 3)
COORDS = {
    "site": list("ABCDEFGHIJ"),
    "date": pd.date_range("2020-01-01", periods=DATE_COUNT, freq="MS"),
    "variable": ["x", "y", "z"],
}
NOISE_SD = 0.1
ZERO_FRACTION = 0.7
BOUNDS = (0, 100)
RUN_LENGTH = 6

# One row of unit length per variable. The correlation between the first two is 0.6.
_VARIABLE_LOADINGS = np.array([[1, 0, 0], [0.6, 0.8, 0], [-0.48, 0.6, 0.64]])


def _sample_correlated(rng, *shape):
    """Sample standard normal values that are correlated along a new last axis of variables."""
    return rng.standard_normal((*shape, VARIABLE_COUNT)) @ _VARIABLE_LOADINGS.T


def _add_noise(rng, signal, noise_sd=NOISE_SD):
    return signal + noise_sd * rng.standard_normal(SHAPE)


def _sample_low_rank_signal(rng, date_factors):
    """Return a signal of unit variance, with one rank-one term per column of `date_factors`."""
    rank = date_factors.shape[1]
    site_factors = rng.standard_normal((SITE_COUNT, rank))
    signal = np.einsum("sr,dr,vr->sdv", site_factors, date_factors, _VARIABLE_LOADINGS[:, :rank])
    return signal / signal.std()


def _sample_smooth_signal(rng):
    """Return a rank-2 signal with sinusoids in time."""
    periods = rng.uniform(10, 30, 2)
    phases = rng.random(2)
    return _sample_low_rank_signal(
        rng, np.sin(2 * np.pi * (np.arange(DATE_COUNT)[:, None] / periods + phases))
    )


def _sample_latent_values(rng):
    """Return values of unit variance, 36% of which is noise. A nonlinear link then acts on the noise too."""
    return _add_noise(rng, 0.8 * _sample_smooth_signal(rng), noise_sd=0.6)


def simulate_smooth(rng):
    return _add_noise(rng, _sample_smooth_signal(rng))


def simulate_low_rank(rng):
    return _add_noise(rng, _sample_low_rank_signal(rng, rng.standard_normal((DATE_COUNT, 3))))


def simulate_random_walks(rng):
    increments = _sample_correlated(rng, SITE_COUNT, DATE_COUNT) / np.sqrt(DATE_COUNT / 2)
    return _add_noise(rng, increments.cumsum(axis=1))


def simulate_trends(rng):
    """Return a straight line per series. Most of them increase."""
    intercepts = _sample_correlated(rng, SITE_COUNT, 1)
    slopes = 1 + 0.5 * _sample_correlated(rng, SITE_COUNT, 1)
    return _add_noise(rng, intercepts + slopes * np.linspace(-1, 1, DATE_COUNT)[:, None])


def simulate_skewed(rng):
    return np.exp(_sample_latent_values(rng))


def simulate_zero_heavy(rng):
    """Return zeros where the latent value is low, and lognormal amounts elsewhere."""
    latent_values = _sample_latent_values(rng)
    amounts = np.exp(_add_noise(rng, 0.5 * latent_values, noise_sd=0.7))
    return np.where(latent_values > ndtri(ZERO_FRACTION), amounts, 0)


def simulate_bounded(rng):
    """Return percentages, about a fifth of which equal the upper bound."""
    return np.clip(75 + 30 * _sample_latent_values(rng), *BOUNDS)


def simulate_heteroscedastic(rng):
    site_noise_sds = rng.permutation(np.geomspace(0.05, 0.8, SITE_COUNT))
    return _add_noise(rng, _sample_smooth_signal(rng), site_noise_sds[:, None, None])


def simulate_pure_noise(rng):
    return _sample_correlated(rng, SITE_COUNT, DATE_COUNT)


def simulate_mixed_units(rng):
    return simulate_smooth(rng) * [1, 1e3, 1e-2] + [0, 1e4, 0.1]


def mask_cells(rng):
    return rng.random(SHAPE) < 0.25


def mask_runs(rng):
    """Remove two runs of `RUN_LENGTH` dates from every series. They may overlap."""
    starts = rng.integers(DATE_COUNT - RUN_LENGTH + 1, size=(2, SITE_COUNT, 1, VARIABLE_COUNT))
    offsets = np.arange(DATE_COUNT)[:, None] - starts
    return ((offsets >= 0) & (offsets < RUN_LENGTH)).any(axis=0)


def mask_fibres(rng):
    """Remove two whole series of each variable, at six different sites."""
    missing_mask = np.zeros(SHAPE, bool)
    sites = rng.choice(SITE_COUNT, (2, VARIABLE_COUNT), replace=False)
    missing_mask[sites, :, np.arange(VARIABLE_COUNT)] = True
    return missing_mask


def mask_slices(rng):
    """Remove one site, and three dates other than the first and the last."""
    missing_mask = np.zeros(SHAPE, bool)
    missing_mask[rng.integers(SITE_COUNT)] = True
    missing_mask[:, rng.choice(np.arange(1, DATE_COUNT - 1), 3, replace=False)] = True
    return missing_mask


def mask_ends(rng):
    """Remove the last `RUN_LENGTH` dates of every series."""
    missing_mask = np.zeros(SHAPE, bool)
    missing_mask[:, -RUN_LENGTH:] = True
    return missing_mask


def mask_one_variable(rng):
    """Remove 30% of the response of the regression."""
    return (rng.random(SHAPE) < 0.3) & (np.arange(VARIABLE_COUNT) == 1)


FAMILIES = {
    "smooth": simulate_smooth,
    "low rank": simulate_low_rank,
    "random walks": simulate_random_walks,
    "trends": simulate_trends,
    "skewed": simulate_skewed,
    "zero-heavy": simulate_zero_heavy,
    "bounded": simulate_bounded,
    "heteroscedastic": simulate_heteroscedastic,
    "pure noise": simulate_pure_noise,
    "mixed units": simulate_mixed_units,
}
# The keywords of `complete` that describe the data of a family. All others keep their defaults.
FAMILY_SETTINGS = {"bounded": {"bounds": BOUNDS}}
PATTERNS = {
    "cells": mask_cells,
    "runs": mask_runs,
    "fibres": mask_fibres,
    "empty slices": mask_slices,
    "ends": mask_ends,
    "one variable": mask_one_variable,
}


def simulate_case(family, pattern, replicate):
    """Return a case that depends on the arguments alone, and is independent of every other case."""
    rng = np.random.default_rng([zlib.crc32(f"{family}, {pattern}".encode()), replicate])
    values = xr.DataArray(FAMILIES[family](rng), COORDS, list(COORDS))
    missing_mask = PATTERNS[pattern](rng)
    return Case(values, ~missing_mask, missing_mask)
