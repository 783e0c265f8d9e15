"""Kronecker states with fixed covariances, and their posteriors by dense linear algebra."""

from functools import reduce

import numpy as np

from bayestc.models.kronecker.covariance import init_covariance
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.state import HyperparameterState
from bayestc.models.noise import Noise
from tests.datasets import make_tucker_tensor
from tests.inference.runner import make_training_data

# Every shape is compiled separately, so the tests use only these.
TINY_SHAPE = (5, 4, 3)
SERIES_SHAPE = (10, 42)


def make_tiny_tensor(missing_fraction=0.3):
    _, values = make_tucker_tensor(TINY_SHAPE, (2, 2, 2), missing_fraction=missing_fraction)
    return values


def make_fixed_state(observations, noise_variance, multipliers=None):
    """Return a state in which only the last mode is ordered, and all kernels have the same weight."""
    shape = observations.values.shape
    missingness = MissingnessPattern.from_weights(np.asarray(observations.weights), [True] * len(shape))
    covariances = []
    for mode, weights in enumerate(missingness.marginal_weights):
        positions = np.arange(shape[mode], dtype=float) if mode == len(shape) - 1 else None
        covariances.append(init_covariance(weights.astype(float), positions, periods=[], features=None))
    multipliers = multipliers or tuple(np.ones(size, np.float32) for size in shape)
    state = HyperparameterState.from_covariances(covariances, missingness, observations)
    return state.with_hyperparameters(noise=Noise(np.float32(noise_variance), multipliers))


def make_heteroscedastic_case(has_empty_fibres, noise_variance=0.05):
    """Return data with unequal weights, and a state with a noise multiplier per slice of mode 1.

    The missing cells are either whole fibres, or scattered cells and one empty slice.
    """
    if has_empty_fibres:
        values = make_tiny_tensor(missing_fraction=0)
        values[[0, 1, 1, 3, 4, 4], [2, 0, 3, 1, 1, 2]] = np.nan
    else:
        values = make_tiny_tensor(missing_fraction=0.1)
        values[3] = np.nan
    data = make_training_data(values, noise_modes=(1,))
    relative_weights = np.random.default_rng(0).choice(np.float32([0.5, 1, 3]), TINY_SHAPE)
    observations = data.observations._replace(
        weights=np.asarray(data.observations.weights) * relative_weights
    )
    multipliers = (np.ones(5, np.float32), np.float32([0.3, 1, 4, 1]), np.ones(3, np.float32))
    return data.with_observations(observations), make_fixed_state(observations, noise_variance, multipliers)


def randomize_interaction(state):
    shape = state.hyperparameters.interaction.shape
    return state.with_hyperparameters(interaction=np.random.default_rng(1).normal(0, 1, shape).astype("f4"))


def compute_kernel_product(state):
    return reduce(np.kron, [covariance.mixture_matrix for covariance in state.hyperparameters.covariances])


def compute_prior_root(state):
    """Return the matrix that maps the whitened core to the signal, including the interaction."""
    prior = state.hyperparameters.prior
    log_multipliers = reduce(np.kron, prior.interpolation_bases) @ prior.interaction.ravel()
    variances = reduce(np.kron, prior.spectra) * np.exp(log_multipliers)
    return reduce(np.kron, [basis.vectors.astype(float) for basis in prior.bases]) * np.sqrt(variances)


def compute_dense_posterior(prior_covariance, observations, noise):
    """Return the posterior mean and covariance of the flattened signal."""
    noise_variances = np.asarray(noise.compute_cell_variances()).ravel()
    precision = np.asarray(observations.weights, float).ravel() / noise_variances
    observed_mask = precision > 0
    cross_covariance = prior_covariance[observed_mask]
    marginal_covariance = cross_covariance[:, observed_mask] + np.diag(1 / precision[observed_mask])
    gain = np.linalg.solve(marginal_covariance, cross_covariance).T
    return gain @ np.ravel(observations.values)[observed_mask], prior_covariance - gain @ cross_covariance
