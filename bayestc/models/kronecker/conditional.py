"""The posterior of the signal given the hyperparameters: its mean, and independent draws."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.pcg import PCGResult, sample_perturbation, solve_pcg
from bayestc.linalg.tensor import compute_outer_product
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.operators import SpectralOperator
from bayestc.models.noise import Noise

DRAW_TOLERANCE = 0.04  # in posterior standard deviations
MAX_PCG_ITERATIONS = 400


class LinearSystem(NamedTuple):
    """All inputs of a solve except the observations."""

    operator: SpectralOperator
    slice_weights: tuple[Float[Any, " _size"], ...]
    noise: Noise
    missingness: MissingnessPattern


class SignalSolution(NamedTuple):
    signal: Float[Array, "*shape"]
    pcg_result: PCGResult  # its solution is the whitened core


@jax.jit
def solve_signal(
    system: LinearSystem,
    observations: WeightedObservations,
    initial_signal: Float[Array, "*shape"],
    tolerance: float,
    max_iterations: int,
) -> SignalSolution:
    """Solve for the posterior mean. `initial_signal` may come from another prior, with other bases."""
    operator, slice_weights, noise, missingness = system
    precision = noise.compute_precision(observations)
    separable_weights = compute_outer_product(slice_weights)
    # If the precision were `mean_precision * separable_weights`, the system would be diagonal and `x0` exact.
    mean_precision = precision.sum() / jnp.maximum(
        jnp.sum(separable_weights * (1 - missingness.empty_fibres)), 1e-9
    )
    x0 = operator.rmatvec(
        mean_precision * separable_weights * initial_signal
        + precision * (observations.values - initial_signal)
    ) / (1 + mean_precision * operator.prior_sds**2)
    preconditioner = missingness.build_preconditioner(operator, slice_weights, mean_precision)
    pcg_result = solve_pcg(
        operator, precision, observations.values, x0, tolerance, max_iterations, preconditioner=preconditioner
    )
    return SignalSolution(operator.matvec(pcg_result.solution), pcg_result)


@jax.jit
def sample_prior_predictive(
    key: PRNGKeyArray, stream_index: int, system: LinearSystem, observations: WeightedObservations
) -> tuple[Float[Array, "*shape"], WeightedObservations]:
    """Sample a signal from the prior, and noisy observations of it with the weights of `observations`."""
    core, noise_draw = sample_perturbation(
        jax.random.fold_in(key, stream_index),
        system.noise.compute_precision(observations),
        system.operator.prior_sds,
    )
    signal = system.operator.matvec(core)
    return signal, observations._replace(values=jnp.where(observations.weights > 0, signal + noise_draw, 0))


class SignalConditional(NamedTuple):
    """The Gaussian posterior of one block's signal."""

    system: LinearSystem
    observations: WeightedObservations
    mean: Float[Array, "*shape"]

    def sample_signal(self, key: PRNGKeyArray, stream_index: int) -> SignalSolution:
        """Use Matheron's rule: a prior draw minus its posterior mean is distributed as signal - `mean`."""
        prior_signal, simulated = sample_prior_predictive(key, stream_index, self.system, self.observations)
        solution = solve_signal(
            self.system, simulated, jnp.zeros_like(self.mean), DRAW_TOLERANCE, MAX_PCG_ITERATIONS
        )
        return solution._replace(signal=self.mean + (prior_signal - solution.signal))


@jax.jit
def sample_noise_and_stats(
    key: PRNGKeyArray, system: LinearSystem, observations: WeightedObservations, solution: SignalSolution
) -> tuple[Noise, dict[str, Array]]:
    """Perturb the noise variance by its sampling error, and compute the statistics of a signal draw."""
    log_variance_error = jax.random.normal(key, dtype=jnp.float32) * jnp.sqrt(
        2 / (1 + jnp.sum(observations.weights > 0))
    )
    variance = system.noise.variance * jnp.exp(log_variance_error * observations.learn_noise)
    noise = system.noise._replace(variance=variance)
    return noise, {
        "solver_iterations": solution.pcg_result.iteration_count,
        "solver_failed": ~solution.pcg_result.converged,
    }
