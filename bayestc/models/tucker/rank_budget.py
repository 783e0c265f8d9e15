"""Limits on the ranks, and the few sizes to which the arrays of a state are padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from bayestc.data.training import TrainingData
from bayestc.linalg.ranks import clip_multilinear_ranks

# These fill whole vector registers: a sparse sweep is slower at rank 5 or 12 than at rank 8 or 16.
_PADDED_RANKS = (4, 8, 16, 24, 32, 48, 64)
_LARGE_RANK_MULTIPLE = 32  # the padding of a rank above all of `_PADDED_RANKS`
_DEFAULT_MAX_RANK = 64
_INITIAL_DENSE_RANK = 16
_INITIAL_SPARSE_RANK = 8
_SPARE_COMPONENT_COUNT = 2
_MAX_CORE_SIZE = 40_000
# Sparse data may have these ranks, whatever its number of cells.
_GUARANTEED_SPARSE_CORE_SIZE = 8**3
_GUARANTEED_SPARSE_RANK = 16
# Padding may enlarge the core by this factor. A smaller core counts as one of `_SMALL_CORE_SIZE` entries.
_MAX_PADDING_RATIO = 3
_SMALL_CORE_SIZE = 1000

# The unit is one multiplication in the Gram matrices of a dense sweep.
_MAX_FLOPS = 4e9
_NEGLIGIBLE_FLOPS = 1e7  # below this, one padded shape serves all ranks
_MIN_RECOMPILE_FLOPS = 1e8  # below this, less padding would not repay its compilation
_MIN_RECOMPILE_SPEEDUP = 1.5
_SPARSE_FLOP_COST = 10  # of a multiplication in a sparse sweep


@dataclass(frozen=True)
class RankBudget:
    """Limits the ranks to `max_rank`, or by the cost of a sweep if that is None."""

    shape: tuple[int, ...]
    max_rank: int | None = None
    sparse_cell_count: int | None = None  # None for dense data

    @classmethod
    def from_data(cls, data: TrainingData, max_rank: int | None) -> RankBudget:
        return cls(data.shape, max_rank, data.observations.values.size if data.is_sparse else None)

    def get_initial_ranks(self, observed_count: int) -> tuple[int, ...]:
        """Return the ranks at which adaptation starts. Their core has at most `observed_count` entries."""
        largest_rank = _INITIAL_SPARSE_RANK if self.sparse_cell_count else _INITIAL_DENSE_RANK
        if self.max_rank is not None:
            largest_rank = min(largest_rank, self.max_rank)
        for rank in range(largest_rank, 1, -1):
            ranks = clip_multilinear_ranks([rank] * len(self.shape), self.shape)
            if prod(ranks) <= observed_count and self._is_within_default_budget(ranks):
                return ranks
        return (1,) * len(self.shape)

    def grow_ranks(self, ranks: Sequence[int], saturated_mask: Sequence[bool]) -> tuple[int, ...]:
        """Return the ranks of the next round, which equal `ranks` if no saturated mode may grow.

        A saturated mode grows by over a quarter, up to a padded size. The other modes get spare components,
        which may become detectable once the noise estimate is lower.
        """
        target_ranks = [
            _pad_rank(rank + 1 + rank // 4) if is_saturated else rank + _SPARE_COMPONENT_COUNT
            for rank, is_saturated in zip(ranks, saturated_mask, strict=True)
        ]
        for rank_limit in range(self.max_rank or _DEFAULT_MAX_RANK, 0, -1):
            limited_ranks = [
                max(rank, min(target_rank, rank_limit))
                for rank, target_rank in zip(ranks, target_ranks, strict=True)
            ]
            new_ranks = clip_multilinear_ranks(limited_ranks, self.shape)
            if self.max_rank is not None or self._is_within_default_budget(new_ranks):
                break
        has_grown = any(
            is_saturated and new_rank > rank
            for is_saturated, new_rank, rank in zip(saturated_mask, new_ranks, ranks, strict=True)
        )
        return new_ranks if has_grown else tuple(ranks)

    def get_padded_ranks(
        self, ranks: Sequence[int], current_padded_ranks: Sequence[int] | None = None
    ) -> tuple[int, ...]:
        """Return the shape of the padded core.

        It is `current_padded_ranks` if those are large enough and a smaller shape would save little time.
        """
        padded_ranks = self._select_padding(ranks)
        if current_padded_ranks is None or np.any(np.greater(ranks, current_padded_ranks)):
            return padded_ranks
        min_flops = max(_MIN_RECOMPILE_FLOPS, _MIN_RECOMPILE_SPEEDUP * self.estimate_flops(padded_ranks))
        if self.estimate_flops(current_padded_ranks) < min_flops:
            return tuple(current_padded_ranks)
        return padded_ranks

    def estimate_flops(self, ranks: Sequence[int]) -> int:
        """Estimate the cost of one sweep."""
        gram_size = sum(rank**2 for rank in ranks)
        if self.sparse_cell_count is None:
            return prod(self.shape) * gram_size
        cell_flops = self.sparse_cell_count * (prod(ranks) + gram_size)
        cholesky_flops = int(np.dot(self.shape, np.power(ranks, 3)))
        return _SPARSE_FLOP_COST * (cell_flops + cholesky_flops)

    def _select_padding(self, ranks: Sequence[int]) -> tuple[int, ...]:
        rank_size_pairs = list(zip(ranks, self.shape, strict=True))
        common_ranks = tuple(max(rank, min(_INITIAL_DENSE_RANK, size)) for rank, size in rank_size_pairs)
        if (
            self.estimate_flops(common_ranks) <= _NEGLIGIBLE_FLOPS
            and prod(common_ranks) <= _MAX_CORE_SIZE // 4
        ):
            return common_ranks
        padded_ranks = tuple(min(_pad_rank(rank), size) for rank, size in rank_size_pairs)
        max_padded_size = min(
            _MAX_PADDING_RATIO * max(prod(ranks), _SMALL_CORE_SIZE), max(prod(ranks), _MAX_CORE_SIZE)
        )
        return padded_ranks if prod(padded_ranks) <= max_padded_size else tuple(ranks)

    def _is_within_default_budget(self, ranks: Sequence[int]) -> bool:
        is_small = prod(ranks) <= _GUARANTEED_SPARSE_CORE_SIZE and max(ranks) <= _GUARANTEED_SPARSE_RANK
        if self.sparse_cell_count and is_small:
            return True
        return prod(ranks) <= _MAX_CORE_SIZE and self.estimate_flops(ranks) <= _MAX_FLOPS


def _pad_rank(rank: int) -> int:
    for padded_rank in _PADDED_RANKS:
        if padded_rank >= rank:
            return padded_rank
    return ceil(rank / _LARGE_RANK_MULTIPLE) * _LARGE_RANK_MULTIPLE
