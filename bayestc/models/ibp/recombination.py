"""Metropolis-Hastings moves that recombine two features and leave the signal unchanged.

Under low noise, no single flip can turn a set of features into a simpler set with the same span. However,
feature k can be subtracted from feature j if it is a subset of j, and added to j if the two are disjoint:

    feature j += sign * feature k,    core k -= sign * core j,    means k -= sign * means j.

The map is its own inverse and has Jacobian 1, and only the prior density changes. If the two are duplicates,
j becomes inactive. Core k then takes the sum of both, and core j their difference over sqrt(2), which follows
the prior and is thus marginalized. This merge has Jacobian sqrt(2) per entry, and its reverse duplicates k.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from bayestc.models.ibp.state import IBPState
from bayestc.models.ibp.stick_proposals import StickProposal, sample_uniforms
from bayestc.models.ibp.unfolding import Unfolding

# The linear maps of the pair (core j, core k).
_MERGE_MAP = np.array([[2**-0.5, -(2**-0.5)], [1, 1]])
_DUPLICATION_MAP = np.array([[2**-0.5, 0.5], [-(2**-0.5), 0.5]])


class _ScanState(NamedTuple):
    features: Float[Array, "rows features"]
    means: Float[Array, "means features"]
    log_sticks: Float[Array, " features"]
    overlaps: Float[Array, "features features"]  # the Gram matrix of the features
    gram: Float[
        Array, "features features"
    ]  # of the core's deviations and the means, whitened by their priors


class _Move(NamedTuple):
    priority: Float[Array, ""]  # infinite if no remaining move is accepted
    target: Int[Array, ""]  # j
    source: Int[Array, ""]  # k
    sign: Float[Array, ""]
    log_stick: Float[Array, ""]


def recombine_features(
    key: PRNGKeyArray,
    state: IBPState,
    core: Float[Array, "columns features"],
    unfolding: Unfolding,
    is_greedy: Bool[Array, ""] | bool = False,
) -> IBPState:
    """Propose the move of every ordered pair of features once. `core` is read at the active features only.

    The order is random, because the order of the features depends on the sticks, which the moves change.

    With `is_greedy`, all duplicates merge, which does not leave the posterior invariant. Warm-up requires
    this: if every feature is duplicated, the core's variance halves, and any one merge lowers the density.
    """
    conditioning, log_sticks, alpha = jax.tree.map(lambda leaf: leaf.astype(jnp.float64), state)
    features, means, variances, _ = conditioning
    truncation = state.truncation
    normal_key, uniform_key = jax.random.split(key)
    uniforms = sample_uniforms(uniform_key, (3 * truncation**2 + 1,))
    priorities, stick_uniforms, acceptance_uniforms = uniforms[1:].reshape(3, truncation, truncation)
    stick_proposal = StickProposal.from_sticks(uniforms[0], log_sticks, alpha, unfolding.row_count)

    deviations = (core - unfolding.compute_prior_mean(means)) / jnp.sqrt(conditioning.core_variance)
    deviations = jnp.where(
        features.any(0), deviations, jax.random.normal(normal_key, core.shape, jnp.float32)
    )
    # A mean that no column references is independent of the core, and is not transformed.
    referenced_mask = unfolding.referenced_mean_mask
    whitened_means = (referenced_mask / jnp.sqrt(variances[1 + unfolding.effect_ids]))[:, None] * means
    gram = deviations.T @ deviations + whitened_means.T @ whitened_means

    merge_log_jacobian = (len(core) + referenced_mask.sum()) * np.log(2) / 2

    def find_next_move(scan: _ScanState, min_priority: Float[Array, ""] | float) -> _Move:
        """Return the first accepted move after `min_priority`. Matrices are indexed as (target, source)."""
        counts = scan.overlaps.diagonal()
        signs = (scan.overlaps == 0).astype(float) - (scan.overlaps == counts)  # 0 if the source is inactive
        new_counts = counts[:, None] + signs * counts
        new_log_sticks = stick_proposal.sample_log_sticks(stick_uniforms, new_counts)
        squares = scan.gram.diagonal()
        core_log_ratios = jnp.where(
            new_counts == 0,
            merge_log_jacobian - (squares[:, None] + squares + 2 * scan.gram) / 4,
            jnp.where(
                counts[:, None] == 0,
                squares / 4 - merge_log_jacobian,
                signs * scan.gram - squares[:, None] / 2,
            ),
        )
        core_log_ratios = jnp.where(is_greedy & (new_counts == 0), jnp.inf, core_log_ratios)
        log_ratios = (
            stick_proposal.compute_log_weights(new_log_sticks, new_counts)
            - stick_proposal.compute_log_weights(scan.log_sticks, counts)[:, None]
            + core_log_ratios
        )
        valid_mask = (signs != 0) & ~jnp.eye(truncation, dtype=bool) & (priorities > min_priority)
        valid_mask &= (counts[:, None] > 0) | jnp.logical_not(is_greedy)
        accepted_priorities = jnp.where(
            valid_mask & (log_ratios > jnp.log(acceptance_uniforms)), priorities, jnp.inf
        )
        pair = jnp.divmod(jax.lax.argmin(accepted_priorities.ravel(), 0, jnp.int32), truncation)
        return _Move(accepted_priorities[pair], *pair, signs[pair], new_log_sticks[pair])

    def apply_move(scan: _ScanState, move: _Move) -> _ScanState:
        _, target, source, sign, log_stick = move
        pair = jnp.stack([target, source])
        features = scan.features.at[:, target].add(sign * scan.features[:, source])
        was_active = scan.features[:, target].any()
        is_active = features[:, target].any()
        core_map = jnp.where(
            was_active == is_active,
            jnp.array([[1, 0], [-sign, 1]]),
            jnp.where(was_active, _MERGE_MAP, _DUPLICATION_MAP),
        )
        return _ScanState(
            features,
            jnp.where(referenced_mask[:, None], _map_columns(scan.means, pair, core_map), scan.means),
            scan.log_sticks.at[target].set(log_stick),
            _map_gram(scan.overlaps, pair, jnp.array([[1, sign], [0, 1]])),
            _map_gram(scan.gram, pair, core_map),
        )

    def advance_scan(carry: tuple[_ScanState, _Move]) -> tuple[_ScanState, _Move]:
        scan, move = carry
        scan = apply_move(scan, move)
        return scan, find_next_move(scan, move.priority)

    # The loop starts from an identity move, so that `find_next_move` is compiled once.
    identity = _Move(jnp.float64(0), jnp.int32(0), jnp.int32(0), jnp.float64(0), log_sticks[0])
    scan = _ScanState(features, means, log_sticks, features.T @ features, gram)
    scan, _ = jax.lax.while_loop(
        lambda carry: jnp.isfinite(carry[1].priority), advance_scan, (scan, identity)
    )
    dtype = state.log_sticks.dtype
    conditioning = state.conditioning._replace(
        features=scan.features.astype(dtype), means=scan.means.astype(dtype)
    )
    return IBPState(conditioning, scan.log_sticks.astype(dtype), state.alpha)


def _map_columns(
    matrix: Float[Array, "n features"], pair: Int[Array, " 2"], linear_map: Float[Array, "2 2"]
) -> Float[Array, "n features"]:
    return matrix.at[:, pair].set(matrix[:, pair] @ linear_map.T)


def _map_gram(
    gram: Float[Array, "features features"], pair: Int[Array, " 2"], linear_map: Float[Array, "2 2"]
) -> Float[Array, "features features"]:
    """Return the Gram matrix of a set of columns after `_map_columns`."""
    return _map_columns(_map_columns(gram, pair, linear_map).T, pair, linear_map)
