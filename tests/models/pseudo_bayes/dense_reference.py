"""A small tensor, and the pseudo-Bayesian cost computed from the observed x observed covariance."""

from functools import reduce

import numpy as np

from tests.datasets import make_tucker_tensor

SHAPE = (5, 4, 3)
_, DATA = make_tucker_tensor(SHAPE, (2, 2, 2))
OBSERVED_MASK = ~np.isnan(DATA)


def compute_dense_cost(data, covariances, nu):
    observed_mask = ~np.isnan(data).ravel()
    order = data.ndim
    prior_covariance = reduce(np.kron, covariances)[np.ix_(observed_mask, observed_mask)]
    marginal_covariance = nu * np.eye(observed_mask.sum()) + prior_covariance
    values = data.ravel()[observed_mask]
    cost = values @ np.linalg.solve(marginal_covariance, values)
    for covariance in covariances:
        size = len(covariance)
        matrix = nu ** (1 / order) * np.eye(size) + observed_mask.mean() ** (1 / order) * covariance
        cost += data.size / size * np.linalg.slogdet(matrix).logabsdet
    return cost
