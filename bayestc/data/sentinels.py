"""Conversion of sentinel values, both declared and detected, to missing cells."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Bool

from bayestc.data.fill_values import find_fill_values, find_invalid_values, get_valid_range
from bayestc.data.observations import DenseObservations, Observations
from bayestc.data.sentinel_detection import detect_sentinels


class Sentinels(NamedTuple):
    """The sentinel values that were converted to missing cells."""

    codes: tuple[float, ...] = ()  # those that no attribute declares
    warnings: tuple[str, ...] = ()


def mask_sentinels(observations: Observations) -> tuple[Observations, Sentinels]:
    """Return `observations` with its declared and its detected sentinel values as missing cells."""
    observations, warnings = mask_declared_values(observations, observations.array)
    if not observations.observed_mask.any():
        raise ValueError(f"The data has no observed cell. {' '.join(warnings)}")
    return _mask_detected_values(observations, dict(detect_sentinels(observations)), warnings)


def mask_new_sentinels(
    observations: Observations,
    declaring_array: xr.DataArray,
    training_observations: Observations,
    axis: int,
    training_codes: Sequence[float],
) -> tuple[Observations, Sentinels]:
    """Like `mask_sentinels`, for new slices along `axis`, which are compared with the training slices.

    `declaring_array` has the attributes of the new slices, and `training_codes` are the sentinels of the fit.
    """
    observations, warnings = mask_declared_values(observations, declaring_array)
    masks_by_code = {}
    if observations.observed_mask.any():
        values = np.concatenate([training_observations.values, observations.values], axis)
        array = xr.DataArray(values, dims=observations.array.dims)
        combined = DenseObservations.from_array(array, ordering=training_observations.ordering)
        for code, sentinel_mask in detect_sentinels(combined, training_codes):
            training_mask, new_mask = np.split(sentinel_mask, [training_observations.shape[axis]], axis)
            if not training_mask.any():  # otherwise the fit has accepted the value as data
                masks_by_code[code] = new_mask
    return _mask_detected_values(observations, masks_by_code, warnings)


def mask_declared_values(
    observations: Observations, declaring_array: xr.DataArray
) -> tuple[Observations, list[str]]:
    """Mask the values that the attributes of `declaring_array` declare as missing, and return warnings."""
    warnings = []
    for fill_mask, source in find_fill_values(declaring_array, observations.values):
        if (fill_mask := fill_mask & observations.observed_mask).any():
            warnings.append(_format_warning(observations, fill_mask, f"equal {source}"))
            observations = observations.drop_cells(fill_mask)

    if valid_range := get_valid_range(declaring_array):
        range_text = "the valid range in the attributes, {:g} to {:g}".format(*valid_range)
        invalid_mask = find_invalid_values(observations.values, valid_range)
        if invalid_mask is None:
            warnings.append(
                f"Many values lie outside {range_text}, so that range was ignored. If the unit has changed, "
                "remove valid_range, valid_min and valid_max; otherwise replace those values with NaN."
            )
        elif invalid_mask.any():
            warnings.append(_format_warning(observations, invalid_mask, f"lie outside {range_text}"))
            observations = observations.drop_cells(invalid_mask)
    return observations, warnings


def _mask_detected_values(
    observations: Observations,
    masks_by_code: Mapping[float, Bool[np.ndarray, "*cells"]],
    warnings: Sequence[str],
) -> tuple[Observations, Sentinels]:
    detection_warnings = [
        _format_warning(
            observations, mask, f"equal {code:.10g}, far outside the other values of their variable"
        )
        for code, mask in masks_by_code.items()
    ]
    if masks_by_code:
        observations = observations.drop_cells(np.any(list(masks_by_code.values()), axis=0))
    return observations, Sentinels(tuple(masks_by_code), (*warnings, *detection_warnings))


def _format_warning(observations: Observations, mask: Bool[np.ndarray, "*cells"], condition: str) -> str:
    return (
        f"{mask.sum():,} value(s) {condition}, and were treated as missing: "
        f"{observations.format_first_cell(mask)}. If they are data, pass detect_sentinels=False."
    )
