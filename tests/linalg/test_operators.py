import jax
import numpy as np

from bayestc.linalg.operators import InterceptOperator, KroneckerOperator
from bayestc.linalg.pcg import solve_pcg
from bayestc.linalg.tensor import compute_outer_product
from tests.linalg.regression_problem import DESIGN_MATRIX, FACTORS, PRECISION, VALUES, compute_dense_posterior

INTERCEPT_SD = 3.0
OPERATOR = InterceptOperator(KroneckerOperator(FACTORS), INTERCEPT_SD)
AUGMENTED_MATRIX = np.column_stack([DESIGN_MATRIX, np.full(len(DESIGN_MATRIX), INTERCEPT_SD)])


def test_intercept_operator_matches_design_matrix_with_constant_column(x64):
    x0 = np.zeros(AUGMENTED_MATRIX.shape[1])
    result = jax.jit(solve_pcg)(OPERATOR, PRECISION, VALUES, x0, tolerance=1e-10, max_iterations=100)
    expected_mean, _ = compute_dense_posterior(AUGMENTED_MATRIX)
    np.testing.assert_allclose(result.solution, expected_mean, atol=1e-8)


def test_gram_diagonal_is_exact_for_separable_precision(x64):
    precision = compute_outer_product([PRECISION.sum((1, 2)), np.arange(4.0), np.ones(3)])
    diagonal = jax.jit(InterceptOperator.compute_gram_diagonal)(OPERATOR, precision)
    np.testing.assert_allclose(diagonal, precision.ravel() @ AUGMENTED_MATRIX**2)
