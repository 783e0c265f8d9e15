"""Run a Gaussian algorithm under another likelihood, by updating its pseudo-observations between steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.inference.base import (
    Adaptation,
    Algorithm,
    Draw,
    MemoryEstimate,
    SamplerConfig,
    ValidationScorer,
)
from bayestc.likelihoods.base import Likelihood
from bayestc.models.base import State, Term
from bayestc.models.noise import Noise
from bayestc.models.posterior import Posterior
from bayestc.runtime.devices import to_numpy
from bayestc.runtime.random import create_rng


def apply_likelihood(algorithm: Algorithm, likelihood: Likelihood) -> Algorithm:
    """Return an algorithm that fits the term of `algorithm` under `likelihood`."""
    if not likelihood.requires_pseudo_observations:
        return algorithm
    wrapper_class = DataAugmentation if algorithm.tags.is_mcmc else LaplaceApproximation
    return wrapper_class(algorithm, likelihood)


class AugmentedState(NamedTuple):
    inner: State
    pseudo_observations: WeightedObservations
    dispersion: float  # used only where it is sampled rather than estimated as the noise variance


@dataclass(frozen=True)
class AugmentedAdaptation:
    key: PRNGKeyArray
    rng: np.random.Generator  # the only mutable field: each step advances it in place
    max_steps: int
    inner: Adaptation
    state: AugmentedState
    remaining_newton_steps: int  # after `inner` is done

    @property
    def is_done(self) -> bool:
        return self.inner.is_done and self.remaining_newton_steps == 0


class AugmentedAlgorithm(Algorithm[Term, AugmentedAdaptation]):
    """Wraps the algorithm `inner`, which sees pseudo-observations in place of the data."""

    newton_step_count: ClassVar[int] = 0

    def __init__(self, inner: Algorithm, likelihood: Likelihood) -> None:
        super().__init__(inner.term)
        self.inner = inner
        self.likelihood = likelihood
        self.tags = replace(inner.tags, supports_batching=False)
        self._learns_noise = likelihood.is_noise_learned(inner.tags.is_mcmc)
        self._samples_dispersion = likelihood.has_dispersion and not self._learns_noise

    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig:
        return self.inner.get_default_sampler_config(data)

    def estimate_memory(self, data: TrainingData) -> MemoryEstimate:
        return self.inner.estimate_memory(data)

    def init_adaptation(self, key: PRNGKeyArray, data: TrainingData, max_steps: int) -> AugmentedAdaptation:
        dispersion = self.likelihood.initial_dispersion
        signal = np.zeros(data.observations.values.shape)
        observations = self._compute_pseudo_observations(
            data, signal, Noise.from_variance(dispersion, data.shape), rng=None
        )
        inner = self.inner.init_adaptation(key, data.with_observations(observations), max_steps)
        state = AugmentedState(None, observations, dispersion)
        return AugmentedAdaptation(key, create_rng(key), max_steps, inner, state, self.newton_step_count)

    def resume_adaptation(
        self, key: PRNGKeyArray, state: AugmentedState, data: TrainingData, max_steps: int
    ) -> AugmentedAdaptation:
        state = self._update_pseudo_observations(create_rng(key), state, data, is_exact=False)
        inner_data = data.with_observations(state.pseudo_observations)
        inner = self.inner.resume_adaptation(key, state.inner, inner_data, max_steps)
        return AugmentedAdaptation(key, create_rng(key), max_steps, inner, state, self.newton_step_count)

    def adapt_step(
        self, adaptation: AugmentedAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> AugmentedAdaptation:
        inner_data = data.with_observations(adaptation.state.pseudo_observations)
        inner = self.inner.adapt_step(adaptation.inner, inner_data, scorer)
        is_exact = self.tags.is_mcmc and self.likelihood.samples_during_warmup
        state = adaptation.state._replace(inner=inner.state)
        state = self._update_pseudo_observations(adaptation.rng, state, data, is_exact)
        return replace(adaptation, inner=inner, state=state)

    def align_chains(
        self, states: Sequence[AugmentedState], data: TrainingData, scorer: ValidationScorer | None
    ) -> list[AugmentedState]:
        inner_states = self.inner.align_chains([state.inner for state in states], data, scorer)
        return [state._replace(inner=inner) for state, inner in zip(states, inner_states, strict=True)]

    def compute_signal(self, state: AugmentedState, data: TrainingData) -> Float[Array, "*cells"]:
        return self.inner.compute_signal(state.inner, data)

    def get_noise(self, state: AugmentedState, data: TrainingData) -> Noise:
        noise = self.inner.get_noise(state.inner, data)
        return noise._replace(variance=np.float32(state.dispersion)) if self._samples_dispersion else noise

    def sample_step(
        self, key: PRNGKeyArray, state: AugmentedState, data: TrainingData
    ) -> tuple[AugmentedState, Draw]:
        inner, draw = self.inner.sample_step(
            key, state.inner, data.with_observations(state.pseudo_observations)
        )
        state = state._replace(inner=inner)
        # The inner log joint is that of the pseudo-observations, not of the data.
        stats = {name: value for name, value in draw.stats.items() if name != "lp"}
        noise = draw.noise if self._learns_noise else self.get_noise(state, data)
        return state, draw._replace(noise=noise, stats=stats)

    def build_posterior(
        self, state: AugmentedState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> Posterior:
        return self.inner.build_posterior(state.inner, draws, data)

    def get_warnings(self, state: AugmentedState, data: TrainingData) -> Sequence[str]:
        return self.inner.get_warnings(state.inner, data)

    def _update_pseudo_observations(
        self, rng: np.random.Generator, state: AugmentedState, data: TrainingData, is_exact: bool
    ) -> AugmentedState:
        """Update the dispersion, then sample the latent variables if `is_exact`, else take an IRLS step."""
        signal = to_numpy(self.compute_signal(state, data))
        if self._samples_dispersion:
            observed_mask = to_numpy(data.observations.weights) > 0
            values = to_numpy(data.observations.values)[observed_mask].astype(float)
            linear_predictor = (signal + data.index.broadcast_to_cells(data.link_offset))[observed_mask]
            dispersion = self.likelihood.sample_dispersion(rng, state.dispersion, values, linear_predictor)
            state = state._replace(dispersion=dispersion)
        observations = self._compute_pseudo_observations(
            data, signal, self.get_noise(state, data), rng if is_exact else None
        )
        return state._replace(pseudo_observations=observations)

    def _compute_pseudo_observations(
        self,
        data: TrainingData,
        signal: Float[np.ndarray, "*cells"],
        noise: Noise,
        rng: np.random.Generator | None,
    ) -> WeightedObservations:
        observed_indices = np.flatnonzero(to_numpy(data.observations.weights) > 0)
        noise = jax.tree.map(np.asarray, noise)
        dispersion = np.float64(noise.variance)
        if any(np.any(multiplier != 1) for multiplier in noise.multipliers):
            multi_index = data.index.to_multi_index(observed_indices)
            slice_multipliers = list(map(np.take, noise.multipliers, multi_index, strict=True))
            dispersion = dispersion * np.prod(slice_multipliers, 0)
        link_offset = data.link_offset.ravel()
        pseudo_values, pseudo_weights = self.likelihood.compute_pseudo_observations(
            to_numpy(data.observations.values).ravel()[observed_indices].astype(float),
            signal.ravel()[observed_indices].astype(float),
            link_offset.item() if link_offset.size == 1 else link_offset[observed_indices],
            dispersion,
            rng,
        )
        if self.likelihood.has_dispersion and self._learns_noise:
            # The inner algorithm divides the weights by its noise variance, which is the dispersion.
            pseudo_weights = pseudo_weights * dispersion

        values, weights = np.zeros((2, *signal.shape), np.float32)
        values.ravel()[observed_indices] = pseudo_values
        weights.ravel()[observed_indices] = pseudo_weights
        return data.observations._replace(
            values=data.index.to_device(values),
            weights=data.index.to_device(weights),
            learn_noise=jax.device_put(np.bool_(self._learns_noise)),
        )


class DataAugmentation(AugmentedAlgorithm):
    """Samples the likelihood's latent variables before every draw, so that the Markov chain is exact."""

    def sample_step(
        self, key: PRNGKeyArray, state: AugmentedState, data: TrainingData
    ) -> tuple[AugmentedState, Draw]:
        state = self._update_pseudo_observations(create_rng(key), state, data, is_exact=True)
        return super().sample_step(key, state, data)


class LaplaceApproximation(AugmentedAlgorithm):
    """Ends the warm-up with Newton steps to the posterior mode, and draws from the Gaussian fitted there."""

    newton_step_count = 4

    def adapt_step(
        self, adaptation: AugmentedAdaptation, data: TrainingData, scorer: ValidationScorer | None
    ) -> AugmentedAdaptation:
        if not adaptation.inner.is_done:
            return super().adapt_step(adaptation, data, scorer)

        remaining_steps = adaptation.remaining_newton_steps - 1
        state = self._update_pseudo_observations(adaptation.rng, adaptation.state, data, is_exact=False)
        observations = state.pseudo_observations
        if remaining_steps == 0:
            # IRLS weights locate the mode, but the curvature there is the Fisher information.
            weights = observations.weights * self.likelihood.information_fraction
            observations = observations._replace(weights=weights)

        inner_data = data.with_observations(observations)
        inner = self.inner.resume_adaptation(adaptation.key, state.inner, inner_data, adaptation.max_steps)
        while not inner.is_done:
            inner = self.inner.adapt_step(inner, inner_data, scorer)
        state = state._replace(inner=inner.state, pseudo_observations=observations)
        return replace(adaptation, inner=inner, state=state, remaining_newton_steps=remaining_steps)

    def build_posterior(
        self, state: AugmentedState, draws: Mapping[str, np.ndarray], data: TrainingData
    ) -> Posterior:
        """Store the pseudo-observations too, because a draw is reconstructed by solving with them."""
        posterior = super().build_posterior(state, draws, data)
        return posterior.with_pseudo_observations(state.pseudo_observations)
