from functools import reduce

import numpy as np
import pytest

from bayestc.models.pseudo_bayes.descent import (
    INTERCEPT_SD,
    Parameters,
    reconstruct_signal,
    run_descent_step,
    update_signal,
)
from tests.models.pseudo_bayes.dense_reference import DATA, OBSERVED_MASK, SHAPE, compute_dense_cost

pytestmark = pytest.mark.usefixtures("x64")

VALUES = np.nan_to_num(DATA)
WEIGHTS = OBSERVED_MASK.astype(float)
NU = 0.02
STEP_COUNT = 150


def test_descent_at_fixed_nu_never_increases_cost():
    parameters = Parameters.from_shape(SHAPE, np.float64)
    costs = []
    upper_bounds = []
    for _ in range(STEP_COUNT):
        intercept = float(parameters.intercept)
        covariances = [np.dot(root, np.transpose(root)) for root in parameters.roots]
        costs.append(compute_dense_cost(DATA - intercept, covariances, NU) + (intercept / INTERCEPT_SD) ** 2)
        parameters, upper_bound = run_descent_step(parameters, VALUES, WEIGHTS, NU, max_pcg_iterations=100)
        upper_bounds.append(float(upper_bound))
    assert np.all(np.diff(costs) < 1e-6)
    assert np.all(np.diff(upper_bounds) < 1e-9)
    assert costs[-1] < costs[0] - 50
    assert np.all(np.array(upper_bounds) >= np.array(costs) - 1e-9)
    assert upper_bounds[-1] == pytest.approx(costs[-1], abs=0.01)


def test_descent_with_inexact_solves_never_increases_upper_bound():
    parameters = Parameters.from_shape(SHAPE, np.float64)
    upper_bounds = []
    for _ in range(STEP_COUNT):
        parameters, upper_bound = run_descent_step(parameters, VALUES, WEIGHTS, NU, max_pcg_iterations=2)
        upper_bounds.append(float(upper_bound))
    assert np.all(np.diff(upper_bounds) < 1e-9)


def test_update_signal_converges_to_gaussian_posterior_mean():
    nu = 0.1
    roots = tuple(np.random.default_rng(size).standard_normal((size, size)) for size in SHAPE)
    is_observed = OBSERVED_MASK.ravel()
    cross_covariance = reduce(np.kron, [root @ root.T for root in roots])[:, is_observed] + INTERCEPT_SD**2
    marginal_covariance = nu * np.eye(is_observed.sum()) + cross_covariance[is_observed]
    expected = cross_covariance @ np.linalg.solve(marginal_covariance, DATA[OBSERVED_MASK])

    initial_parameters = Parameters(roots, np.zeros(SHAPE), np.zeros(()))
    parameters = update_signal(initial_parameters, VALUES, WEIGHTS, nu, max_pcg_iterations=500)
    np.testing.assert_allclose(np.ravel(reconstruct_signal(parameters)), expected, atol=0.03)
