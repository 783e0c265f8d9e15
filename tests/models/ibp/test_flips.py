"""The collapsed feature update, compared with dense Gaussian densities."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from bayestc.models.ibp.flips import sample_features
from tests.models.ibp.helpers import (
    compute_core_posterior,
    compute_reference_log_likelihood,
    compute_reference_posterior,
    make_random_regression,
)


def compute_reference_log_posterior(regression, features, prior_log_odds):
    """Return the unnormalized log posterior of `features`, with the core marginalized."""
    return features.sum(0) @ prior_log_odds + compute_reference_log_likelihood(regression, features)


@jax.jit
def update_features(key, regression, row_buckets, prior_log_odds):
    return sample_features(key, regression, compute_core_posterior(regression), row_buckets, prior_log_odds)


def test_sample_features_matches_dense_gibbs_sampler(x64):
    regression = make_random_regression(9, 7, 5, mean_precision=20)
    regression.precision[2] = 0
    regression.precision[:, 3] = 0
    row_buckets = regression.unfolding.build_row_buckets(regression.precision)
    prior_log_odds = np.linspace(1, -2, 5)
    key = jax.random.key(0)
    features, posterior = update_features(key, regression, row_buckets, prior_log_odds)

    expected = regression.features.copy()
    for index, threshold in np.ndenumerate(jax.random.logistic(key, expected.shape, jnp.float32)):
        flipped = expected.copy()
        flipped[index] = 1 - flipped[index]
        log_posterior = compute_reference_log_posterior(regression, expected, prior_log_odds)
        if compute_reference_log_posterior(regression, flipped, prior_log_odds) - log_posterior > threshold:
            expected = flipped
    assert np.sum(expected != regression.features) > 5
    np.testing.assert_array_equal(features, expected)

    precision, mean = compute_reference_posterior(regression._replace(features=expected))
    np.testing.assert_allclose(posterior.covariance, np.linalg.inv(precision), atol=1e-10)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-9)


def test_feature_frequencies_match_exact_enumeration(x64):
    batch_count = 40
    batch_size = 1000
    regression = make_random_regression(3, 4, 2, mean_precision=1)
    row_buckets = regression.unfolding.build_row_buckets(regression.precision)
    prior_log_odds = np.array([0.3, -0.8])
    states = np.array(list(itertools.product([0.0, 1.0], repeat=6))).reshape(-1, 3, 2)
    probabilities = special.softmax(
        [compute_reference_log_posterior(regression, state, prior_log_odds) for state in states]
    )

    def advance_chain(features, key):
        features, _ = update_features(
            key, regression._replace(features=features), row_buckets, prior_log_odds
        )
        state_index = features.ravel() @ 2.0 ** np.arange(5, -1, -1)
        return features, state_index

    keys = jax.random.split(jax.random.key(1), batch_count * batch_size)
    _, state_indices = jax.lax.scan(advance_chain, states[0], keys)
    frequencies = (np.reshape(state_indices, (batch_count, batch_size, 1)) == np.arange(len(states))).mean(1)
    standard_errors = np.sqrt(np.maximum(frequencies.var(0), probabilities / batch_size) / batch_count)
    assert np.max(np.abs(frequencies.mean(0) - probabilities) / standard_errors) < 4.5
