"""Upgrades a result that was stored in an earlier format, so that the reader handles only the current one."""

import json
import logging
from collections.abc import Callable
from numbers import Integral

import numpy as np
import xarray as xr

from bayestc.likelihoods.registry import get_likelihood
from bayestc.netcdf import codecs, schema
from bayestc.netcdf.schema import CompletionKey, Group, LabelsKey, RootKey, WorkingKey

logger = logging.getLogger(__name__)


def _migrate_format_1(tree: xr.DataTree) -> xr.DataTree:
    """Add the median and the limits of the residual map. The distribution and the moments are unchanged."""
    working = tree[Group.WORKING].to_dataset()
    if WorkingKey.RESIDUAL_QUANTILES in working:
        working = working.assign({WorkingKey.MAX_BOUND_SHIFT: 0.0, WorkingKey.MAX_TAIL_RATIO: np.inf})
        tree[Group.WORKING] = working

    mean = tree[Group.COMPLETION].to_dataset().get(CompletionKey.MEAN)
    if mean is None or mean.shape != working[WorkingKey.LOCATION].shape:
        return tree  # a sparse result, or a subset that the reader rejects

    settings = codecs.decode_settings(tree.attrs[RootKey.SETTINGS])
    distribution = codecs.decode_distribution(
        working,
        get_likelihood(settings.likelihood_name),
        codecs.decode_transformer(working, settings.transform_name, mean.ndim),
        codecs.decode_residual_map(working),
    )
    (median,) = distribution.map_chunks(lambda chunk: [chunk.compute_quantile(0.5)])
    _escape_name(tree, CompletionKey.MEDIAN)
    completion = tree[Group.COMPLETION].to_dataset()
    median_array = completion[CompletionKey.MEAN].copy(data=np.where(mean.isnull(), np.nan, median))
    tree[Group.COMPLETION] = completion.assign({CompletionKey.MEDIAN: median_array})
    return tree


def _escape_name(tree: xr.DataTree, name: str) -> None:
    """Rename the dimension or coordinate `name` of a dense result in place, to free that name."""
    completion = tree[Group.COMPLETION].to_dataset()
    used_names = {*completion.dims, *completion.coords}
    if name not in used_names:
        return
    escaped_name = name
    while escaped_name in used_names:
        escaped_name += "_"
    tree[Group.COMPLETION] = completion.rename({name: escaped_name})

    metadata = json.loads(tree.attrs[RootKey.LABELS])
    original_names = dict(metadata[LabelsKey.RENAMED])
    original_names[escaped_name] = original_names.pop(name, name)
    metadata[LabelsKey.RENAMED] = list(original_names.items())
    encodings = metadata[LabelsKey.ENCODINGS]
    if name in encodings:
        encodings[escaped_name] = encodings.pop(name)
    tree.attrs[RootKey.LABELS] = codecs.encode_json(metadata)


# The step under the key v converts a tree from format v to format v + 1. It may add, replace or remove the
# groups, variables and attributes of its argument, which is a shallow copy, but may not write to an array.
MIGRATIONS: dict[int, Callable[[xr.DataTree], xr.DataTree]] = {1: _migrate_format_1}


def migrate_tree(tree: xr.DataTree) -> xr.DataTree:
    """Return `tree` in the current format, without modifying it.

    Raises ValueError if `tree` is not a result, or if its format cannot be converted.
    """
    stored_version = tree.attrs.get(RootKey.FORMAT_VERSION) if isinstance(tree, xr.DataTree) else None
    if not isinstance(stored_version, Integral):
        raise ValueError(
            f"This {type(tree).__name__} is not a result of bayestc, which is a DataTree with the integer "
            f"attribute {RootKey.FORMAT_VERSION!r}. Pass what `bayestc.complete` returned or saved."
        )
    if int(stored_version) > schema.FORMAT_VERSION:
        raise ValueError(
            f"This result has format {stored_version}, and this version of bayestc reads formats up to "
            f"{schema.FORMAT_VERSION}. Upgrade bayestc to open it."
        )
    for version in range(int(stored_version), schema.FORMAT_VERSION):
        if version not in MIGRATIONS:
            raise ValueError(
                f"This result has format {stored_version}, which cannot be converted to format "
                f"{schema.FORMAT_VERSION}. Fit the data again."
            )
        logger.info("Migrating a result from format %d to format %d", version, version + 1)
        tree = MIGRATIONS[version](tree.copy())
        tree.attrs[RootKey.FORMAT_VERSION] = version + 1
    return tree
