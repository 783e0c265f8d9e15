"""The interface through which a fitted model predicts slices that were not in its training data."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, PRNGKeyArray


class NewSlices(NamedTuple):
    """Slices to append along one mode. `positions` and `features` are None if unknown."""

    axis: int
    size: int
    positions: Float[np.ndarray, " size"] | None  # in the unit of the mode's own positions
    features: Float[np.ndarray, "size feature"] | None

    def check_features(self, expected_count: int | None) -> None:
        """Raise ValueError unless `features` has as many columns as the mode had in the fit."""
        if self.features is None:
            return
        if expected_count is None:
            raise ValueError(
                "`features` was passed, but the fit has no features on this mode. Omit `features`, or refit "
                "with Kronecker(features=...)."
            )
        if self.features.shape[1] != expected_count:
            raise ValueError(
                f"`features` has {self.features.shape[1]} column(s), but the fit had {expected_count}. "
                "Pass the same columns as in the fit."
            )


class NewSlicePosterior(Protocol):
    """The signal in new slices, conditional on their values and precisions (both 0 at a missing cell)."""

    @property
    def covariates(self) -> Float[np.ndarray, "slice covariate"]:
        """The covariates that define similarity between slices: training slices first, then new ones."""

    def compute_mean(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "*shape"]:
        """Return the posterior mean of the signal."""

    def sample_signal(
        self, key: PRNGKeyArray, values: np.ndarray, precision: np.ndarray
    ) -> Float[np.ndarray, "draw *shape"]:
        """Return joint posterior draws of the signal."""
