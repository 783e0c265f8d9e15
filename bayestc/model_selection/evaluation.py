"""Predicts the validation cells with a finished candidate, calibrates on them, and scores the result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bayestc.inference.base import SamplerConfig
from bayestc.inference.chains import SamplingResult, sample_chains
from bayestc.inference.settings import Settings
from bayestc.inference.streams import Stream
from bayestc.inference.warmup import run_to_completion
from bayestc.model_selection.runs import CandidateRun
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.base import State
from bayestc.predictive.aggregates import AggregateCalibration
from bayestc.predictive.calibration.data import CalibrationData, Fold
from bayestc.predictive.calibration.fitting import Calibration, fit_calibration
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.predictor import Predictor
from bayestc.runtime.memory import release_memory
from bayestc.runtime.progress import create_progress_bar

logger = logging.getLogger(__name__)

_DRAW_COUNT_DIVISOR = 4  # relative to the final sampling
_MIN_TOTAL_DRAW_COUNT = 32  # halved from `_LARGE_CELL_COUNT` cells on, where a draw is expensive
_LARGE_CELL_COUNT = 1_000_000
_MIN_CALIBRATION_CELL_COUNT = 3

_TARGET_GROUP_COUNT = 1500  # over all splits; coverage is then accurate to about one percentage point
_MAX_SPLIT_COUNT = 6
_SPLIT_CELL_BUDGET = 250_000  # summed over the splits
# A tensor that exceeds the budget is still split again if it has very few groups.
_MIN_GROUP_COUNT = 60
_MAX_OVER_BUDGET_SPLIT_COUNT = 3


class ValidationScores(NamedTuple):
    """The cross-fitted predictive distribution of each validation cell, scored against its value."""

    mean: Float[np.ndarray, " validation"]
    predictive_sd: Float[np.ndarray, " validation"]
    log_score: Float[np.ndarray, " validation"]
    crps: Float[np.ndarray, " validation"]
    pit: Float[np.ndarray, " validation"]


@dataclass(frozen=True)
class ValidationResult:
    scores: ValidationScores
    calibration: Calibration | None
    aggregate_calibration: AggregateCalibration
    config: SamplerConfig
    states: list[State]  # of the chains, fitted to the training cells


def evaluate_and_calibrate(run: CandidateRun, settings: Settings) -> ValidationResult:
    validation = run.validation
    samples, distribution = _predict_cells(run, run.warmup.run_chains(settings.progress, run.chain), settings)
    if settings.calibrate and validation.cell_count >= _MIN_CALIBRATION_CELL_COUNT:
        datasets = [_build_calibration_data(distribution, validation), *_evaluate_more_splits(run, settings)]
        logger.info("Calibrating on %d validation split(s)", len(datasets))
        calibration, folds = fit_calibration(datasets)
        release_memory()
        signal_draws = samples.traced_signal.reshape(-1, validation.cell_count)
        aggregate_calibration = AggregateCalibration.fit(
            folds, signal_draws, validation.y_validation, validation.multi_index
        )
    else:
        calibration = None
        aggregate_calibration = AggregateCalibration.create_empty()
        validation_distribution = distribution.select_cells(validation.split.storage_indices)
        folds = [Fold(np.arange(validation.cell_count), validation_distribution)]
    scores = _score_folds(folds, validation.y_validation)
    return ValidationResult(scores, calibration, aggregate_calibration, run.config, samples.states)


def _score_folds(folds: Sequence[Fold], y_validation: Float[np.ndarray, " validation"]) -> ValidationScores:
    scores = ValidationScores._make(np.empty(len(y_validation)) for _ in ValidationScores._fields)
    rng = np.random.default_rng(0)
    for cell_indices, distribution, _ in folds:
        values = y_validation[cell_indices]
        moments = distribution.compute_moments()
        scores.mean[cell_indices] = moments.mean
        scores.predictive_sd[cell_indices] = moments.predictive_sd
        scores.log_score[cell_indices] = distribution.compute_log_density(values)
        scores.crps[cell_indices] = distribution.compute_crps(values)
        scores.pit[cell_indices] = distribution.sample_pit(values, rng)
    return scores


def _predict_cells(
    run: CandidateRun, states: Sequence[State], settings: Settings
) -> tuple[SamplingResult, PredictiveDistribution]:
    """Make a short run of draws, tracing the validation cells, and return the uncalibrated distribution."""
    is_large = run.data.observations.values.size >= _LARGE_CELL_COUNT
    min_total_count = _MIN_TOTAL_DRAW_COUNT // 2 if is_large else _MIN_TOTAL_DRAW_COUNT
    draw_count = max(run.config.draw_count // _DRAW_COUNT_DIVISOR, ceil(min_total_count / len(states)))
    draw_count = min(draw_count, run.config.draw_count)
    samples = sample_chains(
        run.algorithm,
        run.data,
        states,
        draw_count,
        run.validation.split.storage_indices,
        (settings.seed, Stream.VALIDATION_SAMPLING),
        create_progress_bar("Predicting the validation cells", len(states) * draw_count, settings.progress),
    )
    if samples.is_interrupted:
        raise KeyboardInterrupt
    predictor = Predictor(samples.noise, run.transformer, run.candidate.likelihood)
    return samples, predictor.predict_from_moments(samples.mean, samples.sd, run.data.index)


def _build_calibration_data(
    distribution: PredictiveDistribution, validation: ValidationSet
) -> CalibrationData:
    training_values = validation.get_fitted_values(include_validation=False)
    return CalibrationData.from_split(
        distribution, validation.observations, training_values, validation.split
    )


def _count_splits(run: CandidateRun) -> int:
    """Few validation groups cannot measure the overconfidence of estimated hyperparameters."""
    if run.algorithm.tags.is_mcmc:
        return 1
    group_count = run.validation.group_count
    affordable_count = max(
        _SPLIT_CELL_BUDGET // run.data.observations.values.size,
        min(ceil(_MIN_GROUP_COUNT / group_count), _MAX_OVER_BUDGET_SPLIT_COUNT),
    )
    return min(ceil(_TARGET_GROUP_COUNT / group_count), _MAX_SPLIT_COUNT, affordable_count)


def _evaluate_more_splits(run: CandidateRun, settings: Settings) -> list[CalibrationData]:
    """Repeat `run`, with the same decisions, on other validation splits."""
    observations, profile = run.validation.observations, run.validation.profile
    validations = [
        ValidationSet.from_observations(observations, profile, settings.validation_fraction, repeat)
        for repeat in range(1, _count_splits(run))
    ]
    repeated_runs = [
        CandidateRun(run.result, validation, settings, reference_run=run)
        for validation in validations
        if validation.cell_count
    ]
    if not repeated_runs:
        return []
    chains = [repeated_run.chain for repeated_run in repeated_runs]
    states = run_to_completion(chains, "Fitting other validation splits", settings.progress)

    datasets = []
    for repeated_run, state in zip(repeated_runs, states, strict=True):
        _, distribution = _predict_cells(repeated_run, [state] * run.config.chain_count, settings)
        datasets.append(_build_calibration_data(distribution, repeated_run.validation))
    return datasets
