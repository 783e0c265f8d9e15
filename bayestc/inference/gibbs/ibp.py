"""The collapsed Gibbs sampler for `IBPTucker`.

It does not derive from `Gibbs`, because its sweep requires float64 and separately compiled blocks.
"""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm, Draw, MemoryEstimate, SamplerConfig, Tags, ValidationScorer
from bayestc.inference.gibbs.ibp_adaptation import ChainState, IBPAdaptation, Run
from bayestc.models.ibp.density import compute_log_densities
from bayestc.models.ibp.initialization import init_state
from bayestc.models.ibp.model import IBPTucker
from bayestc.models.ibp.posterior import IBPPosterior, get_stored_variables
from bayestc.models.ibp.state import IBPState, count_active_features
from bayestc.models.ibp.sweep import run_sweep, sample_core
from bayestc.models.ibp.truncation import extend_truncation, is_saturated
from bayestc.runtime.random import create_rng

_RESUME_FRACTION = 0.2  # of the warm-up steps
_MAX_SMALL_SWEEP_FLOPS = 1e7
_MAX_MEDIUM_SWEEP_FLOPS = 1e8


class IBPGibbs(Algorithm[IBPTucker, IBPAdaptation]):
    """Samples the features with the core marginalized, and the other variables from their conditionals."""

    tags = Tags(
        is_mcmc=True,
        supports_sparse=True,
        supports_pseudo_observations=False,
        supports_batching=False,
        pilot_fraction=0.6,
    )

    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig:
        """Return many short chains, which form an ensemble if the features do not mix."""
        unfolding = self.term.build_unfolding(data)
        truncation = self.term.resolve_truncation(unfolding).initial
        sweep_flops = unfolding.estimate_sweep_flops(np.count_nonzero(data.observations.weights), truncation)
        if sweep_flops < _MAX_SMALL_SWEEP_FLOPS:
            return SamplerConfig(chain_count=8, warmup_count=400, draw_count=100)
        if sweep_flops < _MAX_MEDIUM_SWEEP_FLOPS:
            return SamplerConfig(chain_count=8, warmup_count=100, draw_count=40)
        return SamplerConfig(chain_count=4, warmup_count=20, draw_count=25)

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        unfolding = self.term.build_unfolding(data)
        truncation = self.term.resolve_truncation(unfolding).maximum
        # A draw stores the features as int8 and the means as float32.
        draw_bytes = truncation * (unfolding.row_count + 4 * unfolding.mean_count)
        return MemoryEstimate(unfolding.estimate_chain_bytes(truncation), draw_bytes)

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> IBPAdaptation:
        unfolding = self.term.build_unfolding(data)
        truncation_range = self.term.resolve_truncation(unfolding)
        gibbs_state = init_state(create_rng(key), data.observations, unfolding, truncation_range.initial)
        state = ChainState.from_gibbs_state(gibbs_state, data.observations, unfolding)
        return IBPAdaptation.from_initial_state(
            key, state, data.observations, max_steps, truncation_range.maximum
        )

    def resume_adaptation(
        self, key: PRNGKeyArray, state: ChainState, data: TrainingData, max_steps: int
    ) -> IBPAdaptation:
        unfolding = self.term.build_unfolding(data)
        max_truncation = self.term.resolve_truncation(unfolding).maximum
        state = ChainState.from_gibbs_state(state.gibbs_state, data.observations, unfolding)
        step_count = max(round(_RESUME_FRACTION * max_steps), 1)
        return IBPAdaptation(key, Run(state), step_count, max_truncation, remaining_restart_count=0)

    def adapt_step(
        self, adaptation: IBPAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> IBPAdaptation:
        return adaptation.run_step(data.observations, self.term.priors)

    def align_chains(
        self, states: Sequence[ChainState], data: TrainingData, scorer: ValidationScorer | None
    ) -> Sequence[ChainState]:
        truncation = max(state.gibbs_state.truncation for state in states)
        return [
            state._replace(gibbs_state=extend_truncation(state.gibbs_state, truncation)) for state in states
        ]

    def compute_signal(self, state: ChainState, data: TrainingData) -> Float[Array, "*cells"]:
        return state.signal_mean

    def sample_step(
        self, key: PRNGKeyArray, state: ChainState, data: TrainingData
    ) -> tuple[ChainState, Draw]:
        """Return the next state and a draw of the current one, so that both share one factorization."""
        gibbs_state, _, unfolding, row_buckets = state
        observations = data.observations
        priors = self.term.priors
        with jax.enable_x64(True):
            core_key, sweep_key = jax.random.split(key)
            core, signal, posterior = sample_core(core_key, gibbs_state.conditioning, observations, unfolding)
            log_prior, log_joint = compute_log_densities(gibbs_state, core, observations, unfolding, priors)
            next_gibbs_state, signal_mean = run_sweep(
                sweep_key, gibbs_state, posterior, observations, row_buckets, unfolding, priors
            )
            draw = _build_draw(core_key, gibbs_state, signal, log_prior, log_joint)
        return state._replace(gibbs_state=next_gibbs_state, signal_mean=signal_mean), draw

    def build_posterior(
        self, state: ChainState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> IBPPosterior:
        return IBPPosterior.from_draws(self.term, draws, state.unfolding.mode, order=len(data.shape))

    def get_warnings(self, state: ChainState, data: TrainingData) -> Sequence[str]:
        if not is_saturated(state.gibbs_state):
            return []
        truncation = state.gibbs_state.truncation
        return [
            f"All {truncation} features are in use, so n_features is only a lower bound. "
            f"Allow more with IBPTucker(truncation={2 * truncation}), which takes about four times as long."
        ]


@jax.jit
def _build_draw(
    core_key: PRNGKeyArray,
    state: IBPState,
    signal: Float[Array, "*cells"],
    log_prior: Float[Array, ""],
    log_joint: Float[Array, ""],
) -> Draw:
    conditioning = state.conditioning
    active_count = count_active_features(conditioning.features)
    return Draw(
        signal=signal,
        noise=conditioning.noise,
        stored_variables=get_stored_variables(conditioning, core_key),
        stats={"log_prior": log_prior.astype(jnp.float32), "lp": log_joint.astype(jnp.float32)},
        parameters={"alpha": state.alpha, "n_features": active_count.astype(jnp.float32)},
        scale_parameters={"core_sd": jnp.sqrt(conditioning.core_variance)},
    )
