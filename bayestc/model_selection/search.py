"""A greedy search over models, transforms, scalings and likelihoods that stops poor candidates early."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf, sqrt
from threading import Event

from tqdm.auto import tqdm

from bayestc.inference.settings import Settings
from bayestc.likelihoods.base import Likelihood
from bayestc.model_selection.candidates import Candidate, CandidateResult, SearchSpace
from bayestc.model_selection.runs import CandidateRun
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.base import Term
from bayestc.runtime.parallel import parallel_map

logger = logging.getLogger(__name__)

# Differences of validation loss, which is the logarithm of an error.
_TIE_MARGIN = 0.03
_DECISIVE_MARGIN = 0.15
_MCMC_PILOT_MARGIN = 0.03  # Monte Carlo noise between two pilot runs, however large the validation set
# Standard deviations of the loss difference between two equally good candidates, for one independent error.
_LOSS_DIFFERENCE_SD = 0.3
_FIBRE_LOSS_DIFFERENCE_SD = 0.6
_MCMC_MARGIN_FACTOR = 5

_LOOKAHEAD_ROUND_COUNT = 3  # a challenger continues while it could catch up within this many rounds
_MIN_FIBRE_GROUP_SIZE = 10  # validation cells per group, above which pilot runs are twice as long


@dataclass
class CandidateSearch:
    """Makes one choice at a time with the first model, then lets the other models challenge the result."""

    space: SearchSpace
    validation: ValidationSet
    settings: Settings
    progress_bar: tqdm
    results: list[CandidateResult] = field(default_factory=list)  # of every candidate, in the order tried

    def select_candidates(self, term_variants: Sequence[Sequence[Term]]) -> list[CandidateRun]:
        """Return the best run under each likelihood that has not been eliminated.

        `term_variants` holds the result of `Term.list_candidates` for each term of the search space.
        """
        first_variants, *other_variants = term_variants
        challengers = [variants[0] for variants in other_variants]
        block = self.validation.crop_center(self.settings.validation_fraction) if challengers else None
        if block is None:
            return self._run_search(first_variants, challengers)

        logger.info("Searching on a central block of shape %s", block.observations.shape)
        block_runs = replace(self, validation=block)._run_search(first_variants, challengers)
        best_runs = [CandidateRun(run.result, self.validation, self.settings) for run in block_runs]
        if best_runs[0].candidate.term not in first_variants:
            return best_runs
        # A low-rank challenger gains more from the remaining cells, so its loss on the block is not final.
        return self._compare_models(best_runs, challengers)

    def _run_search(self, variants: Sequence[Term], challengers: Sequence[Term]) -> list[CandidateRun]:
        default_likelihood, *other_likelihoods = self.space.likelihoods
        if default_likelihood.requires_pseudo_observations:
            variants = variants[:1]
        best_run = self._select_preprocessing(
            [self.space.create_default_candidate(term) for term in variants]
        )
        best_runs = self._compare_likelihoods(best_run, variants[0], other_likelihoods)
        return self._compare_models(best_runs, challengers)

    def _select_preprocessing(self, defaults: Sequence[Candidate]) -> CandidateRun:
        """Select among `defaults`, which differ in their term, then select the transform and the scaling."""
        if not defaults[0].likelihood.supports_preprocessing:
            return self._select_best(self._run_pilots(defaults))
        # When whole fibres are held out, the loss has few independent groups and a high variance. Prefer
        # transform="sqrt" and per-slice noise unless an alternative lowers the loss by a wider margin.
        is_conservative = self.validation.has_whole_fibres and not defaults[0].create_algorithm().tags.is_mcmc
        return self._select_scaling(self._select_transform(defaults, is_conservative), is_conservative)

    def _select_transform(self, defaults: Sequence[Candidate], is_conservative: bool) -> CandidateRun:
        transforms = list(self.space.transforms)
        margin = None
        if is_conservative:
            transforms.sort(key=lambda transform: transform != "sqrt")
            margin = _FIBRE_LOSS_DIFFERENCE_SD / sqrt(self.validation.group_count)
        first_transform, *other_transforms = transforms
        defaults = [default.with_transform(first_transform) for default in defaults]

        if len(defaults) > 1 or self.space.has_overall_alternative:
            best_run = self._select_best(self._run_pilots(defaults))
            # Whether the slices share a unit comes first, because the best transform depends on it.
            if self.space.has_overall_alternative:
                overall_runs = self._run_pilots([defaults[0].with_scaling_groups(())])
                best_run = self._select_best([best_run, *overall_runs])
            other_runs = self._run_pilots(
                [best_run.candidate.with_transform(transform) for transform in other_transforms]
            )
            return self._select_best([best_run, *other_runs], margin)
        if other_transforms:
            runs = self._run_pilots([defaults[0].with_transform(transform) for transform in transforms])
            return self._select_best(runs, margin)
        return self._create_run(defaults[0])

    def _select_scaling(self, base_run: CandidateRun, is_conservative: bool) -> CandidateRun:
        """Try per-slice noise in every mode, each scaling, and the best scaling with that noise."""
        base = base_run.candidate
        all_modes = tuple(range(len(base_run.data.modes)))
        noise_candidate = base.with_preprocessing(base.preprocessing._replace(noise_modes=all_modes))
        tried_candidates = [result.candidate for result in self.results]
        scaling_candidates = [
            candidate
            for candidate in map(base.with_scaling_groups, self.space.scalings)
            if candidate not in tried_candidates
        ]
        noise_run, *scaling_runs = self._run_pilots(
            [noise_candidate, *scaling_candidates], existing_runs=[base_run]
        )
        scaling_run = self._select_best([base_run, *scaling_runs])

        combined_runs = []
        if scaling_run is not base_run and noise_run.loss < base_run.loss + _TIE_MARGIN:
            config = scaling_run.candidate.preprocessing._replace(noise_modes=all_modes)
            combined_runs = self._run_pilots([base.with_preprocessing(config)])
        if is_conservative:
            return self._select_best([noise_run, scaling_run, *combined_runs], _TIE_MARGIN)
        return self._select_best([scaling_run, noise_run, *combined_runs])

    def _compare_likelihoods(
        self, incumbent: CandidateRun, term: Term, likelihoods: Sequence[Likelihood]
    ) -> list[CandidateRun]:
        """Eliminate the likelihoods whose error is clearly worse. The CRPS later decides among the rest."""
        preprocessing = incumbent.candidate.preprocessing
        candidates = []
        for likelihood in likelihoods:
            if likelihood.is_robust and not incumbent.has_heavy_tailed_errors():
                continue
            candidate = self.space.create_default_candidate(term, likelihood)
            if likelihood.is_robust and preprocessing.transform != self.space.transforms[0]:
                candidate = candidate.with_preprocessing(preprocessing)
            elif preprocessing.is_uniform:
                candidate = candidate.with_scaling_groups(())
            candidates.append(candidate)

        best_runs = [incumbent]
        for run in self._run_pilots(candidates):
            loss_difference = run.compute_comparable_loss() - incumbent.compute_comparable_loss()
            if loss_difference > run.candidate.likelihood.max_loss_difference:
                self._eliminate_run(run, incumbent, loss_difference)
            elif loss_difference < -_DECISIVE_MARGIN and incumbent in best_runs:
                self._eliminate_run(incumbent, run, -loss_difference)
                best_runs[0] = run
            else:
                best_runs.append(run)
        return best_runs

    def _compare_models(
        self, best_runs: list[CandidateRun], challengers: Sequence[Term]
    ) -> list[CandidateRun]:
        robust_likelihoods = [likelihood for likelihood in self.space.likelihoods if likelihood.is_robust]
        for term in challengers:
            outcomes = [self._race_candidates(incumbent, term) for incumbent in best_runs]
            best_runs = [winner for winner, _ in outcomes]
            _, loss_difference = outcomes[0]
            # Outliers can hide from the first model a structure that a robust challenger would find.
            has_robust_run = any(run.candidate.likelihood.is_robust for run in best_runs)
            if loss_difference < _DECISIVE_MARGIN and not has_robust_run:
                best_runs[:1] = self._compare_likelihoods(best_runs[0], term, robust_likelihoods)
        return best_runs

    def _race_candidates(self, incumbent: CandidateRun, term: Term) -> tuple[CandidateRun, float]:
        """Finish `incumbent`, and run `term` in rounds for as long as it improves fast enough to catch up.

        Returns the better run, and the loss of the challenger minus that of the incumbent.
        """
        # Centering each slice raises the ranks, so preprocessing that suits one model may harm another.
        default = self.space.create_default_candidate(term, incumbent.candidate.likelihood)
        configs = [default.preprocessing, incumbent.candidate.preprocessing]
        if self.space.has_overall_alternative:
            configs.append(default.preprocessing.with_scaling_groups(()))
        runs = [self._create_run(default.with_preprocessing(config)) for config in dict.fromkeys(configs)]
        self._advance_runs({incumbent: inf, **dict.fromkeys(runs, 0.5)})
        first_round_losses = {run: run.loss for run in runs}
        self._advance_runs(dict.fromkeys(runs, 1))
        challenger = self._select_best(runs)

        previous_loss = first_round_losses[challenger]
        for round_index in count(3):  # a round is half of a pilot run
            loss_difference = challenger.loss - incumbent.loss
            improvement_rate = max(previous_loss - challenger.loss, 0)
            is_undecided = (
                -_TIE_MARGIN < loss_difference < _TIE_MARGIN + _LOOKAHEAD_ROUND_COUNT * improvement_rate
            )
            if challenger.chain.is_done or not is_undecided:
                break
            previous_loss = challenger.loss
            self._advance_runs({challenger: round_index / 2})
        return self._select_best([incumbent, challenger], is_stopped_early=False), loss_difference

    def _create_run(self, candidate: Candidate) -> CandidateRun:
        run = CandidateRun(CandidateResult(candidate), self.validation, self.settings)
        self.results.append(run.result)
        return run

    def _run_pilots(
        self, candidates: Sequence[Candidate], existing_runs: Sequence[CandidateRun] = ()
    ) -> list[CandidateRun]:
        """Run a short warm-up of each candidate, and bring `existing_runs` to the same length."""
        runs = [self._create_run(candidate) for candidate in candidates]
        # Whole fibres are imputed from the components that are learned last, so they need longer pilots.
        has_large_groups = self.validation.cell_count > _MIN_FIBRE_GROUP_SIZE * self.validation.group_count
        self._advance_runs(dict.fromkeys([*existing_runs, *runs], 2 if has_large_groups else 1))
        return runs

    def _advance_runs(self, pilot_multiples: dict[CandidateRun, float]) -> None:
        stop_event = Event()
        parallel_map(
            lambda run: run.advance_chain(pilot_multiples[run], stop_event), list(pilot_multiples), stop_event
        )
        self.progress_bar.update(len(pilot_multiples))

    def _compute_margin(self, runs: Sequence[CandidateRun]) -> float:
        """Return the gain over the first run that would be unlikely among equally good candidates."""
        if any(run.candidate.term != runs[0].candidate.term for run in runs):
            return _LOSS_DIFFERENCE_SD / sqrt(self.validation.group_count)
        standard_error = _LOSS_DIFFERENCE_SD / sqrt(self.validation.cell_count)
        if runs[0].algorithm.tags.is_mcmc:
            # An unnecessary scaling raises the ranks, which the short pilot run of a chain measures poorly.
            return _MCMC_PILOT_MARGIN + _MCMC_MARGIN_FACTOR * standard_error
        return standard_error

    def _select_best(
        self, runs: Sequence[CandidateRun], margin: float | None = None, is_stopped_early: bool = True
    ) -> CandidateRun:
        """Return the first run, unless another has a loss that is lower by `margin`. Eliminate the others."""
        margin = margin or self._compute_margin(runs)
        best_run = min(runs, key=lambda run: run.loss if run is runs[0] else run.loss + margin)
        for run in runs:
            if run is not best_run:
                self._eliminate_run(run, best_run, run.loss - best_run.loss, is_stopped_early)
        return best_run

    def _eliminate_run(
        self, run: CandidateRun, winner: CandidateRun, loss_difference: float, is_stopped_early: bool = True
    ) -> None:
        run.result.mark_eliminated(winner.result, loss_difference, is_stopped_early)
        logger.info(
            "Eliminated %s (loss difference %+.3f)",
            run.candidate.format_summary(run.data.modes),
            loss_difference,
        )
