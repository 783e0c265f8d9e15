"""The output of the pipeline, from which `bayestc.results` builds the tree that users receive."""

from dataclasses import dataclass
from functools import cached_property

from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm
from bayestc.inference.chains import SamplingResult
from bayestc.inference.settings import Settings
from bayestc.inference.traces import TracedCells
from bayestc.model_selection.baselines import compute_baseline_losses
from bayestc.model_selection.selection import Selection
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.posterior import Posterior
from bayestc.predictive.predictor import Predictor
from bayestc.preprocessing.transforms import TargetTransformer


@dataclass(frozen=True)
class Fit:
    """The selected candidate, fitted to all observed cells."""

    settings: Settings
    validation: ValidationSet
    selection: Selection
    algorithm: Algorithm
    data: TrainingData
    transformer: TargetTransformer
    traced_cells: TracedCells
    samples: SamplingResult
    posterior: Posterior

    @property
    def predictor(self) -> Predictor:
        """Maps the moments of the signal to the calibrated predictive distribution."""
        candidate, _, validation_result = self.selection
        calibration = validation_result.calibration if validation_result else None
        return Predictor(self.samples.noise, self.transformer, candidate.likelihood, calibration)

    @cached_property
    def baseline_losses(self) -> dict[str, float]:
        return compute_baseline_losses(self.validation)
