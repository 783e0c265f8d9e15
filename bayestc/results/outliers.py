"""The observed cells that are improbable under the fitted model."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayestc.netcdf.schema import CompletionKey
from bayestc.results.frames import build_cell_frame
from bayestc.results.reader import ResultReader

_MIN_DEFAULT_THRESHOLD = 4.0
_EXPECTED_FALSE_POSITIVE_COUNT = 0.25  # per tail, under Gaussian noise


def build_outlier_frame(reader: ResultReader, threshold: float | None) -> pd.DataFrame:
    """Tabulate the observed cells whose absolute score exceeds `threshold`, in decreasing order of it."""
    flat_indices = reader.observed_flat_indices
    scores = reader.predict_cells(flat_indices).compute_outlier_scores(reader.observed_values)
    if threshold is None:
        threshold = max(_MIN_DEFAULT_THRESHOLD, -ndtri(_EXPECTED_FALSE_POSITIVE_COUNT / len(flat_indices)))
    outlier_count = np.count_nonzero(np.abs(scores) > threshold)
    outlier_indices = np.argsort(-np.abs(scores), kind="stable")[:outlier_count]

    cell_frame = build_cell_frame(reader, flat_indices[outlier_indices])
    columns = {
        "value": cell_frame["value"],
        "expected": cell_frame[CompletionKey.MEAN],
        "score": scores[outlier_indices],
    }
    labels = cell_frame.iloc[:, : len(reader.shape)]
    return labels.rename(columns=lambda dim: f"{dim}_" if dim in columns else dim).assign(**columns)
