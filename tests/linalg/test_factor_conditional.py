import jax
import numpy as np

from bayestc.linalg.factor_conditional import compute_factor_conditional

MODE = 1
rng = np.random.default_rng(0)
CORE = rng.standard_normal((2, 3, 2))
VALUES = rng.standard_normal((4, 5, 3))
FACTORS = [rng.standard_normal(shape) for shape in zip(VALUES.shape, CORE.shape, strict=True)]
DESIGN = np.einsum("abc,ia,kc->bik", CORE, FACTORS[0], FACTORS[2]).reshape(3, -1)
PRIOR_MEAN = np.array([1.0, -2, 0.5])
PRIOR_VARIANCE = np.array([2.0, 0.5, 1])

# Slice 0 of the mode is empty, and slice 1 has one observed cell.
PRECISION = rng.gamma(2, size=VALUES.shape)
PRECISION[:, :2] = 0
PRECISION[0, 1, 0] = 1


@jax.jit
def compute_conditional(precision):
    return compute_factor_conditional(CORE, FACTORS, MODE, precision, VALUES, PRIOR_MEAN, PRIOR_VARIANCE)


def compute_conditional_mean(conditional):
    return np.asarray(conditional.transform_normals(np.zeros(FACTORS[MODE].shape)))


def test_factor_conditional_matches_dense_regression():
    conditional = compute_conditional(PRECISION)
    means = compute_conditional_mean(conditional)
    lower_choleskys = np.asarray(conditional.upper_cholesky).T
    for row, (mean, cholesky) in enumerate(zip(means, lower_choleskys, strict=True)):
        weighted_design = DESIGN * PRECISION[:, row].ravel()
        row_precision = np.diag(1 / PRIOR_VARIANCE) + weighted_design @ DESIGN.T
        right_hand_side = PRIOR_MEAN / PRIOR_VARIANCE + weighted_design @ VALUES[:, row].ravel()
        np.testing.assert_allclose(cholesky @ cholesky.T, row_precision, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(mean, np.linalg.solve(row_precision, right_hand_side), atol=1e-3)


def test_factor_conditional_interpolates_single_noise_free_cell():
    means = compute_conditional_mean(compute_conditional(1e12 * PRECISION))
    np.testing.assert_allclose(means[1] @ DESIGN[:, 0], VALUES[0, 1, 0], atol=1e-3)
