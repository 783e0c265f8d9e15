"""Metropolis-Hastings moves that merge a feature into others or split one off, with the core marginalized.

A merge of feature j has coefficients c_k in {-1, 0, 1}. It sets feature k += c_k * feature j for every other
k, and deactivates j, which preserves the signal if core j = sum_k c_k core k. Thus c = 0 removes a feature, a
single 1 joins two disjoint parts, a single -1 takes a difference or a complement, and two 1s dissolve an
intersection. A split is the reverse. The core's means are unchanged, and sticks are proposed with the move.

Either move changes the posterior covariance of each column by rank 2, so it needs no factorization.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.scipy.linalg import solve
from jax.scipy.special import gammaln, logit
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from bayestc.models.ibp.core import CorePosterior, CoreRegression
from bayestc.models.ibp.state import count_active_features
from bayestc.models.ibp.stick_proposals import StickProposal, sample_uniforms

_PROPOSAL_COUNT = 6  # per sweep
_SPLIT_PROBABILITY = 0.25  # a split requires a pass over the cells, and flips also activate features
_LOG_ODDS_SLOPE = 12  # of a merge coefficient being nonzero, per unit of its least-squares estimate


class PosteriorUpdate(NamedTuple):
    """The effect of a move on the core. The covariance gains outer(update) and loses outer(downdate)."""

    log_likelihood_ratio: Float[Array, ""]
    mean: Float[Array, "columns features"]
    update: Float[Array, "columns features"]
    downdate: Float[Array, "columns features"]


class _Proposal(NamedTuple):
    features: Float[Array, "rows features"]
    log_proposal_ratio: Float[Array, ""]  # of the reverse move to this one
    posterior_update: PosteriorUpdate


class _Variates(NamedTuple):
    """The standard uniform variates of one proposal."""

    direction: Float[Array, ""]
    row_probability: Float[Array, ""]
    acceptance: Float[Array, ""]
    selection: Float[Array, " features"]
    coefficients: Float[Array, " features"]
    sticks: Float[Array, " features"]
    rows: Float[Array, " rows"]


def split_and_merge_features(
    key: PRNGKeyArray,
    regression: CoreRegression,
    posterior: CorePosterior,
    log_sticks: Float[Array, " features"],
    alpha: Float[Array, ""],
) -> tuple[Float[Array, "rows features"], CorePosterior, Float[Array, " features"]]:
    """Return the features, the core's posterior given them, and the log sticks, which are not sorted."""
    row_count, truncation = regression.features.shape
    uniforms = sample_uniforms(key, (_PROPOSAL_COUNT, 4 + 3 * truncation + row_count))
    stick_proposal = StickProposal.from_sticks(uniforms[0, 0], log_sticks, alpha, row_count)
    vector_uniforms = jnp.split(uniforms[:, 4:], [truncation, 2 * truncation, 3 * truncation], axis=1)

    def run_move(carry: tuple, variates: _Variates) -> tuple:
        features, posterior, log_sticks = carry
        is_split = variates.direction < _SPLIT_PROBABILITY
        feature = jax.lax.argmax(variates.selection * (features.any(0) != is_split), 0, jnp.int32)
        current = regression._replace(features=features)
        new_features, log_proposal_ratio, posterior_update = jax.lax.cond(
            is_split, _propose_split, _propose_merge, current, posterior, feature, variates
        )
        # `feature` must be the only one that is activated or deactivated, or the move has no reverse.
        feature_mask = jnp.arange(truncation) == feature
        is_valid = jnp.all((new_features.any(0) != features.any(0)) == feature_mask)
        is_valid &= new_features[:, feature].any() == is_split

        counts = features.sum(0)
        new_counts = new_features.sum(0)
        changed_mask = new_counts != counts
        new_log_sticks = jnp.where(
            changed_mask, stick_proposal.sample_log_sticks(variates.sticks, new_counts), log_sticks
        )
        log_weight_ratios = stick_proposal.compute_log_weights(
            new_log_sticks, new_counts
        ) - stick_proposal.compute_log_weights(log_sticks, counts)
        log_ratio = posterior_update.log_likelihood_ratio + log_proposal_ratio + log_weight_ratios.sum()
        is_accepted = is_valid & (log_ratio > jnp.log(variates.acceptance))

        def accept_move(_: int, carry: tuple) -> tuple:
            _, posterior, _ = carry
            reset_mask = feature_mask & ~is_split
            return (
                new_features,
                apply_update(regression, posterior, posterior_update, reset_mask),
                new_log_sticks,
            )

        # Unlike a conditional, a loop of 0 or 1 iterations does not copy the covariance matrices.
        return jax.lax.fori_loop(0, is_accepted.astype(jnp.int32), accept_move, carry), None

    carry = (regression.features, posterior, log_sticks.astype(jnp.float64))
    all_variates = _Variates(uniforms[:, 1], uniforms[:, 2], uniforms[:, 3], *vector_uniforms)
    (features, posterior, new_log_sticks), _ = jax.lax.scan(run_move, carry, all_variates)
    return features, posterior, new_log_sticks.astype(log_sticks.dtype)


def _propose_merge(
    regression: CoreRegression, posterior: CorePosterior, feature: Int[Array, ""], variates: _Variates
) -> _Proposal:
    features = regression.features
    signs, log_odds = _estimate_coefficients(features, posterior.mean, regression.prior_variance, feature)
    coefficients = signs * (logit(variates.coefficients) < log_odds)
    rows = features[:, feature]
    merged_features = (features + jnp.outer(rows, coefficients)).at[:, feature].set(0)
    log_ratio = _compute_log_proposal_ratio(merged_features, rows, coefficients, log_odds)
    return _Proposal(
        merged_features, log_ratio, compute_merge_update(regression, posterior, feature, coefficients)
    )


def _propose_split(
    regression: CoreRegression, posterior: CorePosterior, feature: Int[Array, ""], variates: _Variates
) -> _Proposal:
    features = regression.features
    sign_probability = _compute_sign_probability(features)
    signs = (variates.coefficients < sign_probability).astype(float) - (
        variates.coefficients > 1 - sign_probability
    )
    coefficients = signs * features.any(0)
    row_mask = _find_splittable_rows(features, coefficients) & (variates.rows < variates.row_probability)
    rows = row_mask.astype(float)
    split_features = (features - jnp.outer(rows, coefficients)).at[:, feature].set(rows)
    posterior_update = compute_split_update(regression, posterior, feature, coefficients, rows)
    _, log_odds = _estimate_coefficients(
        split_features, posterior_update.mean, regression.prior_variance, feature
    )
    log_ratio = -_compute_log_proposal_ratio(features, rows, coefficients, log_odds)
    return _Proposal(split_features, log_ratio, posterior_update)


def _estimate_coefficients(
    features: Float[Array, "rows features"],
    core: Float[Array, "columns features"],
    ridge: Float[Array, ""],
    feature: Int[Array, ""],
) -> tuple[Float[Array, " features"], Float[Array, " features"]]:
    """Return the sign that each merge coefficient of `feature` can have, and the log odds of proposing it.

    The log odds follow from a ridge regression of the core of `feature` on those of the eligible features.
    """
    overlaps = features[:, feature] @ features
    signs = features.any(0) * ((overlaps == 0).astype(float) - (overlaps == overlaps[feature]))
    signs = signs.at[feature].set(0)
    design = signs * core
    gram = design.T @ design + ridge * jnp.eye(len(signs))
    estimates = solve(gram, core[:, feature] @ design, assume_a="pos")
    return signs, jnp.where(signs != 0, _LOG_ODDS_SLOPE * (estimates - 0.5), -jnp.inf)


def _compute_sign_probability(merged_features: Float[Array, "rows features"]) -> Float[Array, ""]:
    """Return the probability that a split gives an active feature the coefficient 1, and also that of -1."""
    return 0.5 / (1 + count_active_features(merged_features))


def _find_splittable_rows(
    merged_features: Float[Array, "rows features"], coefficients: Float[Array, " features"]
) -> Bool[Array, " rows"]:
    """Return the rows that remain binary when `coefficients` is subtracted from them."""
    return merged_features @ coefficients == jnp.sum(coefficients > 0)


def _compute_log_proposal_ratio(
    merged_features: Float[Array, "rows features"],
    rows: Float[Array, " rows"],
    coefficients: Float[Array, " features"],
    merge_log_odds: Float[Array, " features"],
) -> Float[Array, ""]:
    """Return the log probability of proposing a split, minus that of proposing the merge that reverses it."""
    active_count = count_active_features(merged_features)
    nonzero_mask = coefficients != 0
    nonzero_count = nonzero_mask.sum()
    sign_probability = _compute_sign_probability(merged_features)
    splittable_count = _find_splittable_rows(merged_features, coefficients).sum()
    # The probability of `rows` is a beta function, since each is selected with one uniform probability.
    beta_arguments = jnp.stack([rows.sum() + 1, splittable_count - rows.sum() + 1, splittable_count + 2])
    log_split = (
        jnp.log(_SPLIT_PROBABILITY / (len(coefficients) - active_count))
        + nonzero_count * jnp.log(sign_probability)
        + (active_count - nonzero_count) * jnp.log1p(-2 * sign_probability)
        + gammaln(beta_arguments) @ jnp.array([1.0, 1.0, -1.0])
    )
    log_coefficients = log_sigmoid(jnp.where(nonzero_mask, merge_log_odds, -merge_log_odds)).sum()
    return log_split - jnp.log((1 - _SPLIT_PROBABILITY) / (active_count + 1)) - log_coefficients


def compute_merge_update(
    regression: CoreRegression,
    posterior: CorePosterior,
    feature: Int[Array, ""],
    coefficients: Float[Array, " features"],
) -> PosteriorUpdate:
    """Condition the core on core j = sum_k c_k core k, then divide its density by the prior of core j."""
    prior_variance = regression.prior_variance
    cross_covariance, variance, contrast_mean = _compute_contrast_moments(posterior, feature, coefficients)
    gain = cross_covariance / variance
    mean = posterior.mean - gain * contrast_mean
    feature_covariance = posterior.covariance[:, feature] - gain * cross_covariance[:, feature, None]
    variance_deficit = prior_variance - feature_covariance[:, feature, None]
    deviation = (mean - regression.prior_mean)[:, feature, None]
    log_ratios = (
        jnp.log(prior_variance**2 / (variance * variance_deficit))
        + deviation**2 / variance_deficit
        - contrast_mean**2 / variance
    )
    return PosteriorUpdate(
        log_likelihood_ratio=log_ratios.sum() / 2,
        mean=mean + feature_covariance * deviation / variance_deficit,
        update=feature_covariance / jnp.sqrt(variance_deficit),
        downdate=cross_covariance / jnp.sqrt(variance),
    )


def compute_split_update(
    regression: CoreRegression,
    posterior: CorePosterior,
    feature: Int[Array, ""],
    coefficients: Float[Array, " features"],
    rows: Float[Array, " rows"],
) -> PosteriorUpdate:
    """Integrate over the offset h = core j - sum_k c_k core k that the split adds to the signal of `rows`.

    With the other cores marginalized, h has a Gaussian likelihood and moves their mean by `sensitivity` * h.
    """
    features, values, precision, _, _, unfolding = regression
    # The products of `rows` with each feature, with itself and with the values, weighted by the precision.
    products = unfolding.sum_columns(precision, rows[:, None] * features.at[:, feature].set(1))
    square = products[:, feature, None]
    products = products.at[:, feature].set(0)
    value_product = unfolding.sum_columns(precision * values, rows[:, None])
    sensitivity = -jnp.sum(posterior.covariance * products[:, None], 2)
    data_precision = jnp.maximum(square + jnp.sum(products * sensitivity, 1, keepdims=True), 0)
    data_information = value_product - jnp.sum(products * posterior.mean, 1, keepdims=True)

    # The contrast of the core before the split equals slope * h, which gives the prior of h.
    cross_covariance, variance, contrast_mean = _compute_contrast_moments(posterior, feature, coefficients)
    slope = 1 + sensitivity @ coefficients[:, None]
    offset_precision = data_precision + slope**2 / variance
    offset_mean = (data_information + slope * contrast_mean / variance) / offset_precision
    direction = sensitivity + slope * cross_covariance / variance
    log_ratios = (
        offset_precision * offset_mean**2 - contrast_mean**2 / variance - jnp.log(variance * offset_precision)
    )
    return PosteriorUpdate(
        log_likelihood_ratio=log_ratios.sum() / 2,
        mean=posterior.mean - cross_covariance * contrast_mean / variance + direction * offset_mean,
        update=direction / jnp.sqrt(offset_precision),
        downdate=cross_covariance / jnp.sqrt(variance),
    )


def _compute_contrast_moments(
    posterior: CorePosterior, feature: Int[Array, ""], coefficients: Float[Array, " features"]
) -> tuple[Float[Array, "columns features"], Float[Array, "columns 1"], Float[Array, "columns 1"]]:
    """Return the covariance with the core, the variance and the mean of core j - sum_k c_k core k."""
    contrast = (-coefficients).at[feature].set(1)
    cross_covariance = posterior.covariance @ contrast
    return cross_covariance, cross_covariance @ contrast[:, None], posterior.mean @ contrast[:, None]


def apply_update(
    regression: CoreRegression,
    posterior: CorePosterior,
    posterior_update: PosteriorUpdate,
    reset_mask: Bool[Array, " features"],
) -> CorePosterior:
    """Return the posterior after a move. The core of the features in `reset_mask` returns to its prior."""
    _, mean, update, downdate = posterior_update
    change = update[:, :, None] * update[:, None] - downdate[:, :, None] * downdate[:, None]
    prior_covariance = regression.prior_variance * jnp.eye(len(reset_mask))
    return CorePosterior(
        jnp.where(reset_mask, regression.prior_mean, mean),
        jnp.where(reset_mask | reset_mask[:, None], prior_covariance, posterior.covariance + change),
    )
