"""Interpretable parts of a fitted model, in a form that is independent of its family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class BinaryFeatures:
    """Posterior draws of the latent binary features of one mode's slices."""

    mode: int
    matrices: Int[np.ndarray, "chain draw slice feature"]

    @property
    def counts(self) -> Int[np.ndarray, "chain draw"]:
        """The number of features that at least one slice has."""
        return self.matrices.any(axis=2).sum(axis=2)


class ModeCovariance(Protocol):
    """The estimated covariance between the slices of one mode."""

    @property
    def is_stationary(self) -> bool:
        """Whether it depends on the lag alone, so that a contiguous window represents the whole mode."""

    def compute_matrix(self, selection: slice) -> Float[np.ndarray, "slice slice"]:
        """Return the covariance matrix of the selected slices, in float64."""


@dataclass(frozen=True)
class Structure:
    """What a posterior exposes to the summary and the plots. A model omits the parts that it lacks."""

    ranks: tuple[int, ...] | None = None
    features: BinaryFeatures | None = None
    # Indexed as [block][mode]. There is one block, or one for each slice of `independent_mode`.
    covariances: Sequence[Sequence[ModeCovariance]] = ()
    independent_mode: int | None = None
    optimizer_converged: bool | None = None
