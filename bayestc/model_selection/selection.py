"""Selects one candidate: a search on the validation loss, then a comparison of likelihoods by CRPS."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayestc.inference.checkpoint import Checkpoint
from bayestc.inference.memory import check_algorithm_memory
from bayestc.inference.registry import create_algorithm
from bayestc.inference.settings import Settings
from bayestc.model_selection.candidates import Candidate, CandidateResult, SearchSpace
from bayestc.model_selection.evaluation import ValidationResult, evaluate_and_calibrate
from bayestc.model_selection.runs import CandidateRun
from bayestc.model_selection.search import CandidateSearch
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.base import Term
from bayestc.runtime.memory import release_memory
from bayestc.runtime.progress import create_progress_bar

logger = logging.getLogger(__name__)


class Selection(NamedTuple):
    """The outcome of model selection. It keeps no `CandidateRun`, because a run holds a copy of the data."""

    candidate: Candidate
    results: list[CandidateResult]  # of every candidate that was tried
    validation_result: ValidationResult | None  # None if there is no validation set


def select_candidate(
    space: SearchSpace, validation: ValidationSet, settings: Settings, checkpoint: Checkpoint
) -> Selection:
    """Select a candidate of `space`, and calibrate it on the validation cells."""
    if not validation.cell_count:
        terms = [variants[0] for variants in _list_term_variants(space, validation, settings)]
        # MCMC integrates over the hyperparameters, which is safer than estimating them without validation.
        term = max(terms, key=lambda term: create_algorithm(term).tags.is_mcmc)
        return Selection(space.create_default_candidate(term), [], None)

    runs, results = _search_candidates(space, validation, settings, checkpoint)
    release_memory()
    validation_results = [
        checkpoint.run_stage(
            f"evaluation_{run.candidate.likelihood.name}", partial(evaluate_and_calibrate, run, settings)
        )
        for run in runs
    ]
    # Unlike the log score, the CRPS can compare a discrete likelihood with a continuous one.
    losses = [validation.compute_trimmed_log_error(result.scores.crps) for result in validation_results]
    best_index = int(np.argmin(losses))
    best_run = runs[best_index]
    for run, loss in zip(runs, losses, strict=True):
        if run is not best_run:
            run.result.mark_eliminated(best_run.result, loss - losses[best_index], is_stopped_early=False)
            logger.info("Eliminated the likelihood %s by its CRPS", run.candidate.likelihood.name)
    return Selection(best_run.candidate, results, validation_results[best_index])


def _search_candidates(
    space: SearchSpace, validation: ValidationSet, settings: Settings, checkpoint: Checkpoint
) -> tuple[list[CandidateRun], list[CandidateResult]]:
    """Return the best run under each remaining likelihood, and the results of all candidates."""
    if saved := checkpoint.load_stage("search"):
        best_results, results = saved
        return [CandidateRun(result, validation, settings) for result in best_results], results
    term_variants = _list_term_variants(space, validation, settings)
    with create_progress_bar("Trying candidates", 0, settings.progress) as progress_bar:
        search = CandidateSearch(space, validation, settings, progress_bar)
        runs = search.select_candidates(term_variants)
    checkpoint.save_stage("search", ([run.result for run in runs], search.results))
    return runs, search.results


def _list_term_variants(
    space: SearchSpace, validation: ValidationSet, settings: Settings
) -> list[Sequence[Term]]:
    """Check that every term suits the data and fits in memory, and list its variants."""
    default = space.create_default_candidate(space.terms[0])
    data, _ = validation.build_training_data(default, include_validation=False)
    for term in space.terms:
        check_algorithm_memory(create_algorithm(term), data, settings)
    return [term.list_candidates(data) for term in space.terms]
