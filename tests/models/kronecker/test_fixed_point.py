"""Half the difference between the data moments and their expectation is the gradient of the log evidence."""

from functools import reduce

import jax
import numpy as np
import pytest
from scipy import stats

from bayestc.linalg.tensor import reshape_for_broadcast
from bayestc.models.kronecker.conditional import solve_signal
from bayestc.models.kronecker.fixed_point import compute_second_moments
from tests.models.kronecker.dense import (
    TINY_SHAPE,
    compute_prior_root,
    make_heteroscedastic_case,
    randomize_interaction,
)

FINITE_DIFFERENCE_STEP = 1e-5


class LogEvidence:
    """The log evidence of a state, with its gradient from the moments and from finite differences."""

    def __init__(self, state):
        self.state = state
        weights = np.ravel(state.observations.weights)
        self.observed_mask = weights > 0
        self.values = np.ravel(state.observations.values)[self.observed_mask]
        self.prior_root = compute_prior_root(state)[self.observed_mask]
        cell_variances = np.ravel(state.hyperparameters.noise.compute_cell_variances())
        self.noise_variances = cell_variances[self.observed_mask] / weights[self.observed_mask]

    def compute_covariance(self, core_change=0.0, noise_change=0.0):
        """Return the covariance of the observed cells after relative changes to the core and the noise."""
        core_covariance = np.eye(self.prior_root.shape[1]) + core_change
        noise_factors = 1 + np.broadcast_to(noise_change, TINY_SHAPE).ravel()[self.observed_mask]
        return self.prior_root @ core_covariance @ self.prior_root.T + np.diag(
            self.noise_variances * noise_factors
        )

    def compute_directional_derivative(self, core_change=0.0, noise_change=0.0):
        forward, backward = (
            stats.multivariate_normal.logpdf(
                self.values, cov=self.compute_covariance(step * core_change, step * noise_change)
            )
            for step in (FINITE_DIFFERENCE_STEP, -FINITE_DIFFERENCE_STEP)
        )
        return (forward - backward) / (2 * FINITE_DIFFERENCE_STEP)

    def compute_moments(self, observed_values):
        values = np.zeros(TINY_SHAPE, np.float32)
        values.ravel()[self.observed_mask] = observed_values
        observations = self.state.observations._replace(values=values)
        hyperparameters = self.state.hyperparameters
        solution = solve_signal(hyperparameters.system, observations, self.state.signal, 1e-4, 400)
        moments = compute_second_moments(hyperparameters.prior, hyperparameters.noise, observations, solution)
        return jax.tree.map(np.asarray, moments)

    def compute_gradient(self):
        # The moments are quadratic in the values, so their expectation is a sum over the columns of any
        # square root of the covariance.
        column_moments = map(self.compute_moments, np.linalg.cholesky(self.compute_covariance()).T)
        return jax.tree.map(
            lambda data_moment, *column_terms: (data_moment - sum(column_terms)) / 2,
            self.compute_moments(self.values),
            *column_moments,
        )


@pytest.fixture(scope="module")
def log_evidence():
    _, state = make_heteroscedastic_case(has_empty_fibres=True)
    return LogEvidence(randomize_interaction(state))


@pytest.fixture(scope="module")
def gradient(log_evidence):
    return log_evidence.compute_gradient()


def make_symmetric_direction(mode):
    return np.cov(np.random.default_rng(mode).standard_normal((TINY_SHAPE[mode], 3)))


@pytest.mark.parametrize("mode", range(3))
def test_covariance_gradient_matches_finite_difference(log_evidence, gradient, mode):
    direction = make_symmetric_direction(mode)
    factors = [direction if axis == mode else np.eye(size) for axis, size in enumerate(TINY_SHAPE)]
    expected = log_evidence.compute_directional_derivative(core_change=reduce(np.kron, factors))
    assert np.sum(gradient.mode_grams[mode] * direction) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("mode", range(3))
def test_noise_gradient_matches_finite_difference(log_evidence, gradient, mode):
    direction = make_symmetric_direction(mode)[0]
    expected = log_evidence.compute_directional_derivative(
        noise_change=reshape_for_broadcast(direction, mode, 3)
    )
    assert gradient.slice_rss[mode] @ direction == pytest.approx(expected, abs=0.01)


def test_interaction_gradient_matches_finite_difference(log_evidence, gradient):
    prior = log_evidence.state.hyperparameters.prior
    direction = np.random.default_rng(0).standard_normal(prior.interaction.shape)
    core_change = np.diag(np.einsum("abc,ia,jb,kc->ijk", direction, *prior.interpolation_bases).ravel())
    expected = log_evidence.compute_directional_derivative(core_change=core_change)
    assert np.sum(gradient.knot_squares * direction) == pytest.approx(expected, abs=0.01)
