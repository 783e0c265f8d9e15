"""A small tensor whose labels need escaping, and a short fit of each model to it."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

import bayestc
from tests.helpers import complete_quietly

SCRIPT_LABEL = "<script>x()</script>"
DOLLAR_LABEL = r"$5 to $\1"
SITE_LABELS = [SCRIPT_LABEL, "=1+1", DOLLAR_LABEL, "007", "NA", "東京"]


def make_readings():
    """Return a (month, site, gas) array. The site `SCRIPT_LABEL` is empty, and the gases differ in scale."""
    rng = np.random.default_rng(0)
    months = np.arange(24)
    signal = rng.uniform(1, 2, (6, 1, 3)) * (3 + np.sin(months * np.pi / 6))[:, None]
    values = (signal + 0.05 * rng.standard_normal(signal.shape)) * [1, 100, 10_000]
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0] = np.nan
    labels = {
        "site": SITE_LABELS,
        "month": pd.date_range("2020", periods=24, freq="MS"),
        "gas": ["NO", "<b>CO", "O3"],
    }
    return xr.DataArray(values, labels, list(labels), name="<i>ppm $_$").transpose("month", ...)


@cache
def get_example_result(model_name):
    """Return a cached fit to `make_readings()`. Only the Kronecker fit has a validation set."""
    short_run = {"validation": 0, "chains": 2, "warmup": 10, "draws": 10}
    options = {
        "kronecker": {"model": "kronecker", "validation": 0.3},
        "ibp": {"model": bayestc.IBPTucker(mode="site", truncation=8, max_truncation=8), **short_run},
        "tucker": {"model": bayestc.Tucker(ranks=(2, 2, 1)), **short_run},
        "pseudo_bayes": {"model": "pseudo_bayes", **short_run},
    }[model_name]
    return complete_quietly(make_readings(), transform="none", scale="gas", **options)


def replace_feature_counts(counts):
    """Return a copy of the IBP result whose draws have `counts` (chain, draw) active features."""
    result = get_example_result("ibp").copy(deep=True)
    matrices = result["factors"]["features"].values
    matrices[:] = np.arange(matrices.shape[-1]) < np.asarray(counts)[..., None, None]
    return result
