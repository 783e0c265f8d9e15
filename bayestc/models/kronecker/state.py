"""The hyperparameters of one block, and the posterior mean under them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from bayestc.data.training import WeightedObservations
from bayestc.models.kronecker.conditional import (
    MAX_PCG_ITERATIONS,
    LinearSystem,
    SignalConditional,
    SignalSolution,
    solve_signal,
)
from bayestc.models.kronecker.covariance import Covariance, DenseCovariance
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.prior import SpectralPrior, build_operator
from bayestc.models.noise import Noise

FINAL_TOLERANCE = 0.01  # in posterior standard deviations
_INITIAL_NOISE_VARIANCE = 0.05
_MIN_KNOTS_PER_MODE = 8  # unless the mode's size or a maximum is smaller
_MAX_KNOTS_PER_MODE = 10
_MAX_INTERACTION_SIZE = 20_000


@dataclass(frozen=True)
class Hyperparameters:
    """Everything that determines the linear system. States that share an instance build that system once."""

    covariances: tuple[Covariance, ...]
    interaction: Float[np.ndarray, "*knots"]
    noise: Noise
    missingness: MissingnessPattern

    @cached_property
    def prior(self) -> SpectralPrior:
        bases = [covariance.basis for covariance in self.covariances]
        spectra = [covariance.spectrum.astype(np.float32) for covariance in self.covariances]
        return SpectralPrior.from_spectra(bases, spectra, self.interaction)

    @cached_property
    def system(self) -> LinearSystem:
        slice_weights = tuple(covariance.slice_weights.astype(np.float32) for covariance in self.covariances)
        operator = build_operator(self.prior)
        return jax.device_put(LinearSystem(operator, slice_weights, self.noise, self.missingness))


@dataclass(frozen=True)
class HyperparameterState:
    hyperparameters: Hyperparameters
    observations: WeightedObservations
    signal: Float[Any, "*shape"]  # the result of the last solve, and the initial value of the next
    converged: bool = False  # whether the last solve reached its tolerance

    @classmethod
    def from_covariances(
        cls,
        covariances: Sequence[Covariance],
        missingness: MissingnessPattern,
        observations: WeightedObservations,
    ) -> Self:
        """Return the initial state, which has no interaction, homoscedastic noise and a signal of 0."""
        shape = observations.values.shape
        max_knot_count = int(min(_MAX_KNOTS_PER_MODE, _MAX_INTERACTION_SIZE ** (1 / len(shape))))
        knot_counts = [
            min(max_knot_count, size, max(int(np.log2(size)) + 2, _MIN_KNOTS_PER_MODE)) for size in shape
        ]
        interaction = np.zeros(knot_counts, np.float32)
        variance = np.float32(_INITIAL_NOISE_VARIANCE if observations.learn_noise else 1)
        noise = Noise(variance, tuple(np.ones(size, np.float32) for size in shape))
        hyperparameters = Hyperparameters(tuple(covariances), interaction, noise, missingness)
        return cls(hyperparameters, observations, np.zeros(shape, np.float32))

    @property
    def conditional(self) -> SignalConditional:
        return SignalConditional(self.hyperparameters.system, self.observations, self.signal)

    def with_hyperparameters(self, **changes: Any) -> Self:
        """Replace fields of `hyperparameters`, without solving again."""
        return replace(self, hyperparameters=replace(self.hyperparameters, **changes))

    def with_observations(self, observations: WeightedObservations) -> Self:
        """Replace the observations and their missingness pattern, without solving again."""
        if observations is self.observations:
            return self
        has_matrix_basis = [
            isinstance(covariance, DenseCovariance) for covariance in self.hyperparameters.covariances
        ]
        missingness = MissingnessPattern.from_weights(np.asarray(observations.weights), has_matrix_basis)
        return replace(self.with_hyperparameters(missingness=missingness), observations=observations)

    def solve_posterior_mean(self, tolerance: float, max_iterations: int) -> tuple[Self, SignalSolution]:
        solution = solve_signal(
            self.hyperparameters.system, self.observations, self.signal, tolerance, max_iterations
        )
        return replace(self, signal=solution.signal, converged=bool(solution.pcg_result.converged)), solution

    def solve_to_final_tolerance(self) -> Self:
        state, _ = self.solve_posterior_mean(FINAL_TOLERANCE, MAX_PCG_ITERATIONS)
        return state
