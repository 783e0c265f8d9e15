"""The posterior of new slices given their observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from bayestc.models.kronecker.blocks import merge_signals
from bayestc.models.kronecker.conditional import SignalConditional
from bayestc.models.kronecker.kernels import KernelDictionary
from bayestc.models.kronecker.new_slices.innovation import sample_innovation
from bayestc.models.kronecker.new_slices.kernel import WeightedKernels
from bayestc.models.kronecker.new_slices.prior import NewSlicePrior
from bayestc.models.new_slices import NewSlices

_DRAW_COUNT = 32


@dataclass(frozen=True)
class KroneckerNewSlicePosterior:
    """Implements `NewSlicePosterior`."""

    block_priors: Sequence[NewSlicePrior]
    independent_mode: int | None
    covariates: Float[np.ndarray, "slice covariate"]

    @classmethod
    def from_blocks(
        cls,
        conditionals: Sequence[SignalConditional],
        block_kernels: Sequence[WeightedKernels],
        independent_mode: int | None,
        new_slices: NewSlices,
    ) -> Self:
        dictionary = block_kernels[0].dictionary  # all blocks have the same positions and features
        new_slices.check_features(None if dictionary.features is None else dictionary.features.shape[1])
        block_priors = [
            NewSlicePrior.from_conditional(conditional, kernels, new_slices)
            for conditional, kernels in zip(conditionals, block_kernels, strict=True)
        ]
        training_count = conditionals[0].mean.shape[new_slices.axis]
        return cls(block_priors, independent_mode, _stack_covariates(dictionary, new_slices, training_count))

    def compute_mean(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "*shape"]:
        return self._sample_blocks(key, values, precision, draw_count=1, perturbation_scale=0.0)[0]

    def sample_signal(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "draw *shape"]:
        return self._sample_blocks(key, values, precision, draw_count=_DRAW_COUNT, perturbation_scale=1.0)

    def _sample_blocks(
        self,
        key: PRNGKeyArray,
        values: np.ndarray,
        precision: np.ndarray,
        draw_count: int,
        perturbation_scale: float,
    ) -> Float[np.ndarray, "draw *shape"]:
        block_count = len(self.block_priors)
        split_axis = self.independent_mode or 0
        block_values = np.split(values, block_count, split_axis)
        block_precisions = np.split(precision, block_count, split_axis)

        signals = []
        for block_index, prior in enumerate(self.block_priors):
            operator = prior.build_operator(block_precisions[block_index])
            block_precision = jax.device_put(block_precisions[block_index])
            residuals = jax.device_put(block_values[block_index] - prior.mean)
            innovations = [
                sample_innovation(key, stream_index, perturbation_scale, operator, block_precision, residuals)
                for stream_index in range(block_index * draw_count, (block_index + 1) * draw_count)
            ]
            signals.append(prior.mean + np.array(innovations))
        merge_axis = None if self.independent_mode is None else self.independent_mode + 1  # after the draws
        return np.asarray(merge_signals(signals, merge_axis))


def _stack_covariates(
    dictionary: KernelDictionary, new_slices: NewSlices, training_count: int
) -> Float[np.ndarray, "slice covariate"]:
    """Return the features of all slices if they are known, else their positions, else no columns."""
    if dictionary.features is not None and new_slices.features is not None:
        return np.concatenate([dictionary.features, new_slices.features])
    if dictionary.positions is not None and new_slices.positions is not None:
        return np.concatenate([dictionary.positions, new_slices.positions])[:, None]
    return np.zeros((training_count + new_slices.size, 0))
