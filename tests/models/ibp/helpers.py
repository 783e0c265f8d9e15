"""Test data and dense reference computations for the IBP model."""

from contextlib import contextmanager

import jax
import numpy as np
from scipy import stats

from bayestc.data.modes import Mode
from bayestc.data.training import TrainingData
from bayestc.linalg.cell_index import COOIndex, DenseIndex
from bayestc.models.ibp.core import CoreRegression
from bayestc.models.ibp.dense_unfolding import DenseUnfolding

PLANTED_SHAPE = (12, 5, 4)
PLANTED_NOISE_SD = 0.05


@contextmanager
def disable_xla_optimizations():
    """Reduce the compile time, which far exceeds the run time on small tensors."""
    previous_value = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", previous_value)


def make_modes(shape):
    return tuple(Mode(name, size) for name, size in zip("abcd", shape, strict=False))


def make_dense_data(values, noise_modes=()):
    index = DenseIndex(values.shape)
    return TrainingData.from_values(values, noise_modes, index, modes=make_modes(values.shape))


def make_sparse_data(shape, flat_indices, values, mesh=None):
    """Return data in COO format. A NaN in `values` is a stored cell of weight 0."""
    index = COOIndex.from_flat_indices(flat_indices, shape, mesh)
    padded_values = np.pad(values, (0, len(index) - len(flat_indices)), constant_values=np.nan)
    return TrainingData.from_values(padded_values, (), index, modes=make_modes(shape))


def sample_planted_signal(rng, shape):
    """Return a signal with three binary features along mode 0."""
    return np.tensordot(rng.random((shape[0], 3)) < 0.5, rng.normal(size=(3, *shape[1:])), 1)


def make_planted_tensor():
    """Return a planted signal, and its noisy values with missing cells in all rows but the first."""
    rng = np.random.default_rng(0)
    signal = sample_planted_signal(rng, PLANTED_SHAPE)
    values = signal + PLANTED_NOISE_SD * rng.normal(size=PLANTED_SHAPE)
    values[1:][rng.random(values[1:].shape) < 0.15] = np.nan
    return signal, values


def make_random_regression(row_count, column_count, truncation, mean_precision):
    rng = np.random.default_rng(3)
    shape = (row_count, column_count)
    precision = mean_precision * rng.uniform(0.5, 2, shape) * (rng.random(shape) < 0.7)
    return CoreRegression(
        features=(rng.random((row_count, truncation)) < 0.4).astype(float),
        values=rng.normal(size=shape),
        precision=precision,
        prior_mean=rng.normal(size=(column_count, truncation)),
        prior_variance=0.7,
        unfolding=DenseUnfolding(shape, 0, has_core_means=False),
    )


def compute_reference_posterior(regression):
    """Return the posterior precision and mean of each column of the core."""
    features, values, cell_precision, prior_mean, prior_variance, _ = regression
    grams = np.einsum("id,ik,il->dkl", cell_precision, features, features)
    precision = grams + np.eye(features.shape[1]) / prior_variance
    information = (cell_precision * values).T @ features + prior_mean / prior_variance
    return precision, np.linalg.solve(precision, information[..., None])[..., 0]


def compute_reference_log_likelihood(regression, features):
    """Return the log likelihood of `features`, with the core marginalized."""
    log_likelihood = 0
    columns = zip(regression.values.T, regression.precision.T, regression.prior_mean, strict=True)
    for values, precision, prior_mean in columns:
        observed_mask = precision > 0
        if observed_mask.any():
            design = features[observed_mask]
            covariance = regression.prior_variance * design @ design.T + np.diag(1 / precision[observed_mask])
            log_likelihood += stats.multivariate_normal.logpdf(
                values[observed_mask], design @ prior_mean, covariance
            )
    return log_likelihood


@jax.jit
def compute_core_posterior(regression):
    posterior, _ = regression.solve_posterior(normals=regression.prior_mean)  # the draw is unused
    return posterior
