"""The table with one row per cell."""

import numpy as np
import pandas as pd

from bayestc.data.imputation_type import ImputationType, to_stored_names
from bayestc.data.labels import get_labels
from bayestc.linalg.cell_index import IndexArray
from bayestc.netcdf.schema import CompletionKey
from bayestc.results.intervals import compute_interval
from bayestc.results.reader import ResultReader


def build_cell_frame(reader: ResultReader, flat_indices: IndexArray, level: float = 0.9) -> pd.DataFrame:
    """Tabulate the filled value, the moments, the median and the predictive interval of each cell.

    The first columns hold the labels. A dimension with the name of another column gets a trailing underscore.
    """
    distribution = reader.predict_cells(flat_indices)
    values = reader.get_values(flat_indices)
    imputation_types = reader.get_imputation_types(flat_indices)
    observed_mask = ~np.isnan(values)
    excluded_mask = imputation_types == ImputationType.EXCLUDED

    moments = reader.get_cell_statistics(flat_indices, distribution)
    median = moments.pop(CompletionKey.MEDIAN)
    interval = compute_interval(distribution, excluded_mask, level, "predictive")
    columns = {
        "value": np.where(observed_mask, values, moments[CompletionKey.MEAN]),
        CompletionKey.OBSERVED_MASK: observed_mask,
        **moments,
        "lower": interval.lower,
        "upper": interval.upper,
        CompletionKey.IMPUTATION_TYPE: to_stored_names(imputation_types),
        CompletionKey.MEDIAN: median,
    }
    multi_index = np.unravel_index(flat_indices, reader.shape)
    label_columns = {
        f"{dim}_" if dim in columns else dim: get_labels(reader.template, dim).to_flat_index()[indices]
        for dim, indices in zip(reader.template.dims, multi_index, strict=True)
    }
    return pd.DataFrame(label_columns | columns)
