"""The statistics that the summary and the plots share: missing cells, validation errors and coverage."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float, Int

from bayestc.data.labels import format_labels
from bayestc.linalg.cell_index import GroupStatistics, compute_group_statistics
from bayestc.netcdf.schema import CandidateColumn, Group, ValidationKey
from bayestc.preprocessing.profile import profile_data
from bayestc.preprocessing.scaling import MIN_RELATIVE_SD
from bayestc.preprocessing.search_space import (
    GROUP_SCALING_PREFIX,
    PreprocessingConfig,
    describe_scaling,
    find_series_modes,
)
from bayestc.results.candidates import build_candidate_table
from bayestc.results.reader import ResultReader

REPORT_LEVEL = 0.9  # the probability of the intervals whose coverage the summary assesses
# Relative to the overall standard deviation. Below it, the slice means explain over 75% of the variance.
_MAX_WITHIN_SLICE_SD_RATIO = 0.5

type Indexers = Mapping[int, int]  # maps some of the axes to one slice index each


class Coverage(NamedTuple):
    fraction: float  # of the validation values that lie inside their interval
    standard_error: float  # of `fraction`, if the intervals are calibrated

    @property
    def margin(self) -> float:
        """The largest deviation from the nominal level that is attributed to sampling error."""
        return 2 * self.standard_error


class ReportData:
    """A view of one result that computes each statistic on first use."""

    def __init__(self, reader: ResultReader) -> None:
        self.reader = reader
        self.observations = reader.observations
        self.array = reader.observations.array
        self.dims = [str(dim) for dim in self.array.dims]

    @cached_property
    def labels(self) -> list[pd.Index]:
        """The labels of each axis, as strings."""
        return [format_labels(self.array, dim) for dim in self.array.dims]

    @property
    def quantity_name(self) -> str:
        return "value" if self.array.name is None else str(self.array.name)

    def format_indexers(self, indexers: Indexers) -> str:
        """Format the labels that identify a slice or a series, as in ``site=a, gas=NO``."""
        return ", ".join(
            f"{self.dims[axis]}={self.labels[axis][index]}" for axis, index in sorted(indexers.items())
        )

    @cached_property
    def mixed_scale_mode(self) -> int | None:
        """The axis whose slices differ so much in scale that their errors cannot be averaged."""
        return None if self._is_common_unit_validated() else profile_data(self.observations).mixed_scale_mode

    def _is_common_unit_validated(self) -> bool:
        """Return whether validation preferred one scale and one noise variance to a scale per slice."""
        settings = self.reader.settings
        uniform_description = describe_scaling(PreprocessingConfig(), self.observations.modes)
        is_uniform = settings.transform_name == "none" and settings.scale_description == uniform_description
        if not (is_uniform and self.reader.has_validation):
            return False
        scale_descriptions = build_candidate_table(self.reader)[CandidateColumn.SCALE]
        return scale_descriptions.str.startswith(GROUP_SCALING_PREFIX).any()

    @cached_property
    def accuracy_axis(self) -> int | None:
        """The axis whose slices are assessed separately, because they differ in scale or in level.

        Differences in level would otherwise count as spread, and make every error seem small.
        """
        if self.mixed_scale_mode is not None:
            return self.mixed_scale_mode
        within_sds = {
            axis: self._compute_within_slice_sd(axis) for axis in find_series_modes(self.observations)
        }
        max_sd = _MAX_WITHIN_SLICE_SD_RATIO * self._compute_slice_statistics(None).sds.item()
        axes = [axis for axis, sd in within_sds.items() if sd < max_sd]
        return min(axes, key=within_sds.__getitem__, default=None)

    def _compute_within_slice_sd(self, axis: int) -> float:
        """Return the pooled standard deviation about the slice means, or infinity if it is undefined."""
        counts, _, sds = self._compute_slice_statistics(axis)
        degrees_of_freedom = np.maximum(counts - 1, 0)
        if not degrees_of_freedom.any():
            return np.inf
        return float(np.sqrt(np.average(sds**2, weights=degrees_of_freedom)))

    def _compute_slice_statistics(self, axis: int | None) -> GroupStatistics:
        """Summarize the fitted values of each slice of `axis`, or of the tensor if `axis` is None."""
        modes = [] if axis is None else [axis]
        return compute_group_statistics(self._fitted_values, modes, self.observations.observed_index)

    @cached_property
    def _fitted_values(self) -> Float[np.ndarray, " cell"]:
        return self.reader.get_fitted_values(self.observations)

    @cached_property
    def missing_count(self) -> int:
        return int(self.observations.count_missing_per_slice(0).sum())

    @cached_property
    def sample_stats(self) -> xr.Dataset:
        """The diagnostics of the algorithm, which may have none."""
        if Group.SAMPLE_STATS not in self.reader.tree:
            return xr.Dataset()
        return self.reader.get_group(Group.SAMPLE_STATS)

    # The members below raise ValueError if the result has no validation set.

    @cached_property
    def validation_cells(self) -> pd.DataFrame:
        """One row per validation cell. ``is_covered`` refers to the interval at `REPORT_LEVEL`."""
        validation = self.reader.get_validation_group()
        values = validation[ValidationKey.VALUE].values
        pit = validation[ValidationKey.PIT].values
        return pd.DataFrame(
            {
                "value": values,
                "absolute_error": np.abs(validation[ValidationKey.MEAN].values - values),
                "pit": pit,
                "is_covered": _is_inside_interval(pit, REPORT_LEVEL),
                "group_id": validation[ValidationKey.GROUP_ID].values,
            }
        )

    @property
    def is_validation_exact(self) -> bool:
        """Whether every validation value was predicted without error."""
        return not self.validation_cells["absolute_error"].any()

    def get_validation_slice_indices(self, axis: int) -> Int[np.ndarray, " cell"]:
        """Return the index along `axis` of each validation cell."""
        return self.reader.get_validation_group()[ValidationKey.MULTI_INDEX].values[:, axis]

    @cached_property
    def design_effect(self) -> float:
        """The number of validation cells that are equivalent to one independent cell, at least 1.

        Cells that were held out together tend to miss their intervals together. This is the cluster-robust
        variance of the coverage, divided by its variance under independence.
        """
        cells = self.validation_cells
        deviations = cells["is_covered"] - cells["is_covered"].mean()
        independent_variance = (deviations**2).sum()
        if independent_variance == 0:
            return 1.0
        clustered_variance = (deviations.groupby(cells["group_id"]).sum() ** 2).sum()
        return max(float(clustered_variance / independent_variance), 1.0)

    def compute_coverage(self, level: float) -> Coverage:
        """Return the empirical coverage of the central intervals of probability `level`."""
        is_covered = _is_inside_interval(self.validation_cells["pit"].to_numpy(), level)
        variance = level * (1 - level) * self.design_effect / len(is_covered)
        return Coverage(float(is_covered.mean()), float(np.sqrt(variance)))

    def compute_metrics(self, axis: int | None) -> pd.DataFrame:
        """Return the validation errors and the coverage of each slice of `axis` that has validation cells.

        The frame is indexed by slice index. If `axis` is None, it has one row for all cells.
        ``relative_error`` is the root mean square error over that of predicting the mean of the slice's
        fitted values, or sqrt(1 - R^2). It is NaN if those values are constant.
        """
        cells = self.validation_cells
        slice_indices = np.zeros(len(cells), int) if axis is None else self.get_validation_slice_indices(axis)
        _, slice_means, slice_sds = self._compute_slice_statistics(axis)
        slice_means = np.where(slice_sds > MIN_RELATIVE_SD * np.abs(slice_means), slice_means, np.nan).ravel()
        cells = cells.assign(
            squared_error=cells["absolute_error"] ** 2,
            squared_deviation=(cells["value"] - slice_means[slice_indices]) ** 2,
        )
        groups = cells.groupby(slice_indices)
        means = groups[["absolute_error", "squared_error", "squared_deviation", "is_covered"]].mean()
        variances = means["squared_deviation"].where(means["squared_deviation"] > 0)
        return pd.DataFrame(
            {
                "cell_count": groups.size(),
                "mae": means["absolute_error"],
                "rmse": np.sqrt(means["squared_error"]),
                "relative_error": np.sqrt(means["squared_error"] / variances),
                "coverage": means["is_covered"],
            }
        )


def _is_inside_interval(pit: Float[np.ndarray, " cell"], level: float) -> Bool[np.ndarray, " cell"]:
    return np.abs(pit - 0.5) <= level / 2
