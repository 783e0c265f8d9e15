"""The benchmark cases: a tensor, the cells that a method is trained on, and those that it is tested on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from tensorly import tucker_to_tensor
from tensorly.datasets import load_indian_pines

import bayestc


class TableSchema(NamedTuple):
    dims: list[str]
    value_columns: str | list[str]
    time_dim: str


TABLE_SCHEMAS = {
    "aus_livestock": TableSchema(["Month", "Animal", "State"], "Count", "Month"),
    "tourism": TableSchema(["Quarter", "Region", "Purpose"], "Trips", "Quarter"),
    "global_economy": TableSchema(
        ["Country", "Year"], ["GDP", "Growth", "CPI", "Imports", "Exports", "Population"], "Year"
    ),
}
# The errors on these are averaged over several masks. The other arrays have enough cells for a single mask.
SMALL_ARRAY_NAMES = ("amino", "kojima_girls")
MAX_MASK_COUNT = 100


@dataclass(frozen=True)
class Case:
    values: xr.DataArray
    train_mask: np.ndarray
    test_mask: np.ndarray
    signal: np.ndarray | None = None  # the noise-free values, if they are known

    @property
    def data(self):
        """The input of a method: `values`, with NaN outside `train_mask`."""
        return self.values.where(self.train_mask)

    @property
    def test_values(self):
        return self.values.values[self.test_mask]

    def compute_relative_error(self, estimate):
        """Compare with the test cells or, as the papers do for simulated data, with the whole signal."""
        if self.signal is not None:
            return np.linalg.norm(estimate - self.signal) / np.linalg.norm(self.signal)
        return np.linalg.norm(estimate[self.test_mask] - self.test_values) / np.linalg.norm(self.test_values)

    def compute_errors(self, estimate):
        """Return the error metrics that are published for this kind of case."""
        return [self.compute_relative_error(estimate)]


class TrafficCase(Case):
    def compute_errors(self, estimate):
        """Return the MAPE in percent, and the RMSE."""
        residuals = estimate[self.test_mask] - self.test_values
        return [100 * np.mean(np.abs(residuals) / self.test_values), np.sqrt(np.mean(residuals**2))]


class Experiment(NamedTuple):
    """One row of an accuracy table."""

    make_case: Callable[[int], Case]  # takes the seed of the mask
    published_error: str
    max_mask_count: int


def split_at_random(values, test_fraction, seed, signal=None, whole_fibres=False):
    """Assign random cells to the test set or, if `whole_fibres` is true, random fibres of the last mode."""
    values = xr.DataArray(values)
    mask_shape = (*values.shape[:-1], 1) if whole_fibres else values.shape
    selected_mask = np.random.default_rng(seed).random(mask_shape) < test_fraction
    observed_mask = values.notnull().values
    return Case(values, observed_mask & ~selected_mask, observed_mask & selected_mask, signal)


def load_array_case(data_directory, name, test_fraction, seed, whole_fibres=False):
    if name == "indian_pines":
        values = load_indian_pines().tensor
    else:
        values = np.load(Path(data_directory, f"{name}.npz"))["x"]
    return split_at_random(np.asarray(values, float), test_fraction, seed, whole_fibres=whole_fibres)


def load_traffic_case(data_directory, name, mask_name):
    """Split a traffic data set by one of its published masks. A zero in these files is a missing cell."""
    archive = np.load(Path(data_directory, f"{name}.npz"))
    observed_mask = archive["x"] != 0
    keep_mask = archive[f"keep_{mask_name}"]
    values = xr.DataArray(archive["x"].astype(float))
    return TrafficCase(values, observed_mask & keep_mask, observed_mask & ~keep_mask)


def load_table_case(data_directory, name, seed, run_length=1, test_fraction=0.2):
    """Assign runs of `run_length` time steps to the test set. Each series has a random offset of its runs."""
    schema = TABLE_SCHEMAS[name]
    path = Path(data_directory, "csv", f"{name}.csv")
    values = bayestc.from_table(path, dims=schema.dims, value=schema.value_columns)
    values = values.transpose(..., schema.time_dim)
    *series_shape, step_count = values.shape

    rng = np.random.default_rng(seed)
    run_count = step_count // run_length + 2  # allows for a partial run at both ends
    selected_run_mask = rng.random((*series_shape, run_count)) < test_fraction
    offsets = rng.integers(run_length, size=(*series_shape, 1))
    run_indices = (np.arange(step_count) + offsets) // run_length
    selected_mask = np.take_along_axis(selected_run_mask, run_indices, axis=-1)
    observed_mask = values.notnull().values
    return Case(values, observed_mask & ~selected_mask, observed_mask & selected_mask)


def make_low_rank_case(rank, test_fraction, seed, noise_sd=0.1, shape=(50, 50, 50)):
    """Simulate a Gaussian Tucker tensor with a root mean square of 1, so that noise_sd=0.1 is 20 dB."""
    rng = np.random.default_rng([seed, 1])
    factors = [rng.standard_normal((size, rank)) for size in shape]
    core = rng.standard_normal((rank,) * len(shape))
    signal = tucker_to_tensor((core, factors))
    signal /= np.sqrt(np.mean(signal**2))
    return split_at_random(signal + noise_sd * rng.standard_normal(shape), test_fraction, seed, signal)


def build_low_rank_experiments():
    """Return the rows of Chen and Song's Table 1: 50 x 50 x 50, rank 15, 20 dB."""
    published_errors = {0.7: "0.0533", 0.8: "0.0604", 0.9: "0.1025"}
    return {
        f"rank 15, {test_fraction:.0%}": Experiment(
            partial(make_low_rank_case, 15, test_fraction), published_error, MAX_MASK_COUNT
        )
        for test_fraction, published_error in published_errors.items()
    }


def build_array_experiments(data_directory, published_errors):
    """Return one experiment per key (array name, test fraction) of `published_errors`."""
    return {
        f"{name}, {test_fraction:.0%}": Experiment(
            partial(load_array_case, data_directory, name, test_fraction, whole_fibres=name == "pie"),
            published_error,
            MAX_MASK_COUNT if name in SMALL_ARRAY_NAMES else 1,
        )
        for (name, test_fraction), published_error in published_errors.items()
    }


def build_traffic_experiments(data_directory, published_errors):
    """Return one experiment per key (data set name, mask name) of `published_errors`."""

    def load_case(name, mask_name, _seed):
        return load_traffic_case(data_directory, name, mask_name)

    return {
        f"{name}, {mask_name}": Experiment(
            partial(load_case, name, mask_name), published_error, max_mask_count=1
        )
        for (name, mask_name), published_error in published_errors.items()
    }
