"""The transforms and scalings that model selection compares."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from jaxtyping import Float

from bayestc.data.modes import Mode, find_axis
from bayestc.data.observations import Observations
from bayestc.linalg.tensor import get_other_modes
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.scaling import ScalingGroups, estimate_scale_heterogeneity
from bayestc.preprocessing.transforms import TRANSFORM_NAMES, TransformName

type ScaleSpec = str | int | Sequence[str | int]

GROUP_SCALING_PREFIX = "per "  # starts the description of every scaling but the overall one

_MIN_RANGE_RATIO = 3  # between the largest value and the smallest
_MIN_SCALE_HETEROGENEITY = 0.2
_MAX_SLICE_SCALING_COUNT = 2


class PreprocessingConfig(NamedTuple):
    """One candidate for the preprocessing.

    Attributes
    ----------
    transform
        The function that is applied before scaling.
    scaling_groups
        For each stage of scaling, the modes that index its groups. Empty for overall scaling.
    noise_modes
        The modes whose slices have separate noise variances.
    """

    transform: TransformName = "none"
    scaling_groups: ScalingGroups = ()
    noise_modes: tuple[int, ...] = ()

    @property
    def is_uniform(self) -> bool:
        """Whether all cells share one unit: no transform, one scale and one noise variance."""
        return self.transform == "none" and not self.scaling_groups and not self.noise_modes

    def with_scaling_groups(self, scaling_groups: ScalingGroups) -> Self:
        """Return a copy with `scaling_groups`, and with separate noise variances along their modes."""
        noise_modes = tuple(sorted({mode for modes in scaling_groups for mode in modes}))
        return self._replace(scaling_groups=scaling_groups, noise_modes=noise_modes)


def list_candidate_transforms(
    transform: str, observations: Observations, profile: DataProfile
) -> list[TransformName]:
    """List the candidates for the user's `transform`, with the default first."""
    if transform == "auto":
        return list(TRANSFORM_NAMES) if _may_need_transform(observations, profile) else ["none"]
    if transform not in TRANSFORM_NAMES:
        raise ValueError(f"Unknown transform {transform!r}. Use 'auto' or one of {TRANSFORM_NAMES}.")
    if transform != "none" and not profile.non_negative_mask.any():
        raise ValueError(
            f"transform={transform!r} requires non-negative data, but "
            f"{observations.format_first_cell(observations.values < 0)}. Use transform='none'."
        )
    return [cast(TransformName, transform)]


def list_candidate_scalings(
    scale: ScaleSpec, observations: Observations, profile: DataProfile
) -> list[ScalingGroups]:
    """List the candidates for the user's `scale`, with the default first.

    The default is per slice of the mixed-scale mode if there is one, and overall otherwise. With
    ``scale="auto"`` the overall scale is always a candidate: the dispersions of the slices cannot distinguish
    another unit from a slice with no signal, but the validation error can.
    """
    if scale == "overall":
        return [()]
    if scale not in ("auto", "slice", "series"):
        modes = _resolve_modes(scale, observations.modes)
        if observations.is_sparse and len(modes) != 1:
            raise _make_sparse_scale_error(scale)
        return [(modes,)]

    default_scaling: ScalingGroups = (
        () if profile.mixed_scale_mode is None else ((profile.mixed_scale_mode,),)
    )
    if scale == "slice" and default_scaling:
        return [default_scaling]
    candidates: list[ScalingGroups] = [default_scaling, ()] if default_scaling else [()]
    if observations.is_sparse:
        if scale != "auto":
            raise _make_sparse_scale_error(scale)
        return candidates

    series_modes = find_series_modes(observations)
    series_scaling = (*default_scaling, series_modes)
    if scale == "series":
        return [series_scaling]

    index = observations.observed_index
    outlier_mask = observations.gather_observed(profile.outlier_mask)
    values = np.where(outlier_mask, np.nan, observations.gather_observed(observations.values))
    if not default_scaling:
        heterogeneity = [
            estimate_scale_heterogeneity(values, (mode,), index) for mode in range(len(index.shape))
        ]
        ranked_modes = sorted(range(len(index.shape)), key=lambda mode: heterogeneity[mode], reverse=True)
        if scale == "slice":
            return [((ranked_modes[0],),)]
        for mode in ranked_modes[:_MAX_SLICE_SCALING_COUNT]:
            if heterogeneity[mode] > _MIN_SCALE_HETEROGENEITY:
                candidates.append(((mode,),))

    # The series of a matrix are slices, which the candidates may cover already.
    is_new_grouping = series_modes not in default_scaling if default_scaling else len(series_modes) > 1
    if (
        is_new_grouping
        and estimate_scale_heterogeneity(values, series_modes, index) > _MIN_SCALE_HETEROGENEITY
    ):
        candidates.append(series_scaling)
    return candidates


def describe_scaling(config: PreprocessingConfig, modes: Sequence[Mode]) -> str:
    """Describe the scaling of `config`, as in ``per site and day, noise per slice``."""
    if config.scaling_groups:
        description = GROUP_SCALING_PREFIX + " and ".join(
            modes[axis].name for axis in config.scaling_groups[-1]
        )
    else:
        description = "overall"
    if len(config.noise_modes) == len(modes):
        description += ", noise per slice"
    return description


def _may_need_transform(observations: Observations, profile: DataProfile) -> bool:
    """Return whether the non-negative values have a wide range, and are right-skewed or on mixed scales.

    Over a narrow range every transform is nearly linear, and none of them shortens a left tail.
    """
    non_negative_mask = observations.index.broadcast_to_cells(profile.non_negative_mask)
    values = observations.values[observations.observed_mask & non_negative_mask & ~profile.outlier_mask]
    if not len(values) or values.max() <= _MIN_RANGE_RATIO * values.min():
        return False
    return profile.mixed_scale_mode is not None or _compute_third_central_moment(values / values.max()) > 0


def _compute_third_central_moment(values: Float[np.ndarray, " cell"]) -> float:
    deviations = values - values.mean()
    return float(deviations**2 @ deviations) / len(values)


def _resolve_modes(scale: ScaleSpec, modes: Sequence[Mode]) -> tuple[int, ...]:
    """Return the distinct axes that `scale` specifies by name or by index, in ascending order."""
    requested_modes: Sequence[Any] = scale if isinstance(scale, list | tuple) else [scale]
    dims = [mode.name for mode in modes]
    return tuple(sorted({find_axis(dims, mode) for mode in requested_modes}))


def find_series_modes(observations: Observations) -> tuple[int, ...]:
    """Return the modes that index the series. Without ordered labels, series run along the longest axis."""
    series_axis = observations.series_axis
    if series_axis is None:
        series_axis = int(np.argmax(observations.shape))
    return get_other_modes(len(observations.shape), series_axis)


def _make_sparse_scale_error(scale: ScaleSpec) -> ValueError:
    return ValueError(
        f"Sparse data has too few cells for scale={scale!r}. Use 'auto', 'overall' or one dimension."
    )
