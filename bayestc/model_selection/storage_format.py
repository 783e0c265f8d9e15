"""Selects whether a fit runs on the dense tensor or on the coordinates of its observed cells."""

import logging
from collections.abc import Sequence

import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from bayestc.data.observations import Observations
from bayestc.data.sparse import SPARSE_OBSERVED_FRACTION
from bayestc.inference.registry import create_algorithm
from bayestc.inference.settings import Settings
from bayestc.models.base import Term
from bayestc.runtime.serialization import compute_fingerprint

logger = logging.getLogger(__name__)

_MIN_SPARSE_CELL_COUNT = 1_000_000  # a smaller tensor is fast in either format
# Squared differences between neighbors in a fibre, relative to those between arbitrary cells of that fibre.
_MAX_SMOOTH_RATIO = 0.9


def select_storage_format(
    observations: Observations, terms: Sequence[Term], settings: Settings
) -> tuple[Observations, Sequence[Term]]:
    """Return the observations in the format to fit, and the terms that support that format."""
    sparse_terms = [term for term in terms if create_algorithm(term).tags.supports_sparse]
    if observations.is_sparse or settings.devices:
        if not sparse_terms:
            remedy = "omit `split_over`" if settings.devices else "convert the data with `to_dense()`"
            raise ValueError(
                f"model={terms[0].name!r} requires a dense tensor. Use model='auto', or {remedy}."
            )
        if settings.devices:
            observations = _distribute_cells(observations, sparse_terms, settings)
        return observations, sparse_terms

    if sparse_terms and _is_sparse_faster(observations, settings):
        keeps_all_terms = len(sparse_terms) == len(terms)
        if keeps_all_terms or not _is_smooth(observations):
            logger.info("Converting the data to the sparse format, because few cells are observed")
            return observations.to_sparse(), sparse_terms
    return observations, terms


def _is_sparse_faster(observations: Observations, settings: Settings) -> bool:
    cell_count = observations.values.size
    is_supported = observations.exposure is None and settings.scale in ("auto", "overall")
    return (
        is_supported
        and cell_count > _MIN_SPARSE_CELL_COUNT
        and np.count_nonzero(observations.observed_mask) < SPARSE_OBSERVED_FRACTION * cell_count
    )


def _distribute_cells(observations: Observations, terms: Sequence[Term], settings: Settings) -> Observations:
    """Shard the observed cells over `settings.devices`, and check that all processes have the same inputs."""
    if observations.exposure is not None:
        raise ValueError("`exposure` cannot be combined with `split_over`. Omit `split_over`.")
    devices = np.array(settings.devices)
    sharded = observations.to_sparse(Mesh(devices, ("cells",)))
    if len({device.process_index for device in devices}) > 1:
        flat_indices = sharded.index.to_flat_indices(np.arange(sharded.values.size))
        fingerprint = compute_fingerprint(
            (sharded.values, flat_indices, terms, settings.get_reproducibility_settings())
        )
        fingerprints = multihost_utils.process_allgather(np.frombuffer(fingerprint.encode(), np.uint8))
        if np.ptp(fingerprints, 0).any():
            raise ValueError(
                "The processes of `split_over` received different data or settings. Pass the same arguments, "
                "with all of the data, in every process."
            )
    return sharded


def _is_smooth(observations: Observations) -> bool:
    """Return whether neighbors along some mode are similar, which only a dense model can exploit."""
    flat_indices = np.flatnonzero(observations.observed_mask)
    values = observations.values.ravel()[flat_indices]
    multi_index = observations.index.to_multi_index(flat_indices)
    random_order = np.random.default_rng(0).permutation(len(flat_indices))
    for axis, mode in enumerate(observations.modes):
        if mode.positions is None:
            continue
        fibre_ids = flat_indices - multi_index[axis] * np.prod(observations.shape[axis + 1 :], dtype=int)
        is_same_fibre = np.diff(np.sort(fibre_ids)) == 0
        neighbor_variation, random_variation = (
            np.sum(np.diff(values[np.lexsort((sort_key, fibre_ids))])[is_same_fibre] ** 2)
            for sort_key in (mode.positions[multi_index[axis]], random_order)
        )
        if neighbor_variation < _MAX_SMOOTH_RATIO * random_variation:
            return True
    return False
