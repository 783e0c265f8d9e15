"""Fit a model and read its result, through the public interface only."""

import warnings

import bayestc
from benchmarks.measurement import time_call


def time_fit(data, **settings):
    """Return the result of `complete` and its wall-clock time, with no progress bar or fit warnings."""
    with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
        return time_call(bayestc.complete, data, progress=False, **settings)


def fit_model(data, **settings):
    return time_fit(data, **settings).result


def fit_posterior_mean(data, **settings):
    return get_posterior_mean(fit_model(data, **settings))


def get_posterior_mean(idata):
    return idata["completion"]["mean"].values


def describe_fit(idata):
    """Return the name of the selected model, with its transform and its ranks if it has them."""
    settings = idata.bayestc.settings
    descriptions = [settings["model"]]
    if settings["transform"] != "none":
        descriptions.append(settings["transform"])
    if "rank" in idata["factors"]:
        descriptions.append(f"ranks {idata['factors']['rank'].values.tolist()}")
    return ", ".join(descriptions)
