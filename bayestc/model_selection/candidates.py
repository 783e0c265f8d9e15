"""The configurations that a search compares, and the record of each comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bayestc.data.modes import Mode
from bayestc.data.observations import Observations
from bayestc.inference.augmentation import apply_likelihood
from bayestc.inference.base import Algorithm
from bayestc.inference.registry import create_algorithm
from bayestc.inference.settings import Settings
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD, list_candidate_likelihoods
from bayestc.models.base import Term
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.scaling import ScalingGroups
from bayestc.preprocessing.search_space import (
    PreprocessingConfig,
    describe_scaling,
    list_candidate_scalings,
    list_candidate_transforms,
)
from bayestc.preprocessing.transforms import TransformName


class Candidate(NamedTuple):
    term: Term
    likelihood: Likelihood
    preprocessing: PreprocessingConfig

    def with_preprocessing(self, preprocessing: PreprocessingConfig) -> Candidate:
        return self._replace(preprocessing=preprocessing)

    def with_transform(self, transform: TransformName) -> Candidate:
        return self.with_preprocessing(self.preprocessing._replace(transform=transform))

    def with_scaling_groups(self, scaling_groups: ScalingGroups) -> Candidate:
        return self.with_preprocessing(self.preprocessing.with_scaling_groups(scaling_groups))

    def create_algorithm(self) -> Algorithm:
        return apply_likelihood(create_algorithm(self.term), self.likelihood)

    def format_summary(self, modes: Sequence[Mode]) -> str:
        """Describe the candidate in one line, for logging."""
        return (
            f"{self.term.name}({self.term.format_options()}), likelihood {self.likelihood.name}, "
            f"transform {self.preprocessing.transform}, scale {describe_scaling(self.preprocessing, modes)}"
        )


@dataclass(eq=False)
class CandidateResult:
    """The outcome of a candidate. Two candidates are compared only at the same stage of their fits."""

    candidate: Candidate
    eliminated_by: CandidateResult | None = None
    is_stopped_early: bool = False  # eliminated after a pilot run
    loss_difference: float = 0.0  # relative to `eliminated_by`

    def mark_eliminated(
        self, winner: CandidateResult, loss_difference: float, is_stopped_early: bool
    ) -> None:
        self.eliminated_by = winner
        self.loss_difference = loss_difference
        self.is_stopped_early = is_stopped_early

    @property
    def excess_loss(self) -> float:
        """The loss relative to the selected candidate: the logarithm of the ratio of their errors."""
        return self.loss_difference + self.eliminated_by.excess_loss if self.eliminated_by else 0.0


@dataclass(frozen=True)
class SearchSpace:
    """The options for each choice. The first is the default, which only a significant gain displaces."""

    terms: Sequence[Term]
    likelihoods: Sequence[Likelihood]
    transforms: Sequence[TransformName]
    scalings: Sequence[ScalingGroups]

    @classmethod
    def from_settings(
        cls, terms: Sequence[Term], observations: Observations, profile: DataProfile, settings: Settings
    ) -> SearchSpace:
        return cls(
            terms,
            _list_supported_likelihoods(terms, observations, settings),
            list_candidate_transforms(settings.transform, observations, profile),
            list_candidate_scalings(settings.scale, observations, profile),
        )

    @property
    def has_overall_alternative(self) -> bool:
        """Whether the default scaling is per slice, and one overall scale is another option."""
        return () in self.scalings[1:]

    def create_default_candidate(self, term: Term, likelihood: Likelihood | None = None) -> Candidate:
        """Combine `term` with the default preprocessing of `likelihood`, by default the first one."""
        likelihood = likelihood or self.likelihoods[0]
        return Candidate(
            term, likelihood, likelihood.get_default_config(self.transforms[0], self.scalings[0])
        )


def _list_supported_likelihoods(
    terms: Sequence[Term], observations: Observations, settings: Settings
) -> list[Likelihood]:
    allow_link = settings.transform == settings.scale == "auto" and settings.bounds is None
    likelihoods = list_candidate_likelihoods(settings.likelihood, observations, allow_link)
    if all(create_algorithm(term).tags.supports_pseudo_observations for term in terms):
        return likelihoods
    supported = [likelihood for likelihood in likelihoods if not likelihood.requires_pseudo_observations]
    is_requested = settings.likelihood != "auto" or observations.exposure is not None
    if is_requested and not supported:
        raise ValueError(
            f"model={terms[0].name!r} does not support likelihood={likelihoods[0].name!r}. Use model='auto', "
            f"or likelihood={DEFAULT_LIKELIHOOD.name!r}."
        )
    return supported or [DEFAULT_LIKELIHOOD]
