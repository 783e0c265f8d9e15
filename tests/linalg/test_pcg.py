import jax
import numpy as np
import pytest

from bayestc.linalg.operators import KroneckerOperator
from bayestc.linalg.pcg import sample_perturbation, solve_pcg
from tests.linalg.regression_problem import (
    DESIGN_MATRIX,
    FACTORS,
    PRECISION,
    RANKS,
    VALUES,
    compute_dense_posterior,
)

OPERATOR = KroneckerOperator(FACTORS)


@pytest.mark.parametrize("precision_scale", [1.0, 1e8])
def test_solve_pcg_matches_dense_solution_in_float32(precision_scale):
    precision = precision_scale * PRECISION
    result = jax.jit(solve_pcg)(
        OPERATOR, precision, VALUES, x0=np.zeros(RANKS), tolerance=1e-4, max_iterations=100
    )
    expected_mean, _ = compute_dense_posterior(DESIGN_MATRIX, precision)
    assert result.converged
    np.testing.assert_allclose(result.solution.ravel(), expected_mean, atol=1e-4)


def test_solve_pcg_reports_non_convergence_at_max_iterations():
    result = jax.jit(solve_pcg)(
        OPERATOR, PRECISION, VALUES, x0=np.zeros(RANKS), tolerance=1e-4, max_iterations=1
    )
    assert result.iteration_count == 1
    assert not result.converged


def test_perturbed_solutions_have_posterior_mean_and_covariance():
    def sample_core(key):
        x0 = np.zeros(RANKS, np.float32)
        prior_draw, noise = sample_perturbation(key, PRECISION, x0)
        result = solve_pcg(
            OPERATOR, PRECISION, VALUES + noise, x0, tolerance=1e-3, max_iterations=100, prior_mean=prior_draw
        )
        return result.solution.ravel()

    draw_count = 10_000
    keys = jax.random.split(jax.random.key(0), draw_count)
    draws = np.asarray(jax.jit(jax.vmap(sample_core))(keys))
    mean, covariance = compute_dense_posterior(DESIGN_MATRIX)
    whitened_draws = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(whitened_draws.mean(1), 0, atol=4 / draw_count**0.5)
    np.testing.assert_allclose(np.cov(whitened_draws), np.eye(len(mean)), atol=6 / draw_count**0.5)
