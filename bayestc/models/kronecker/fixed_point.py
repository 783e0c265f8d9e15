"""Fixed-point updates of the covariances, the interaction and the noise on the log evidence.

The gradient of the log evidence is half the difference between the second moments of the posterior mean
given the data, and their expectation under the prior. Simulated tensors (probes) estimate that expectation.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.linalg.tensor import compute_mode_gram, get_other_modes, multi_mode_dot
from bayestc.models.kronecker.conditional import (
    MAX_PCG_ITERATIONS,
    SignalSolution,
    sample_prior_predictive,
    solve_signal,
)
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.operators import MatrixBasis
from bayestc.models.kronecker.prior import SpectralPrior
from bayestc.models.kronecker.state import FINAL_TOLERANCE, HyperparameterState
from bayestc.models.noise import Noise

# Of the solves between updates.
_TOLERANCE = 0.05
_MAX_ITERATIONS = 40

# Bounds on the factor by which one update changes a quantity.
_SIGNAL_VARIANCE_FACTOR_BOUNDS = (0.2, 5)
_NOISE_MULTIPLIER_FACTOR_BOUNDS = (0.4, 2.5)
_MAX_NOISE_FACTOR = 3

_MIN_NOISE_VARIANCE = 1e-6
_MIN_LOG_VARIANCE = -25.0
_KNOT_PSEUDO_COUNT = 10.0  # components near each knot that favor its current value
_SLICE_PSEUDO_COUNT = 20.0  # cells in each slice that favor a noise multiplier of 1


class UpdateKind(Enum):
    """What an update changes in addition to the signal variance and the noise."""

    KERNEL_WEIGHTS = auto()
    KERNEL_WEIGHTS_AND_INTERACTION = auto()
    FULL_COVARIANCES_AND_INTERACTION = auto()


class SecondMoments(NamedTuple):
    mode_grams: tuple[Float[Any, "..."], ...]  # of the core along each mode; a diagonal for a cosine basis
    knot_squares: Float[Any, "*knots"]  # the sum of the squared core near each knot of the interaction
    slice_rss: tuple[Float[Any, " _size"], ...]  # precision-weighted residual sums of squares, by mode

    @property
    def total_rss(self) -> Float[Any, ""]:
        return self.slice_rss[0].sum()


@jax.jit
def compute_second_moments(
    prior: SpectralPrior, noise: Noise, observations: WeightedObservations, solution: SignalSolution
) -> SecondMoments:
    core = solution.pcg_result.solution
    squared_residuals = noise.compute_precision(observations) * (observations.values - solution.signal) ** 2
    mode_grams = tuple(
        compute_mode_gram(core, mode)
        if isinstance(basis, MatrixBasis)
        else jnp.sum(core**2, get_other_modes(core.ndim, mode))
        for mode, basis in enumerate(prior.bases)
    )
    knot_squares = multi_mode_dot(core**2, [basis.T for basis in prior.interpolation_bases])
    return SecondMoments(mode_grams, knot_squares, observations.ops.sum_all_slices(squared_residuals))


class FixedPointIterate(NamedTuple):
    state: HyperparameterState
    solution: SignalSolution  # the solve that produced `state.signal`
    probe_signals: tuple[Float[Any, "*shape"], ...]  # the last posterior mean of each probe


def init_fixed_point(state: HyperparameterState, probe_count: int) -> FixedPointIterate:
    solved_state, solution = state.solve_posterior_mean(_TOLERANCE, _MAX_ITERATIONS)
    return FixedPointIterate(solved_state, solution, (state.signal,) * probe_count)


def iterate_fixed_point(
    key: PRNGKeyArray,
    iterate: FixedPointIterate,
    observations: WeightedObservations,
    update_kind: UpdateKind,
    shrinkage: float,
    min_noise_factor: float,
) -> FixedPointIterate:
    """Update the hyperparameters from the moments of `iterate`, then solve for the mean given `observations`.

    Pass the same `key` at every step: the probes then change slowly, so their solves are warm-started too.
    Noise that is fixed per cell would give a closer start, but full covariances would overfit it.
    """
    state = iterate.state
    prior, noise, system = (
        state.hyperparameters.prior,
        state.hyperparameters.noise,
        state.hyperparameters.system,
    )
    data_moments = compute_second_moments(prior, noise, state.observations, iterate.solution)

    probe_signals, probe_moments = [], []
    for probe_index, initial_signal in enumerate(iterate.probe_signals):
        _, simulated = sample_prior_predictive(key, probe_index, system, state.observations)
        probe_solution = solve_signal(system, simulated, initial_signal, _TOLERANCE, _MAX_ITERATIONS)
        probe_signals.append(probe_solution.signal)
        probe_moments.append(compute_second_moments(prior, noise, simulated, probe_solution))

    state = _update_hyperparameters(
        state.with_observations(observations),
        _average_in_float64([data_moments]),
        _average_in_float64(probe_moments),
        update_kind,
        shrinkage,
        min_noise_factor,
    )
    state, solution = state.solve_posterior_mean(_TOLERANCE, _MAX_ITERATIONS)
    return FixedPointIterate(state, solution, tuple(probe_signals))


def double_noise_ratio(state: HyperparameterState) -> HyperparameterState:
    """Double the ratio of the noise variance to the signal variance, and solve for the mean.

    The mean depends on that ratio alone. The common scale of both variances then maximizes the evidence,
    between the scales that leave the noise variance and the signal variance unchanged.
    """
    noise = state.hyperparameters.noise
    noise = noise._replace(variance=2 * noise.variance)
    state, solution = state.with_hyperparameters(noise=noise).solve_posterior_mean(
        FINAL_TOLERANCE, MAX_PCG_ITERATIONS
    )
    moments = compute_second_moments(state.hyperparameters.prior, noise, state.observations, solution)
    quadratic_form = moments.total_rss + np.sum(np.square(solution.pcg_result.solution))
    observed_count = max(np.count_nonzero(state.observations.weights), 1)
    scale = np.float32(np.clip(quadratic_form / observed_count, 0.5, 1))
    return state.with_hyperparameters(
        noise=noise._replace(variance=scale * noise.variance),
        interaction=state.hyperparameters.interaction + np.log(scale),
    )


def _average_in_float64(moments: Sequence[SecondMoments]) -> SecondMoments:
    return jax.tree.map(lambda *leaves: np.mean(leaves, axis=0, dtype=float), *moments)


def _update_hyperparameters(
    state: HyperparameterState,
    data_moments: SecondMoments,
    simulated_moments: SecondMoments,
    update_kind: UpdateKind,
    shrinkage: float,
    min_noise_factor: float,
) -> HyperparameterState:
    current = state.hyperparameters
    noise = _update_noise(
        current.noise, state.observations, data_moments, simulated_moments, min_noise_factor
    )
    slice_weights = _compute_slice_weights(current.missingness, noise)

    # The overall signal variance has its own update, and the covariances change only their shapes.
    variance_ratio = (data_moments.knot_squares.sum() + 1e-6) / (simulated_moments.knot_squares.sum() + 1e-6)
    log_variance_change = np.log(np.clip(variance_ratio, *_SIGNAL_VARIANCE_FACTOR_BOUNDS))
    covariances = []
    for mode, covariance in enumerate(current.covariances):
        data_gram = data_moments.mode_grams[mode] / variance_ratio
        simulated_gram = simulated_moments.mode_grams[mode]
        if update_kind is UpdateKind.FULL_COVARIANCES_AND_INTERACTION:
            updated = covariance.update_full_covariance(
                data_gram, simulated_gram, slice_weights[mode], shrinkage
            )
        else:
            updated = covariance.update_kernel_weights(data_gram, simulated_gram, slice_weights[mode])
        covariances.append(updated)
        # Cancel the mean change in the log variance of the components that the data informs.
        information = np.diag(simulated_gram) if simulated_gram.ndim == 2 else simulated_gram
        log_variance_change += np.average(
            np.log(covariance.spectrum / updated.spectrum), weights=information + 1e-30
        )

    if update_kind is not UpdateKind.KERNEL_WEIGHTS:
        log_variance_change = log_variance_change + _compute_interaction_change(
            data_moments.knot_squares / variance_ratio, simulated_moments.knot_squares
        )
    interaction = np.maximum(current.interaction + log_variance_change, _MIN_LOG_VARIANCE).astype(np.float32)
    return state.with_hyperparameters(covariances=tuple(covariances), interaction=interaction, noise=noise)


def _compute_slice_weights(
    missingness: MissingnessPattern, noise: Noise
) -> list[Float[np.ndarray, " _size"]]:
    """Return the mean precision of each slice, normalized to a mean of 1 along each mode."""
    slice_precisions = [
        weights / np.asarray(multipliers, float)
        for weights, multipliers in zip(missingness.marginal_weights, noise.multipliers, strict=True)
    ]
    return [precisions / precisions.mean() for precisions in slice_precisions]


def _compute_interaction_change(
    data_squares: Float[np.ndarray, "*knots"], simulated_squares: Float[np.ndarray, "*knots"]
) -> Float[np.ndarray, "*knots"]:
    """Return the log ratio of the moments without its main effects, which the covariance updates cover."""
    weights = simulated_squares + _KNOT_PSEUDO_COUNT
    change = np.log(np.clip((data_squares + _KNOT_PSEUDO_COUNT) / weights, *_SIGNAL_VARIANCE_FACTOR_BOUNDS))
    for _ in range(2):  # backfitting sweeps
        for mode in range(change.ndim):
            change -= np.average(change, get_other_modes(change.ndim, mode), weights, keepdims=True)
    return change


def _update_noise(
    noise: Noise,
    observations: WeightedObservations,
    data_moments: SecondMoments,
    simulated_moments: SecondMoments,
    min_noise_factor: float,
) -> Noise:
    if not observations.learn_noise:
        return noise
    rss_ratio = (data_moments.total_rss + 1e-9) / (simulated_moments.total_rss + 1e-9)
    observed_count = max(int(np.count_nonzero(observations.weights)), 1)
    prior_rss = _SLICE_PSEUDO_COUNT * simulated_moments.total_rss / observed_count + 1e-30

    noise_modes = np.flatnonzero(observations.noise_modes)
    multipliers = list(noise.multipliers)
    for mode in noise_modes:
        data_rss = data_moments.slice_rss[mode] / rss_ratio + prior_rss / multipliers[mode]
        slice_ratios = data_rss / (simulated_moments.slice_rss[mode] + prior_rss)
        damping = len(noise_modes) ** -0.5  # all noise modes are updated from the same residuals
        factors = np.clip(slice_ratios, *_NOISE_MULTIPLIER_FACTOR_BOUNDS) ** damping
        multipliers[mode] = (multipliers[mode] * factors).astype(np.float32)

    variance = noise.variance * np.clip(rss_ratio, min_noise_factor, _MAX_NOISE_FACTOR)
    return Noise(np.float32(max(variance, _MIN_NOISE_VARIANCE)), tuple(multipliers))
