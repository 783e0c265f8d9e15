"""Selection of the cells whose individual draws are kept. All other cells keep only their moments."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bayestc.data.observations import Observations
from bayestc.data.splits import ValidationSplit

MAX_LOG_LIKELIHOOD_SIZE = 50_000_000  # draws x observed cells
_MAX_SUBSAMPLE_SIZE = 10_000_000  # draws x validation cells, if the observed cells exceed that limit
_DIAGNOSTIC_CELL_COUNT = 100


class TracedCells(NamedTuple):
    """Storage indices. A traced signal holds the diagnostic cells, then the log-likelihood cells."""

    diagnostic_indices: Int[np.ndarray, " diagnostic"]  # missing cells, for R-hat and ESS, in random order
    log_likelihood_indices: Int[np.ndarray, " observed"]  # all observed cells, or some validation cells

    @property
    def storage_indices(self) -> Int[np.ndarray, " cell"]:
        return np.concatenate(self)

    def split_signal(
        self, traced_signal: Float[np.ndarray, "chain draw cell"]
    ) -> tuple[Float[np.ndarray, "chain draw diagnostic"], Float[np.ndarray, "chain draw observed"]]:
        diagnostic_count = len(self.diagnostic_indices)
        return traced_signal[..., :diagnostic_count], traced_signal[..., diagnostic_count:]


def select_traced_cells(
    observations: Observations, split: ValidationSplit, total_draw_count: int
) -> TracedCells:
    has_missing_cells = observations.missing_mask.any()
    pool = np.flatnonzero(observations.missing_mask if has_missing_cells else observations.observed_mask)
    diagnostic_count = min(len(pool), _DIAGNOSTIC_CELL_COUNT)
    diagnostic_indices = np.random.default_rng(0).choice(pool, diagnostic_count, replace=False)

    observed_indices = np.flatnonzero(observations.observed_mask)
    if len(observed_indices) * total_draw_count <= MAX_LOG_LIKELIHOOD_SIZE:
        return TracedCells(diagnostic_indices, observed_indices)
    stride = 1 + len(split.storage_indices) * total_draw_count // _MAX_SUBSAMPLE_SIZE
    return TracedCells(diagnostic_indices, split.storage_indices[::stride])
