"""Leave-one-out cross-validation of a result, from its stored or its recomputed log likelihood."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float

from bayestc.linalg.cell_index import IndexArray
from bayestc.netcdf.schema import DRAW_DIMS, Dim, Group, ObservedKey
from bayestc.results.diagnostics import CompletionWarning
from bayestc.results.psis import PointwiseLOO, compute_pointwise_loo, compute_tail_length
from bayestc.results.reader import MAX_SIGNAL_SIZE, ResultReader
from bayestc.runtime.parallel import parallel_map

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_CHUNK_SIZE = 200_000  # draws x cells, which fit in the CPU cache
_MAX_RELIABLE_PARETO_K = 0.7


class ScoreTotal(NamedTuple):
    elpd: float
    standard_error: float


def sum_log_scores(log_scores: xr.DataArray) -> ScoreTotal:
    return ScoreTotal(float(log_scores.sum()), float(np.sqrt(log_scores.size * log_scores.var())))


def compute_loo(reader: ResultReader) -> ELPDData:
    """Return the equivalent of `arviz.loo`, warning the caller of the accessor about unreliable cells."""
    import arviz as az  # slow to import

    if reader.loo_optimism is None:
        raise ValueError(
            f"loo() requires a fit with `validation` above 0 for model={reader.settings.model_name!r}, and "
            "no cell was held out. The hyperparameters are estimated from all observed cells, so the "
            "uncorrected estimate is biased upward."
        )
    draw_count = reader.total_draw_count
    cell_count = len(reader.observed_flat_indices)
    tail_length = compute_tail_length(draw_count, _compute_relative_ess(reader))
    # A batch holds both its signal and its log likelihood.
    batch_count = 1 + 2 * draw_count * cell_count // MAX_SIGNAL_SIZE
    pointwise = _concatenate_scores(
        [
            _score_cells(_load_log_likelihood(reader, batch_indices), tail_length)
            for batch_indices in np.array_split(np.arange(cell_count), batch_count)
        ]
    )

    def label_cells(values: Float[np.ndarray, " cell"]) -> xr.DataArray:
        coords = {Dim.OBSERVED_CELL: reader.observed_flat_indices}
        return xr.DataArray(values, coords, Dim.OBSERVED_CELL, ObservedKey.VALUE)

    max_pareto_k = min(1 - 1 / np.log10(draw_count), _MAX_RELIABLE_PARETO_K)
    unreliable_count = int(np.count_nonzero(pointwise.pareto_k > max_pareto_k))
    if unreliable_count:
        warnings.warn(
            f"Pareto k is above {max_pareto_k:.2f} in {unreliable_count:,} of {cell_count:,} cells, whose "
            "leave-one-out scores are unreliable. `bayestc.compare` ranks models without importance "
            "sampling.",
            CompletionWarning,
            stacklevel=3,
        )
    pointwise_elpd = label_cells(pointwise.elpd)
    elpd, standard_error = sum_log_scores(pointwise_elpd)
    return az.ELPDDataLOO(
        elpd=elpd,
        se=standard_error,
        p=float(label_cells(pointwise.lppd).sum()) - elpd,
        n_samples=draw_count,
        n_data_points=cell_count,
        scale="log",
        warning=unreliable_count > 0,
        good_k=max_pareto_k,
        elpd_i=pointwise_elpd,
        pareto_k=label_cells(pointwise.pareto_k),
        approx_posterior=False,
    )


def _compute_relative_ess(reader: ResultReader) -> float:
    """Return the mean ESS of the ``posterior`` group divided by the draw count, as `arviz.loo` does."""
    import arviz as az

    chain_count, _ = reader.draw_shape
    if chain_count == 1:
        return 1.0
    ess = az.ess(reader.get_group(Group.POSTERIOR), method="mean")
    mean_ess = np.concatenate([variable.values.ravel() for variable in ess.values()]).mean()
    return mean_ess / reader.total_draw_count


def _load_log_likelihood(
    reader: ResultReader, cell_indices: IndexArray
) -> Float[np.ndarray, "chain draw cell"]:
    """Read or recompute the log likelihood of the consecutive observed cells at `cell_indices`."""
    if Group.LOG_LIKELIHOOD in reader.tree:
        stored = reader.get_group(Group.LOG_LIKELIHOOD)[ObservedKey.VALUE]
        cell_slice = slice(cell_indices[0], cell_indices[-1] + 1)
        return stored.transpose(*DRAW_DIMS, Dim.OBSERVED_CELL)[..., cell_slice].values

    flat_indices = reader.observed_flat_indices[cell_indices]
    signal = reader.sample_signal(flat_indices).reshape(*reader.draw_shape, -1)
    log_likelihood = reader.pointwise_likelihood.compute_log_likelihood(
        signal, flat_indices, reader.get_values(flat_indices), reader.get_outlier_mask(flat_indices)
    )
    log_likelihood -= reader.loo_optimism
    return log_likelihood


def _score_cells(log_likelihood: Float[np.ndarray, "chain draw cell"], tail_length: int) -> PointwiseLOO:
    cell_log_likelihood = log_likelihood.reshape(-1, log_likelihood.shape[-1]).T
    cell_count, draw_count = cell_log_likelihood.shape
    cells_per_chunk = 1 + _CHUNK_SIZE // draw_count

    def score_chunk(start: int) -> PointwiseLOO:
        chunk = np.ascontiguousarray(cell_log_likelihood[start : start + cells_per_chunk])
        return compute_pointwise_loo(chunk, tail_length)

    return _concatenate_scores(parallel_map(score_chunk, range(0, cell_count, cells_per_chunk)))


def _concatenate_scores(scores: Sequence[PointwiseLOO]) -> PointwiseLOO:
    return PointwiseLOO._make(np.concatenate(arrays) for arrays in zip(*scores, strict=True))
