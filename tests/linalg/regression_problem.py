"""A small Tucker regression with missing cells and an empty slice, and its exact posterior."""

from functools import reduce

import numpy as np

SHAPE = (5, 4, 3)
RANKS = (3, 2, 1)

rng = np.random.default_rng(0)
FACTORS = tuple(rng.standard_normal(factor_shape) for factor_shape in zip(SHAPE, RANKS, strict=True))
DESIGN_MATRIX = reduce(np.kron, FACTORS)
VALUES = rng.standard_normal(SHAPE)
PRECISION = rng.gamma(2, size=SHAPE) * (rng.random(SHAPE) < 0.6)
PRECISION[2] = 0


def compute_dense_posterior(design_matrix, precision=PRECISION):
    """Return the posterior mean and covariance of standard normal coefficients."""
    gram = (design_matrix.T * precision.ravel()) @ design_matrix
    covariance = np.linalg.inv(np.eye(len(gram)) + gram)
    return covariance @ design_matrix.T @ (precision * VALUES).ravel(), covariance
