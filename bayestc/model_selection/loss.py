"""The validation loss: the logarithm of a typical error, averaged over strata of the validation cells.

The logarithm makes strata in different units comparable, but it is unbounded below. The error of a stratum
therefore has a floor, which is the larger of

    spread * pooled_error * (tie_fraction / (cell_count + 1)^(3/4) + _MIN_ERROR_RATIO)
    spread * _RESOLUTION

`pooled_error` is the mean of error / spread over the strata, for the same predictions. The first floor is
thus proportional to the errors, so accurate predictions of noise-free data are still ranked.

`tie_fraction` is the fraction of the stratum's values that also occur among the training values of its slice,
as zeros and constant runs do. Such values can be predicted exactly by chance. By Laplace's rule of
succession, `cell_count` exact predictions leave a probability of 1 / (cell_count + 1) that the next is not.
That scales the mean absolute error by its first power and the root mean square error by its square root, and
so their geometric mean by the power 3/4.

If a stratum holds one tied value only, such as all zeros, a constant would predict it exactly. Its floor is
``spread * pooled_error``: it can penalize poor predictions, but not reward those that ignore rare values.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from bayestc.data.splits import DISTANCE_CLASS_COUNT
from bayestc.preprocessing.scaling import MIN_RELATIVE_SD

_MIN_ERROR_RATIO = 1e-3
_RESOLUTION = 1e-6  # of a float32 signal, relative to the spread


class SliceStatistics(NamedTuple):
    """Properties of the values in one slice of the mixed-scale mode, or in the tensor if it has none."""

    magnitude: float  # the absolute value of the mean
    spread: float  # the mean absolute deviation from the mean; 0 if the values are constant
    tie_mask: Bool[np.ndarray, " validation"]  # True at the validation values that equal a training value

    @classmethod
    def from_values(
        cls, y_train: Float[np.ndarray, " training"], y_validation: Float[np.ndarray, " validation"]
    ) -> Self:
        """Summarize one slice. NaN in `y_train` is ignored."""
        y_train = np.sort(y_train[~np.isnan(y_train)])
        tie_mask = np.searchsorted(y_train, y_validation, "right") > np.searchsorted(y_train, y_validation)
        values = np.concatenate([y_train, y_validation])
        mean = values.mean()
        spread = np.abs(values - mean).mean()
        return cls(abs(mean), spread if spread > MIN_RELATIVE_SD * abs(mean) else 0.0, tie_mask)


@dataclass(frozen=True)
class StratifiedLoss:
    """The loss over one set of validation cells.

    A stratum is one slice of the mixed-scale mode and one distance class, so its errors are of similar size.

    Attributes
    ----------
    scored_mask
        False at the cells of a constant slice, which has no spread to measure an error against.
    strata
        The stratum of each scored cell.
    weights
        A slice weighs the square root of its cell count, divided among its strata by their sizes.
    spreads
        The spread of the slice of each stratum.
    floor_ratios
        The floor of each stratum's error / spread, as a fraction of the pooled error.
    """

    scored_mask: Bool[np.ndarray, " validation"]
    strata: Int[np.ndarray, " scored"]
    weights: Float[np.ndarray, " stratum"]
    spreads: Float[np.ndarray, " stratum"]
    floor_ratios: Float[np.ndarray, " stratum"]

    @classmethod
    def from_slices(
        cls,
        slice_ids: Int[np.ndarray, " validation"],
        distance_class: Int[np.ndarray, " validation"],
        y_validation: Float[np.ndarray, " validation"],
        statistics: list[SliceStatistics],
    ) -> Self:
        """Build the strata. `slice_ids` holds each cell's index into `statistics`."""
        spreads = np.array([entry.spread for entry in statistics])
        if not spreads.any():
            spreads = np.array([entry.magnitude or 1.0 for entry in statistics])
        tie_mask = np.empty(len(slice_ids), bool)
        tie_mask[np.argsort(slice_ids, kind="stable")] = np.concatenate(
            [entry.tie_mask for entry in statistics]
        )

        scored_mask = spreads[slice_ids] > 0
        cell_codes = DISTANCE_CLASS_COUNT * slice_ids + distance_class
        codes, first_indices, strata, counts = np.unique_all(cell_codes[scored_mask])
        stratum_slices = codes // DISTANCE_CLASS_COUNT
        weights = counts / np.sqrt(np.bincount(stratum_slices, counts)[stratum_slices])
        tie_fractions = np.bincount(strata, tie_mask[scored_mask]) / counts
        floor_ratios = tie_fractions / (counts + 1) ** 0.75 + _MIN_ERROR_RATIO
        values = y_validation[scored_mask]
        is_constant = np.bincount(strata, values != values[first_indices][strata]) == 0
        floor_ratios[is_constant & (tie_fractions == 1)] = 1
        return cls(scored_mask, strata, weights, spreads[stratum_slices], floor_ratios)

    def compute_log_error(self, errors: Float[np.ndarray, " validation"], trim_quantile: float) -> float:
        """Return the mean of the logarithms of the mean absolute and the root mean square error.

        It is averaged over strata, so that no stratum dominates. Errors are capped at the quantile
        `trim_quantile`, so that no cell does.
        """
        if not np.isfinite(errors).all():
            return np.inf
        errors = self._cap_errors(errors[self.scored_mask] / self.spreads[self.strata], trim_quantile)
        stratum_errors = np.sqrt(self._average_strata(errors) * np.sqrt(self._average_strata(errors**2)))
        pooled_error = np.average(stratum_errors, weights=self.weights)
        floors = np.maximum(self.floor_ratios * pooled_error, _RESOLUTION)
        log_errors = np.log(self.spreads) + np.log(np.maximum(stratum_errors, floors))
        return float(np.average(log_errors, weights=self.weights))

    def _cap_errors(
        self, errors: Float[np.ndarray, " scored"], trim_quantile: float
    ) -> Float[np.ndarray, " scored"]:
        """Cap the ratio of each error to the mean error of its stratum at a quantile of those ratios.

        Exact predictions do not count toward the quantile, which they would otherwise reduce to 0.
        """
        inexact_mask = errors > _RESOLUTION
        if not inexact_mask.any():
            return errors
        mean_errors = self._average_strata(errors)[self.strata]
        ratios = errors[inexact_mask] / mean_errors[inexact_mask]
        return np.minimum(errors, mean_errors * np.quantile(ratios, trim_quantile, method="lower"))

    def _average_strata(self, values: Float[np.ndarray, " scored"]) -> Float[np.ndarray, " stratum"]:
        return np.bincount(self.strata, values) / np.bincount(self.strata)
