"""Restriction of the covariances to the leading singular vectors of the signal.

The descent shrinks the unused eigenvalues only as 1 / iteration, and their remainder fits noise.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from bayestc.data.training import WeightedObservations
from bayestc.linalg.tensor import compute_outer_product, get_other_modes, unfold_on_host
from bayestc.models.pseudo_bayes.descent import Parameters, reconstruct_signal, update_signal

_MAX_PCG_ITERATIONS = 100
_RANK_PADDING_MULTIPLE = 8  # limits the number of shapes that are compiled
_MIN_SQUARED_SINGULAR_VALUE = 1e-30


def rotate_to_singular_vectors(
    parameters: Parameters,
) -> tuple[Parameters, list[Float[np.ndarray, " _size"]]]:
    """Express the signal in the singular vectors of its unfoldings, sorted by descending singular value.

    Also returns the squared singular values of each mode. The cost can move scale between the modes, so the
    eigenvalues of a covariance alone do not determine its rank.
    """
    core = np.asarray(reconstruct_signal(parameters), float) - float(parameters.intercept)
    roots = []
    squared_singular_values = []
    for mode, root in enumerate(parameters.roots):
        unfolding = unfold_on_host(core, mode)
        eigenvalues, eigenvectors = np.linalg.eigh(unfolding @ unfolding.T)
        basis = eigenvectors[:, ::-1]
        core = np.moveaxis(np.tensordot(basis, core, (0, mode)), 0, mode)
        prior_sds = np.linalg.norm(basis.T @ np.asarray(root), axis=1)
        roots.append(basis * prior_sds)
        squared_singular_values.append(np.maximum(eigenvalues[::-1], _MIN_SQUARED_SINGULAR_VALUE))
    core /= compute_outer_product([np.linalg.norm(root, axis=0) for root in roots])

    dtype = parameters.core.dtype
    rotated = Parameters(
        tuple(root.astype(dtype) for root in roots), core.astype(dtype), parameters.intercept
    )
    return rotated, squared_singular_values


def truncate_to_ranks(
    parameters: Parameters, ranks: Sequence[int], observations: WeightedObservations, nu: float
) -> Parameters:
    """Truncate each covariance to its rank, and solve for the posterior mean. The result is padded.

    The root's row for a slice with no observed cell is set to the mean of the other rows.
    """
    rotated, _ = rotate_to_singular_vectors(parameters)
    roots = tuple(np.array(root[:, :rank]) for root, rank in zip(rotated.roots, ranks, strict=True))
    for root, is_observed in zip(roots, find_observed_slices(observations), strict=True):
        root[~is_observed] = root[is_observed].mean(axis=0)
    truncated = Parameters(roots, rotated.core[*map(slice, ranks)], rotated.intercept)
    return update_signal(
        pad_ranks(truncated), observations.values, observations.weights, nu, _MAX_PCG_ITERATIONS
    )


def pad_ranks(parameters: Parameters) -> Parameters:
    """Append zero components until each rank is a multiple of `_RANK_PADDING_MULTIPLE` or the mode's size."""
    roots = []
    core_padding = []
    for root in parameters.roots:
        size, rank = root.shape
        padding = (0, min(-rank % _RANK_PADDING_MULTIPLE, size - rank))
        roots.append(np.pad(root, ((0, 0), padding)))
        core_padding.append(padding)
    return Parameters(tuple(roots), np.pad(parameters.core, core_padding), parameters.intercept)


def find_observed_slices(observations: WeightedObservations) -> list[Bool[np.ndarray, " _size"]]:
    """Return, for each mode, the mask of the slices that have an observed cell."""
    observed_mask = np.asarray(observations.weights) > 0
    order = observed_mask.ndim
    return [observed_mask.any(axis=get_other_modes(order, mode)) for mode in range(order)]
