"""The map between the user's units and the standardized scale: a transform, then a center and a scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from bayestc.linalg.cell_index import CellIndex, IndexArray
from bayestc.linalg.tensor import slice_rows
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.scaling import ScalingGroups, compute_lower_quantile, fit_scaling

type TransformName = Literal["none", "sqrt", "log", "logit"]
type FloatArray = Float[np.ndarray, "..."]

# The transforms that a user can select. "logit" is only the link of a discrete likelihood.
TRANSFORM_NAMES: tuple[TransformName, ...] = ("none", "sqrt", "log")


@dataclass(frozen=True)
class TargetTransformer:
    """The map ``standardized = (f(value) - center) / scale``. Every array broadcasts against the tensor.

    Attributes
    ----------
    transform_name
        The function f. For "logit" only `inverse_transform` applies it, since 0 and 1 have no logit.
    transformed_mask
        False for the slices with negative values, where f is the identity.
    offset
        Added before the logarithm, so that it is finite at 0.
    linear_threshold
        Above this value the logarithm continues along its tangent, so that its inverse cannot overflow.
    center, scale
        The location and the scale of the transformed values.
    lower, upper
        The bounds on values, in the user's units.
    """

    transform_name: TransformName
    transformed_mask: Bool[np.ndarray, "..."]
    offset: FloatArray
    linear_threshold: FloatArray
    center: FloatArray
    scale: FloatArray
    lower: FloatArray
    upper: FloatArray

    def transform(self, values: FloatArray) -> FloatArray:
        """Map values from the user's units to the standardized scale."""
        if self.transform_name == "sqrt":
            values = self._select_transformed(np.sqrt(np.abs(values)), values)
        elif self.transform_name == "log":
            log_part = np.log(np.minimum(np.abs(values), self.linear_threshold) + self.offset)
            linear_part = np.maximum(values - self.linear_threshold, 0) / (
                self.linear_threshold + self.offset
            )
            values = self._select_transformed(log_part + linear_part, values)
        return (values - self.center) / self.scale

    def inverse_transform(self, standardized: FloatArray) -> FloatArray:
        """Map values from the standardized scale to the user's units, without applying the bounds."""
        values = self.center + self.scale * standardized
        if self.transform_name == "logit":
            return expit(values)
        if self.transform_name == "sqrt":
            return self._select_transformed(values * np.abs(values), values)
        if self.transform_name == "log":
            log_threshold = np.log(self.linear_threshold + self.offset)
            shifted = np.exp(np.minimum(values, log_threshold)) * (1 + np.maximum(values - log_threshold, 0))
            return self._select_transformed(shifted - self.offset, values)
        return values

    def log_abs_det_jacobian(self, values: FloatArray) -> FloatArray:
        """Return the log derivative of `transform` at each value.

        The derivative of the square root is infinite at 0, so there it is evaluated at `offset`.
        """
        if self.transform_name == "sqrt":
            positive_values = np.where(values > 0, values, self.offset)
            derivative = np.where(self.transformed_mask, 0.5 / np.sqrt(positive_values), 1)
        elif self.transform_name == "log":
            shifted = np.minimum(np.abs(values), self.linear_threshold) + self.offset
            derivative = np.where(self.transformed_mask, 1 / shifted, 1)
        else:
            derivative = np.ones_like(values)
        return np.log(derivative / self.scale)

    def clip_to_bounds(self, values: FloatArray) -> FloatArray:
        return np.clip(values, self.lower, self.upper)

    def map_arrays(self, function: Callable[..., np.ndarray], *others: Self) -> Self:
        """Apply `function` to each array, with the same array of each of `others` as further arguments."""
        transformers = (self, *others)
        return replace(
            self,
            transformed_mask=function(*(transformer.transformed_mask for transformer in transformers)),
            offset=function(*(transformer.offset for transformer in transformers)),
            linear_threshold=function(*(transformer.linear_threshold for transformer in transformers)),
            center=function(*(transformer.center for transformer in transformers)),
            scale=function(*(transformer.scale for transformer in transformers)),
            lower=function(*(transformer.lower for transformer in transformers)),
            upper=function(*(transformer.upper for transformer in transformers)),
        )

    def select_cells(self, flat_indices: IndexArray, shape: tuple[int, ...]) -> Self:
        """Return the transformer for the cells at `flat_indices` of a tensor of `shape`."""
        multi_index = np.unravel_index(flat_indices, shape)

        def gather_cells(array: np.ndarray) -> np.ndarray:
            return array.ravel() if array.size == 1 else np.broadcast_to(array, shape)[multi_index]

        return self.map_arrays(gather_cells)

    def slice_rows(self, rows: slice) -> Self:
        """Return the transformer for `rows` of the first axis."""
        return self.map_arrays(lambda array: slice_rows(array, rows))

    def broadcast_to_cells(self, index: CellIndex) -> Self:
        """Return the transformer for arrays over the cells of `index`."""
        return self.map_arrays(index.broadcast_to_cells)

    def _select_transformed(self, transformed_values: FloatArray, original_values: FloatArray) -> FloatArray:
        if self.transformed_mask.all():
            return transformed_values
        return np.where(self.transformed_mask, transformed_values, original_values)


def fit_transformer(
    values: Float[np.ndarray, "*cells"],
    transform_name: TransformName,
    scaling_groups: ScalingGroups,
    profile: DataProfile,
    index: CellIndex,
) -> TargetTransformer:
    """Fit a transformer to `values`, which are NaN at the missing cells and at the gross outliers."""
    limit_modes = [] if profile.mixed_scale_mode is None else [profile.mixed_scale_mode]
    offset, linear_threshold = compute_transform_limits(values, index, limit_modes)
    scalar_shape = (1,) * len(index.shape)
    unscaled_transformer = TargetTransformer(
        transform_name=transform_name,
        transformed_mask=profile.non_negative_mask,
        offset=offset,
        linear_threshold=linear_threshold,
        center=np.zeros(scalar_shape),
        scale=np.ones(scalar_shape),
        lower=profile.lower,
        upper=profile.upper,
    )
    transformed_values = unscaled_transformer.broadcast_to_cells(index).transform(values)
    center, scale = fit_scaling(transformed_values, scaling_groups, index)
    return replace(unscaled_transformer, center=center, scale=scale)


def compute_transform_limits(
    values: Float[np.ndarray, "*cells"],
    index: CellIndex,
    modes: Sequence[int],
    *,
    fallback_offset: float | None = None,
    fallback_threshold: float = 2.0,
) -> tuple[FloatArray, FloatArray]:
    """Return the offset and the linear threshold for each group of cells that `modes` index.

    The offset is half of `_compute_offset_quantile`. The threshold is twice the largest magnitude. A group
    with no nonzero value gets `fallback_threshold`. A group with no positive value gets `fallback_offset`,
    which defaults to a quarter of the group's threshold. `modes` holds at most one mode.
    """
    max_magnitude = index.reduce_groups(np.fmax, np.abs(values), modes)
    group_keys = index.iterate_slices(modes[0], np.arange(index.shape[modes[0]])) if modes else [slice(None)]
    quantiles = np.reshape([_compute_offset_quantile(values[key]) for key in group_keys], max_magnitude.shape)
    linear_threshold = np.where(max_magnitude > 0, 2 * max_magnitude, fallback_threshold)
    default_offset = linear_threshold / 4 if fallback_offset is None else fallback_offset
    return np.where(np.isfinite(quantiles), quantiles / 2, default_offset), linear_threshold


def _compute_offset_quantile(values: FloatArray) -> float:
    """Return the quantile of the positive values at the fraction of zeros, or infinity if there is none.

    Without zeros it is the minimum. With many, that would put them so far below the other logarithms that a
    normal distribution over both would reach far beyond the largest value.
    """
    positive_values = values[values > 0]
    if not len(positive_values):
        return np.inf
    zero_count = np.count_nonzero(values == 0)
    return compute_lower_quantile(positive_values, zero_count / (zero_count + len(positive_values)))
