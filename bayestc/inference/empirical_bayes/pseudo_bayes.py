"""The algorithm that fits `PseudoBayes`: MAP estimation, then independent draws from the linearized model."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.base import Draw, MemoryEstimate, Tags, ValidationScorer
from bayestc.inference.empirical_bayes.base import EmpiricalBayes
from bayestc.inference.empirical_bayes.pseudo_bayes_adaptation import (
    InitialPhase,
    PseudoBayesAdaptation,
    PseudoBayesState,
    RefitPhase,
)
from bayestc.linalg.pcg import PCGResult
from bayestc.models.noise import Noise
from bayestc.models.pseudo_bayes.descent import reconstruct_signal
from bayestc.models.pseudo_bayes.draws import sample_offset_scale_and_noise_ratio, solve_draw
from bayestc.models.pseudo_bayes.linearization import JacobianOperator
from bayestc.models.pseudo_bayes.model import PseudoBayes
from bayestc.models.pseudo_bayes.posterior import PseudoBayesPosterior

_BYTES_PER_CELL = 100
_BYTES_PER_COVARIANCE_ENTRY = 60


class PseudoBayesMAP(EmpiricalBayes[PseudoBayes, PseudoBayesAdaptation]):
    tags = Tags(
        is_mcmc=False,
        supports_sparse=False,
        supports_pseudo_observations=False,
        supports_batching=True,
        pilot_fraction=0.05,
    )
    default_warmup_count = 1400

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        cell_bytes = _BYTES_PER_CELL * data.observations.values.size
        covariance_bytes = _BYTES_PER_COVARIANCE_ENTRY * sum(size**2 for size in data.shape)
        return MemoryEstimate(chain_bytes=cell_bytes + covariance_bytes, draw_bytes=0)

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> PseudoBayesAdaptation:
        return InitialPhase(key, self.term, data.shape, max_steps)

    def resume_adaptation(
        self, key: PRNGKeyArray, state: PseudoBayesState, data: TrainingData, max_steps: int
    ) -> PseudoBayesAdaptation:
        return RefitPhase.from_state(key, state, data, max_steps)

    def adapt_step(
        self, adaptation: PseudoBayesAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> PseudoBayesAdaptation:
        return adaptation.run_step(data, scorer)

    def compute_signal(self, state: PseudoBayesState, data: TrainingData) -> Float[Array, "*shape"]:
        parameters = state.optimizer.parameters if state.estimate is None else state.estimate.parameters
        return reconstruct_signal(parameters)

    def sample_draw(self, key: PRNGKeyArray, state: PseudoBayesState, data: TrainingData) -> Draw:
        estimate = state.get_estimate()
        offset_scale, noise_ratio = sample_offset_scale_and_noise_ratio(key, estimate.degrees_of_freedom)
        return _build_draw(
            key, offset_scale, noise_ratio, estimate.jacobian, estimate.noise, data.observations
        )

    def sample_draws(self, keys: Sequence[PRNGKeyArray], state: PseudoBayesState, data: TrainingData) -> Draw:
        estimate = state.get_estimate()
        scales_and_ratios = [
            sample_offset_scale_and_noise_ratio(key, estimate.degrees_of_freedom) for key in keys
        ]
        offset_scales, noise_ratios = np.array(scales_and_ratios, np.float32).T
        return _build_draws(
            keys, offset_scales, noise_ratios, estimate.jacobian, estimate.noise, data.observations
        )

    def build_posterior(
        self, state: PseudoBayesState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> PseudoBayesPosterior:
        estimate = state.get_estimate()
        return PseudoBayesPosterior.from_estimate(
            self.term,
            estimate.parameters,
            estimate.ranks,
            estimate.noise,
            draws["key"],
            draws["offset_scale"],
            nu=state.optimizer.nu,
            converged=state.optimizer.converged,
        )

    def get_cost_trace(self, state: PseudoBayesState) -> Float[np.ndarray, " iteration"]:
        return np.array(state.optimizer.costs)

    def get_warnings(self, state: PseudoBayesState, data: TrainingData) -> Sequence[str]:
        if state.optimizer.converged:
            return []
        return [
            "The optimizer ran out of iterations while the validation loss was still decreasing. "
            "Raise `warmup`."
        ]


def _build_draw(
    key: PRNGKeyArray,
    offset_scale: float,
    noise_ratio: float,
    jacobian: JacobianOperator,
    noise: Noise,
    observations: WeightedObservations,
) -> Draw:
    solution = solve_draw(key, offset_scale, jacobian, noise, observations)
    scaled_noise, stats = _compute_noise_and_stats(noise, noise_ratio, solution.pcg_result)
    stored_variables = {"key": jax.random.key_data(key), "offset_scale": jnp.float32(offset_scale)}
    return Draw(solution.signal, scaled_noise, stored_variables, stats)


@jax.jit
def _build_draws(
    keys: Sequence[PRNGKeyArray],
    offset_scales: Float[np.ndarray, " draw"],
    noise_ratios: Float[np.ndarray, " draw"],
    jacobian: JacobianOperator,
    noise: Noise,
    observations: WeightedObservations,
) -> Draw:
    def build_draw(key: PRNGKeyArray, offset_scale: float, noise_ratio: float) -> Draw:
        return _build_draw(key, offset_scale, noise_ratio, jacobian, noise, observations)

    return jax.vmap(build_draw)(jnp.stack(keys), offset_scales, noise_ratios)  # type: ignore[arg-type]


@jax.jit
def _compute_noise_and_stats(
    noise: Noise, noise_ratio: float, pcg_result: PCGResult
) -> tuple[Noise, dict[str, Array]]:
    """Return the noise and the statistics of a draw, in one compiled call."""
    stats = {
        "solver_iterations": pcg_result.iteration_count,
        "solver_failed": ~pcg_result.converged,
    }
    return noise._replace(variance=noise_ratio * noise.variance), stats
