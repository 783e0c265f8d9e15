"""The warm-up of the IBP sampler.

The first run continues until the feature count and the noise are stationary. It may end in a local mode, in
which several features imitate one. Each later run therefore restarts from the best state, with floors on the
noise and the core's variance that penalize features. It replaces that state if it reaches the same noise with
fewer features, or a lower noise.
"""

import logging
from math import inf
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.models.ibp.annealing import VarianceFloors, apply_floors, compute_mean_square
from bayestc.models.ibp.state import IBPState, Priors, count_active_features
from bayestc.models.ibp.sweep import run_sweep, sample_core
from bayestc.models.ibp.truncation import extend_truncation, is_saturated
from bayestc.models.ibp.unfolding import RowBucket, Unfolding

logger = logging.getLogger(__name__)

# The largest factor by which the noise floor decreases per sweep of the first run. High noise deactivates
# features, and the necessary ones take several sweeps to become active again.
_MAX_ANNEALING_RATE = 1.25
_WINDOW_LENGTH = 10  # in sweeps, over which the count and the noise are averaged
_RESTART_ANNEALING_STEPS = 25
_RESTART_FLOOR_STEPS = 30  # with a floor on the core's variance
_RESTART_STEPS = 45
_MAX_FAILED_RESTART_COUNT = 4  # in succession
_NOISE_TOLERANCE = 2  # in standard errors of the log noise variance


class ChainState(NamedTuple):
    gibbs_state: IBPState
    signal_mean: Float[Array, "*cells"]  # given the features
    # Both are on the device, and describe the data of the most recent warm-up.
    unfolding: Unfolding
    row_buckets: tuple[RowBucket, ...]

    @classmethod
    def from_gibbs_state(
        cls, gibbs_state: IBPState, observations: WeightedObservations, unfolding: Unfolding
    ) -> Self:
        """Until the first sweep, the signal has its prior mean of 0."""
        signal_mean = np.zeros(observations.values.shape, np.float32)
        row_buckets = unfolding.build_row_buckets(observations.weights)
        return jax.device_put(cls(gibbs_state, signal_mean, unfolding, row_buckets))


class Statistics(NamedTuple):
    feature_count: float
    log_noise_variance: float  # averaged over the cells

    @classmethod
    def from_state(cls, state: IBPState) -> Self:
        features, noise = jax.device_get((state.conditioning.features, state.conditioning.noise))
        log_multiplier = sum(np.log(multipliers).mean() for multipliers in noise.multipliers)
        return cls(int(count_active_features(features)), float(np.log(noise.variance) + log_multiplier))


class Run(NamedTuple):
    """A sequence of sweeps, the first of which apply `floors` in order."""

    state: ChainState
    floors: tuple[VarianceFloors, ...] = ()
    trace: tuple[Statistics, ...] = ()  # one entry per sweep

    @property
    def recent_mean(self) -> Statistics:
        return Statistics(*np.mean(self.trace[-_WINDOW_LENGTH:], axis=0))

    @property
    def is_stationary(self) -> bool:
        """Whether the means of the last two windows differ by no more than the sd within a window."""
        trace = self.trace[len(self.floors) :]
        if len(trace) < 2 * _WINDOW_LENGTH:
            return False
        windows = np.reshape(trace[-2 * _WINDOW_LENGTH :], (2, _WINDOW_LENGTH, -1))
        return bool(np.all(np.ptp(windows.mean(axis=1), axis=0) <= windows.std(axis=1).min(axis=0)))

    def run_step(
        self, key: PRNGKeyArray, observations: WeightedObservations, priors: Priors, max_truncation: int
    ) -> Self:
        """Run one sweep. The truncation can grow only after annealing has ended."""
        gibbs_state, _, unfolding, row_buckets = self.state
        if len(self.trace) < len(self.floors):
            gibbs_state = apply_floors(gibbs_state, self.floors[len(self.trace)])
        else:
            gibbs_state = _grow_saturated_truncation(gibbs_state, max_truncation)
        with jax.enable_x64(True):
            posterior = sample_core(key, gibbs_state.conditioning, observations, unfolding).posterior
            gibbs_state, signal_mean = run_sweep(
                key, gibbs_state, posterior, observations, row_buckets, unfolding, priors, is_warmup=True
            )
        state = self.state._replace(gibbs_state=gibbs_state, signal_mean=signal_mean)
        return self._replace(state=state, trace=(*self.trace, Statistics.from_state(gibbs_state)))


class IBPAdaptation(NamedTuple):
    key: PRNGKeyArray
    best_run: Run
    remaining_step_count: int
    max_truncation: int
    remaining_restart_count: int = _MAX_FAILED_RESTART_COUNT
    restart: Run | None = None  # in progress

    @classmethod
    def from_initial_state(
        cls,
        key: PRNGKeyArray,
        state: ChainState,
        observations: WeightedObservations,
        max_steps: int,
        max_truncation: int,
    ) -> Self:
        """Annealing also removes useful features, so the first run anneals only if no restart can follow."""
        annealing_count = max_steps // 2 if max_steps < 2 * _WINDOW_LENGTH + _RESTART_STEPS else 0
        noise_floors = _compute_noise_floors(
            state.gibbs_state, float(compute_mean_square(observations)), annealing_count, _MAX_ANNEALING_RATE
        )
        return cls(key, Run(state, tuple(map(VarianceFloors, noise_floors))), max_steps, max_truncation)

    @property
    def state(self) -> ChainState:
        return self.best_run.state

    @property
    def is_done(self) -> bool:
        if self.restart is not None:
            return False
        can_restart = self.remaining_restart_count > 0 and self.remaining_step_count >= _RESTART_STEPS
        return self.remaining_step_count <= 0 or (self.best_run.is_stationary and not can_restart)

    def run_step(self, observations: WeightedObservations, priors: Priors) -> Self:
        """Run one sweep: of the best run until it is stationary, and of a restart afterwards."""
        key, sweep_key = jax.random.split(self.key)
        adaptation = self._replace(key=key, remaining_step_count=self.remaining_step_count - 1)
        if not self.best_run.is_stationary:
            return adaptation._replace(
                best_run=self.best_run.run_step(sweep_key, observations, priors, self.max_truncation)
            )
        restart = self.restart or _create_restart(self.state, observations)
        restart = restart.run_step(sweep_key, observations, priors, self.max_truncation)
        if len(restart.trace) < _RESTART_STEPS:
            return adaptation._replace(restart=restart)
        return adaptation._replace(restart=None).select_run(restart, np.count_nonzero(observations.weights))

    def select_run(self, restart: Run, observed_count: int) -> Self:
        """Keep the better of the best run and the finished `restart`."""
        count_change, noise_change = np.subtract(restart.recent_mean, self.best_run.recent_mean)
        noise_tolerance = _NOISE_TOLERANCE * np.sqrt(2 / observed_count)
        has_fewer_features = round(count_change) < 0
        if noise_change < (noise_tolerance if has_fewer_features else -noise_tolerance):
            return self._replace(best_run=restart, remaining_restart_count=_MAX_FAILED_RESTART_COUNT)
        return self._replace(remaining_restart_count=self.remaining_restart_count - 1)


def _compute_noise_floors(
    state: IBPState, mean_square: float, step_count: int, max_rate: float = inf
) -> Float[np.ndarray, " steps"]:
    """Return floors that decrease geometrically from at most `mean_square` to the noise of `state`."""
    noise_variance = float(state.conditioning.noise.variance)
    log_range = min(np.log(max(mean_square / noise_variance, 1)), step_count * np.log(max_rate))
    return noise_variance * np.exp(np.linspace(log_range, 0, step_count))


def _create_restart(state: ChainState, observations: WeightedObservations) -> Run:
    mean_square = float(compute_mean_square(observations))
    noise_floors = _compute_noise_floors(state.gibbs_state, mean_square, _RESTART_ANNEALING_STEPS)
    noise_floors = np.pad(noise_floors, (0, _RESTART_FLOOR_STEPS - _RESTART_ANNEALING_STEPS))
    return Run(state, tuple(VarianceFloors(noise_floor, mean_square) for noise_floor in noise_floors))


def _grow_saturated_truncation(state: IBPState, max_truncation: int) -> IBPState:
    """If every feature is active, increase the truncation by half, up to `max_truncation`."""
    if state.truncation >= max_truncation or not is_saturated(state):
        return state
    truncation = min(state.truncation + (state.truncation + 1) // 2, max_truncation)
    logger.info("All %d features are active; increasing the truncation to %d.", state.truncation, truncation)
    return extend_truncation(state, truncation)
