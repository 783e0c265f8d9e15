"""What the empirical Bayes algorithms share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from jaxtyping import PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.inference.base import Adaptation, Algorithm, Draw, SamplerConfig
from bayestc.models.base import State, Term


class EmpiricalBayes[TermT: Term, AdaptationT: Adaptation](Algorithm[TermT, AdaptationT]):
    """Adaptation estimates the hyperparameters. Draws are independent given them.

    The hyperparameters are fitted to the data and have no prior density, so a draw has no ``log_prior`` and
    no ``lp``.
    """

    default_warmup_count: ClassVar[int]

    def get_default_sampler_config(self, data: TrainingData) -> SamplerConfig:
        # With 64 independent draws, a standard deviation has a Monte Carlo error of 1 / sqrt(128), under 9%.
        return SamplerConfig(chain_count=2, warmup_count=self.default_warmup_count, draw_count=32)

    @abstractmethod
    def sample_draw(self, key: PRNGKeyArray, state: State, data: TrainingData) -> Draw: ...

    @abstractmethod
    def sample_draws(self, keys: Sequence[PRNGKeyArray], state: State, data: TrainingData) -> Draw:
        """Run `sample_draw` for every key in one compiled call, and stack the draws."""

    def sample_step(self, key: PRNGKeyArray, state: State, data: TrainingData) -> tuple[State, Draw]:
        return state, self.sample_draw(key, state, data)

    def sample_batch(
        self, keys: Sequence[PRNGKeyArray], states: list[State], data: TrainingData
    ) -> tuple[list[State], Draw]:
        return states, self.sample_draws(keys, states[0], data)
