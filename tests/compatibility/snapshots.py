"""Compact JSON summaries of arrays, and their comparison with tolerances that hold on another CPU."""

import json

import numpy as np
import pandas as pd

RTOL = 2e-3
SAMPLE_SIZE = 6
MAX_LINE_LENGTH = 110
# For discrete draws: the limit on the difference of two means, in standard errors, and on the ratio of sds.
MAX_Z_SCORE = 5
MAX_SD_RATIO = 1.5


def encode_number(value):
    """Round to five significant digits. JSON has no NaN or infinity, so those become strings."""
    return float(f"{value:.5g}") if np.isfinite(value) else str(value)


def summarize_array(values, sample=None):
    """Return the shape, the moments and a `sample` of `values`. The default sample is evenly spaced."""
    values = np.asarray(values, float)
    if values.size <= SAMPLE_SIZE:
        return {"shape": list(values.shape), "sample": [encode_number(value) for value in values.flat]}
    finite_values = values[np.isfinite(values)]
    if sample is None:
        sample = values.flat[np.linspace(0, values.size - 1, SAMPLE_SIZE).astype(int)]
    summary = {"shape": list(values.shape), "sample": [encode_number(value) for value in sample]}
    if finite_values.size < values.size:
        summary["finite_count"] = finite_values.size
    if finite_values.size:
        summary |= {"mean": encode_number(finite_values.mean()), "sd": encode_number(finite_values.std())}
    return summary


def summarize_quantiles(values, sample=None):
    """Summarize quantiles of discrete distributions, which a rounding error can change by 1."""
    return summarize_array(values, sample) | {"type": "discrete quantiles"}


def summarize_discrete_draws(values):
    """Summarize discrete draws by their moments alone.

    A rounding error can change how many random numbers a rejection sampler uses, and so every later draw.
    """
    summary = summarize_array(values) | {"type": "discrete draws"}
    del summary["sample"]
    return summary


def summarize_frame(frame, quantile_columns=()):
    summary = {"columns": list(frame.columns)}
    for name, column in frame.items():
        if name in quantile_columns:
            summary[name] = summarize_quantiles(column)
        elif pd.api.types.is_float_dtype(column):
            summary[name] = summarize_array(column)
        else:
            summary[name] = [str(value) for value in column]
    return summary


def format_snapshots(value, indent=""):
    """Return JSON in which a list, an array summary or a short dictionary takes one line."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not isinstance(value, dict) or "shape" in value or len(text) <= MAX_LINE_LENGTH:
        return text
    lines = [
        f"{indent} {json.dumps(key, ensure_ascii=False)}: {format_snapshots(item, indent + ' ')}"
        for key, item in value.items()
    ]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}" + ("" if indent else "\n")


def is_array_close(actual, expected):
    """Compare two array summaries."""
    if any(actual.get(key) != expected.get(key) for key in ("shape", "finite_count", "type")):
        return False
    finite_count = expected.get("finite_count", np.prod(expected["shape"]))
    if expected.get("type") == "discrete draws":
        standard_error = expected["sd"] * np.sqrt(2 / finite_count)
        is_mean_close = abs(actual["mean"] - expected["mean"]) <= MAX_Z_SCORE * standard_error
        return (
            is_mean_close and expected["sd"] / MAX_SD_RATIO <= actual["sd"] <= expected["sd"] * MAX_SD_RATIO
        )

    actual_values, expected_values = (
        np.array([summary.get("mean", 0), summary.get("sd", 0), *summary["sample"]], float)
        for summary in (actual, expected)
    )
    # Values near zero get the tolerance of a typical value. The median ignores slices in larger units.
    magnitudes = np.abs(expected_values[np.isfinite(expected_values) & (expected_values != 0)])
    atol = np.full(len(expected_values), RTOL * np.median(magnitudes) if magnitudes.size else 0)
    if expected.get("type") == "discrete quantiles":
        # One quantile may differ by 1, which changes the mean by 1 / n and the sd by at most 1 / sqrt(n).
        atol[:2] += 1 / finite_count, 1 / np.sqrt(finite_count)
        atol[2 + np.argmax(np.nan_to_num(np.abs(actual_values - expected_values)[2:]))] += 1
    return np.allclose(actual_values, expected_values, RTOL, atol, equal_nan=True)


def find_differences(actual, expected, path=""):
    """Yield a message for each recorded value that `actual` does not reproduce.

    A dictionary may gain keys, and a list that is recorded as {"includes": [...]} may gain items. A table
    may gain columns at its end.
    """
    if path.endswith("/columns"):
        is_close = actual[: len(expected)] == expected
    elif not (isinstance(actual, dict) and isinstance(expected, dict)):
        is_close = actual == expected
    elif "raises" in actual or "raises" in expected:
        is_close = actual.get("raises") == expected.get("raises")
    elif "shape" in expected:
        is_close = is_array_close(actual, expected)
    elif "includes" in expected:
        is_close = set(expected["includes"]) <= set(actual["includes"])
    else:
        for key, expected_item in expected.items():
            yield from find_differences(actual.get(key, "<absent>"), expected_item, f"{path}/{key}")
        return
    if not is_close:
        yield f"{path}: expected {expected}, got {actual}"
