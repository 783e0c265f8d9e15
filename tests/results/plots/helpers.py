"""Inspection of figures."""

import numpy as np


def get_heatmap_values(panel):
    """Return the matrix that `panel` displays, with NaN at the masked cells."""
    return np.ma.filled(panel.images[0].get_array().astype(float), np.nan)
