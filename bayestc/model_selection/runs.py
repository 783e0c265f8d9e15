"""One candidate fitted to the training cells, with its validation loss."""

from collections import deque
from collections.abc import Sequence
from math import ceil, inf
from threading import Event

import numpy as np
from jaxtyping import ArrayLike, Float

from bayestc.inference.settings import Settings
from bayestc.inference.warmup import Warmup
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD
from bayestc.model_selection.candidates import CandidateResult
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.base import State
from bayestc.preprocessing.transforms import TargetTransformer
from bayestc.runtime.devices import to_numpy

_AVERAGED_STATE_COUNT = 10  # of a Markov chain, in one estimate of the signal
_MAX_WARMUP_MULTIPLE = 3  # bounds an infinite run length; an algorithm may exceed its step budget slightly
_HEAVY_TAIL_RATIO = 1.7  # root mean square error over mean absolute error; 1.25 for a Gaussian


class SignalScorer:
    """The `ValidationScorer` of one candidate.

    `compute_loss` returns `recorded_losses` in order before it computes new ones. A run on another split can
    thus repeat the early-stopping and rank decisions of a reference run.
    """

    def __init__(
        self,
        validation: ValidationSet,
        transformer: TargetTransformer,
        likelihood: Likelihood,
        recorded_losses: Sequence[float] = (),
    ) -> None:
        self.loss_history: list[float] = []
        self._validation = validation
        self._transformer = transformer.select_cells(validation.flat_indices, validation.observations.shape)
        self._likelihood = likelihood
        self._recorded_losses = recorded_losses

    def compute_loss(self, signal: Float[ArrayLike, "*cells"]) -> float:
        call_index = len(self.loss_history)
        if call_index < len(self._recorded_losses):
            loss = self._recorded_losses[call_index]
        else:
            loss = self.score_predictions(self.gather_predictions(signal), self._likelihood)
        self.loss_history.append(loss)
        return loss

    def compute_noise_bound(self, signal: Float[ArrayLike, "*cells"]) -> float | None:
        if not self._likelihood.validation_error_bounds_noise:
            return None
        return float(np.mean(self.compute_absolute_errors(self.gather_predictions(signal)) ** 2))

    def gather_predictions(self, signal: Float[ArrayLike, "*cells"]) -> Float[np.ndarray, " validation"]:
        """Return the standardized signal at the validation cells."""
        return to_numpy(signal).ravel()[self._validation.split.storage_indices]

    def score_predictions(
        self, predictions: Float[np.ndarray, " validation"], likelihood: Likelihood
    ) -> float:
        values = self._transformer.clip_to_bounds(self._transformer.inverse_transform(predictions))
        return self._validation.compute_loss(values, likelihood)

    def compute_absolute_errors(
        self, predictions: Float[np.ndarray, " validation"]
    ) -> Float[np.ndarray, " validation"]:
        """Return the errors in standardized units."""
        return np.abs(self._transformer.transform(self._validation.y_validation) - predictions)


class CandidateRun:
    """The first warm-up chain of a candidate. `loss` is the validation loss at its latest pause.

    With a `reference_run`, the algorithm receives the validation losses that were recorded in that run.
    """

    def __init__(
        self,
        result: CandidateResult,
        validation: ValidationSet,
        settings: Settings,
        reference_run: CandidateRun | None = None,
    ) -> None:
        self.result = result
        self.candidate = result.candidate
        self.validation = validation
        self.algorithm = self.candidate.create_algorithm()
        self.data, self.transformer = validation.build_training_data(self.candidate, include_validation=False)
        recorded_losses = reference_run.scorer.loss_history if reference_run else ()
        self.scorer: SignalScorer = SignalScorer(
            validation, self.transformer, self.candidate.likelihood, recorded_losses
        )
        self.config = settings.get_sampler_config(self.algorithm, self.data)
        self.warmup = Warmup(self.algorithm, self.data, self.scorer, self.config, settings.seed)
        self.chain = self.warmup.create_chain(0)
        self.loss = inf
        window_length = _AVERAGED_STATE_COUNT if self.algorithm.tags.is_mcmc else 1
        self._recent_states: deque[State] = deque(maxlen=window_length)

    def advance_chain(self, pilot_multiple: float, stop_event: Event) -> None:
        """Continue to `pilot_multiple` times the length of a pilot run, then update `loss`."""
        warmup_multiple = min(pilot_multiple * self.algorithm.tags.pilot_fraction, _MAX_WARMUP_MULTIPLE)
        target_step_count = ceil(warmup_multiple * self.config.warmup_count)
        while self.chain.step_count < target_step_count and not (self.chain.is_done or stop_event.is_set()):
            self.chain.run_step()
            self._recent_states.append(self.chain.state)
        if self._recent_states:
            signals = (self.algorithm.compute_signal(state, self.data) for state in self._recent_states)
            self._predictions = np.mean([self.scorer.gather_predictions(signal) for signal in signals], 0)
            self.loss = self.scorer.score_predictions(self._predictions, self.candidate.likelihood)

    def compute_comparable_loss(self) -> float:
        """Return a loss that does not depend on the likelihood, for comparing likelihoods."""
        return self.scorer.score_predictions(self._predictions, DEFAULT_LIKELIHOOD)

    def has_heavy_tailed_errors(self) -> bool:
        errors = self.scorer.compute_absolute_errors(self._predictions)
        return bool(np.sqrt(np.mean(errors**2)) > _HEAVY_TAIL_RATIO * np.mean(errors))
