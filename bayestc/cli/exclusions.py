"""The mask of the cells that --exclude and --exclude-empty select."""

from argparse import Namespace

import numpy as np
import xarray as xr
from jaxtyping import Bool

from bayestc.cli.inputs import Tensor
from bayestc.data.imputation_type import ImputationType
from bayestc.data.input_checks import validate_observations
from bayestc.data.labels import format_labels
from bayestc.data.sentinels import mask_sentinels
from bayestc.data.sparse import SparseTensor
from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.results.selection import list_coordinate_names

_RANGE_SEPARATOR = ".."
_MAX_REPORTED_LABEL_COUNT = 5

type ExcludedMask = Bool[np.ndarray, "*shape"] | None


def build_excluded_mask(options: Namespace, data: Tensor) -> ExcludedMask:
    """Return the mask of excluded cells, or None if neither flag is specified."""
    if not (options.exclude or options.exclude_empty):
        return None
    if isinstance(data, SparseTensor):
        raise ValueError(
            "The table is sparse, so only --cells is imputed. Omit --exclude and --exclude-empty."
        )
    excluded_mask = np.zeros(data.shape, bool)
    for terms in options.exclude or ():
        match_mask = np.ones(data.shape, bool)
        for term in terms:
            match_mask &= _match_term(data, term)
        if not match_mask.any():
            raise ValueError(
                f"No cell matches all terms of --exclude {' '.join(terms)}. To exclude several labels, give "
                "each its own --exclude."
            )
        excluded_mask |= match_mask
    if options.exclude_empty:
        observations = validate_observations(data, exclude=excluded_mask, time=options.time)
        if options.detect_sentinels is not False:
            observations, _ = mask_sentinels(observations)
        excluded_mask |= observations.classify_cells() == ImputationType.NO_DATA
    return excluded_mask


def _match_term(data: xr.DataArray, term: str) -> Bool[np.ndarray, "..."]:
    """Return the mask that NAME=LABEL or NAME=FIRST..LAST selects, in a shape that broadcasts to `data`."""
    name, equals_sign, selector = (part.strip() for part in term.partition("="))
    valid_names = list_coordinate_names(data)
    if not equals_sign or name not in valid_names:
        raise ValueError(f"Cannot parse --exclude {term!r}. Use NAME=LABEL, with a name from {valid_names}.")
    labels = format_labels(data, name)

    def find_label_indices(label: str) -> np.ndarray:
        if label not in labels:
            first_labels = list(labels.unique()[:_MAX_REPORTED_LABEL_COUNT])
            raise ValueError(f"{name!r} has no label {label!r}. Its first labels are {first_labels}.")
        return np.flatnonzero(labels == label)

    match_mask = np.zeros(len(labels), bool)
    if selector in labels or _RANGE_SEPARATOR not in selector:
        match_mask[find_label_indices(selector)] = True
    else:
        first_label, last_label = selector.split(_RANGE_SEPARATOR, 1)
        start = find_label_indices(first_label)[0] if first_label else None
        stop = find_label_indices(last_label)[-1] + 1 if last_label else None
        match_mask[start:stop] = True
    return reshape_for_broadcast(match_mask, data.get_axis_num(data[name].dims[0]), data.ndim)
