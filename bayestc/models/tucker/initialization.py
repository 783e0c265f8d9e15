"""The components at which a chain starts."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from scipy.sparse import csr_array

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.linalg.cell_index import COOIndex
from bayestc.linalg.operators import KroneckerOperator
from bayestc.linalg.tensor import get_other_modes
from bayestc.models.tucker.components import Components
from bayestc.runtime.devices import to_numpy

_POWER_ITERATION_COUNT = 8
_POWER_ITERATION_SHIFT = 1e-4  # keeps the iterate at full rank
_CLIP_SD_COUNT = 3  # without clipping, each of a few large cells would occupy an eigenvector
_CORE_JITTER = 0.01


def sample_initial_components(
    rng: np.random.Generator, ranks: Sequence[int], data: TrainingData
) -> Components:
    """Return random components for dense data, and a spectral estimate for sparse data.

    If a slice has few cells, random factors need hundreds of sweeps to find the signal.
    """
    components = Components.sample_gaussian(rng, data.shape, ranks)
    if isinstance(data.index, COOIndex):
        return _estimate_spectral_components(components, data.observations, data.index)
    return components


def _estimate_spectral_components(
    random_components: Components, observations: WeightedObservations, index: COOIndex
) -> Components:
    values = to_numpy(observations.values)
    weights = to_numpy(observations.weights)
    deviations = weights * (values - np.float32(np.average(values, weights=weights)))
    max_deviation = _CLIP_SD_COUNT * np.std(deviations, where=weights > 0)
    np.clip(deviations, -max_deviation, max_deviation, out=deviations)

    factors = tuple(
        _compute_leading_eigenvectors(_build_fibre_matrix(deviations, index, mode), random_factor)
        for mode, random_factor in enumerate(random_components.factors)
    )
    device_factors = tuple(jax.device_put(factor.astype(np.float32)) for factor in factors)
    operator = KroneckerOperator(device_factors, observations.ops)
    core = _estimate_core(operator, observations.weights, observations.values)
    return Components(np.asarray(core, float) + _CORE_JITTER * random_components.core, factors)


@jax.jit
def _estimate_core(
    operator: KroneckerOperator, weights: Float[Array, " cell"], values: Float[Array, " cell"]
) -> Float[Array, "*ranks"]:
    """Return the posterior mean of the core under a diagonal approximation of its precision."""
    diagonal = 1 + operator.compute_gram_diagonal(weights)
    return operator.compute_gradient(jnp.zeros_like(diagonal), weights, values) / diagonal


def _build_fibre_matrix(values: Float[np.ndarray, " cell"], index: COOIndex, mode: int) -> csr_array:
    """Return the transposed unfolding, without the fibres that have one cell and so link no two slices."""
    other_modes = get_other_modes(len(index.shape), mode)
    other_columns = [index.columns[other_mode] for other_mode in other_modes]
    other_sizes = [index.shape[other_mode] for other_mode in other_modes]
    fibre_ids, _ = pd.factorize(np.ravel_multi_index(other_columns, other_sizes))

    fibre_mask = np.bincount(fibre_ids) > 1
    cell_mask = fibre_mask[fibre_ids]
    cumulative_counts = np.cumsum(fibre_mask, dtype=np.int32)
    row_indices = cumulative_counts[fibre_ids[cell_mask]] - 1
    column_indices = index.columns[mode][cell_mask]
    shape = (cumulative_counts[-1], index.shape[mode])
    return csr_array((values[cell_mask], (row_indices, column_indices)), shape=shape)


def _compute_leading_eigenvectors(
    fibres: csr_array, initial_vectors: Float[np.ndarray, "size rank"]
) -> Float[np.ndarray, "size rank"]:
    """Return orthogonal columns that span a constant and the leading eigenvectors of the slice covariance.

    The diagonal of the covariance is removed, because it would dominate the few off-diagonal products.
    """
    size, rank = initial_vectors.shape
    diagonal = fibres.power(2).sum(0)[:, None]
    vectors = initial_vectors.astype(np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        product = fibres.T @ (fibres @ vectors) - diagonal * vectors
        normalized_product = product / (np.abs(product).max() + 1e-30)
        vectors = np.linalg.qr(normalized_product + _POWER_ITERATION_SHIFT * vectors).Q
    vectors[:, -1] = 1
    return np.linalg.qr(vectors.astype(float)).Q * np.sqrt(size / rank)
