"""Queries that cover the accessor, and the recording of their answers for the files in `saved/`.

After adding a query or a file, run `python -m tests.compatibility.queries`. It records the answers that are
absent from the JSON files, and never replaces one.
"""

import hashlib
import json
import re
import tempfile
import warnings
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import bayestc
from tests.compatibility.snapshots import (
    format_snapshots,
    summarize_array,
    summarize_discrete_draws,
    summarize_frame,
    summarize_quantiles,
)

SAVED_DIRECTORY = Path(__file__).parent / "saved"
SAVED_PATHS = sorted(SAVED_DIRECTORY.glob("*.nc"))

DISCRETE_LIKELIHOODS = ("count", "binary")
# At least two characters, because prose also has single digits, as in "Tucker-1".
NUMBER_PATTERN = re.compile(r"\d[\d,.]*\d(?:e[+-]\d+)?")


class SavedResult:
    """A saved result, and the arguments with which it is queried."""

    def __init__(self, path):
        self.tree = xr.load_datatree(path)
        self.accessor = self.tree.bayestc
        settings = json.loads(self.tree.attrs["settings"])
        self.is_discrete = settings["likelihood"] in DISCRETE_LIKELIHOODS
        self.has_features = bool(settings["model_settings"].get("features"))
        self.is_sparse = "mean" not in self.tree["completion"]
        if self.is_sparse:
            self.shape = tuple(size for _, size in json.loads(self.tree.attrs["labels"])["sizes"])
        else:
            self.shape = self.tree["completion"]["mean"].shape

    @cached_property
    def index(self):
        """Three missing cells, an observed cell and the last cell, as a (cell, mode) array."""
        observed_indices = self.tree["observed_data"]["obs"].values
        successors = np.setdiff1d(observed_indices + 1, observed_indices)[:-1]
        missing_indices = successors[[0, len(successors) // 2, -1]]
        flat_indices = [*missing_indices, observed_indices[0], np.prod(self.shape) - 1]
        return np.stack(np.unravel_index(flat_indices, self.shape), axis=1)

    @cached_property
    def labels(self):
        """The labels of the cells in `index`, with one column per dimension."""
        labels = self.accessor.to_frame(self.index).iloc[:, : len(self.shape)]
        return labels if self.is_sparse else labels.set_axis(self.accessor.data().dims, axis=1)


def summarize_tensor(saved, tensor, summarize=summarize_array):
    """Summarize a DataArray with the shape of the data, sampling the cells in `saved.index`."""
    return summarize(tensor.values, sample=tensor.values[*saved.index.T])


def describe_metadata(array):
    return {
        "name": array.name,
        "dims": list(array.dims),
        "coords": sorted(map(str, array.coords)),
        "attrs": array.attrs,
    }


def summarize_posterior(tree, summarize=summarize_array):
    signal = tree["posterior"]["signal"]
    label_dims = signal.dims[2:]
    labels = {dim: signal[dim].values[:3].tolist() for dim in label_dims}
    return {"dims": list(signal.dims), "labels": labels, "signal": summarize(signal.values)}


def query_data(saved):
    data = saved.accessor.data()
    answer = {"metadata": describe_metadata(data), "values": summarize_tensor(saved, data)}
    for name, coordinate in data.coords.items():
        labels = coordinate.variable.to_index()
        first_labels = [str(label) for label in labels[:6]]
        answer[f"coords[{name}]"] = {"type": type(labels).__name__, "labels": first_labels}
    return answer


def query_filled(saved):
    filled = saved.accessor.filled()
    return {"metadata": describe_metadata(filled), "values": summarize_tensor(saved, filled)}


def query_interval(saved, level, kind):
    interval = saved.accessor.interval(level, kind)
    summarize = summarize_quantiles if saved.is_discrete and kind == "predictive" else summarize_array
    bounds = {name: summarize_tensor(saved, bound, summarize) for name, bound in interval.items()}
    return {"attrs": interval.attrs, **bounds}


def query_cdf(saved):
    if saved.is_sparse:
        return saved.accessor.cdf(1)
    completion = saved.tree["completion"]
    z_scores = np.linspace(-2, 2, completion["mean"].size).reshape(saved.shape)
    values = completion["mean"].values + z_scores * completion["predictive_sd"].values
    probabilities = saved.accessor.cdf(values.round() if saved.is_discrete else values)
    return {name: summarize_tensor(saved, array) for name, array in probabilities.items()}


def query_frame(saved, index, level):
    quantile_columns = ("lower", "upper") if saved.is_discrete else ()
    return summarize_frame(saved.accessor.to_frame(index, level), quantile_columns)


def query_whole_frame(saved):
    frame = saved.accessor.to_frame()
    support_counts = frame["support"].value_counts().sort_index()
    return {"support_counts": support_counts.to_dict(), "value": summarize_array(frame["value"])}


def query_region(saved, reduce, is_grouped):
    """Reduce the cells that share all labels but the last (sparse) or the first label (dense) of a cell."""
    fixed_dims = saved.labels.columns[: -1 if saved.is_sparse else 1]
    where = {dim: saved.labels[dim].iloc[0] for dim in fixed_dims}
    by = saved.labels.columns[-1] if is_grouped else ()
    summarize = summarize_discrete_draws if saved.is_discrete else summarize_array
    return summarize_posterior(saved.accessor.region(where, reduce, by=by), summarize)


def query_total(saved):
    if saved.is_sparse:
        return None  # the total of 8 million cells takes minutes
    summarize = summarize_discrete_draws if saved.is_discrete else summarize_array
    return summarize_posterior(saved.accessor.region(), summarize)


def query_imputations(saved):
    imputations = saved.accessor.imputations(40, seed=1)
    imputed_values = imputations.values[:, saved.accessor.data().isnull().values]
    summarize = summarize_discrete_draws if saved.is_discrete else summarize_array
    return {"dims": list(imputations.dims), "imputed_values": summarize(imputed_values)}


def query_prediction(saved):
    """Predict a copy of the last slice of mode 0 from every second one of its observed cells."""
    if saved.is_sparse:
        return saved.accessor.predict(np.zeros(saved.shape[1:]), mode=0)
    new_slice = saved.accessor.data()[-1:]
    values = new_slice.values.copy()
    values.flat[::2] = np.nan
    dim = new_slice.dims[0]
    labels = new_slice.get_index(dim)
    coords = {dim: labels + pd.Timedelta(days=1)} if isinstance(labels, pd.DatetimeIndex) else None
    features = [[8, 3]] if saved.has_features else None
    prediction = saved.accessor.predict(xr.DataArray(values, coords, new_slice.dims), 0, features)
    completion = prediction["completion"]
    support = completion["support"].values.ravel()[:4].tolist()
    moments = {name: summarize_array(completion[name].values) for name in ("mean", "sd", "predictive_sd")}
    return {"groups": sorted(prediction.children), "support": support, **moments}


def query_posterior_predictive(saved):
    replicates = saved.accessor.posterior_predictive(seed=1)["posterior_predictive"]["value"]
    summarize = summarize_discrete_draws if saved.is_discrete else summarize_array
    return {"dims": list(replicates.dims), "value": summarize(replicates.values)}


def query_loo(tree):
    loo = tree.bayestc.loo()
    return {
        "sizes": [loo.n_samples, loo.n_data_points],
        "elpd, se, p": summarize_array([loo.elpd, loo.se, loo.p]),
        "elpd_i": summarize_array(loo.elpd_i.values),
        "pareto_k": summarize_array(loo.pareto_k.values),
    }


def query_tensorly(saved):
    """Summarize the reconstruction, because the signs of the factors are arbitrary."""
    tucker_tensor = saved.accessor.to_tensorly()
    return {"ranks": list(tucker_tensor.core.shape), "tensor": summarize_array(tucker_tensor.to_tensor())}


def find_numbers(text):
    return sorted(set(NUMBER_PATTERN.findall(text)))


def query_summary(saved):
    summary = saved.accessor.summary()
    # A section starts with a heading that is not indented.
    sections = re.split(r"\n\n(?=\S)", str(summary))
    answer = {
        "section_count": len(sections),
        "html_table_count": summary._repr_html_().count("<table"),
        "doubtful_columns": list(summary.doubtful.columns),
        "doubtful_count": len(summary.doubtful),
        "doubtful_rows": summary.doubtful.drop(columns="reason").head(3).astype(str).values.tolist(),
    }
    for position, section in enumerate(sections):
        answer[f"sections[{position}]"] = {"includes": find_numbers(section)}
    return answer


def query_report(saved):
    # Rendering takes seconds per report and does not read the result; the plot queries check the figures.
    with tempfile.TemporaryDirectory() as directory, mock.patch.object(Figure, "savefig"):
        path = Path(directory) / "report.html"
        saved.accessor.report(path)
        html = path.read_text("utf-8")
    summary_numbers = find_numbers(str(saved.accessor.summary()))
    return {
        "tag_counts": {tag: html.count(f"<{tag}") for tag in ("h2", "table", "img")},
        "has_summary_numbers": set(summary_numbers) <= set(find_numbers(html)),
    }


def summarize_figure(figure):
    """Summarize the plotted values of all panels, by type of artist."""
    panels = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    arrays = {"images": [], "lines": [], "bars": [], "bands": []}
    for axes in panels:
        arrays["images"] += [image.get_array().astype(float).filled(np.nan) for image in axes.images]
        arrays["lines"] += [line.get_ydata() for line in axes.lines]
        arrays["bars"] += [bar.get_height() for bar in axes.patches]
        arrays["bands"] += [path.vertices[:, 1] for band in axes.collections for path in band.get_paths()]
    values = {
        artist_type: summarize_array(np.concatenate(artist_arrays, axis=None))
        for artist_type, artist_arrays in arrays.items()
        if artist_arrays
    }
    return {"panel_count": len(panels), **values}


# Each name starts with the accessor member that the query covers. `save` has a round-trip test instead.
QUERIES = {
    "settings": lambda saved: saved.accessor.settings,
    "cautions": lambda saved: saved.accessor.cautions,
    "data()": query_data,
    "filled()": query_filled,
    "interval(0.9, 'predictive')": lambda saved: query_interval(saved, 0.9, "predictive"),
    "interval(0.5, 'signal')": lambda saved: query_interval(saved, 0.5, "signal"),
    "cdf(values)": query_cdf,
    "to_frame()": query_whole_frame,
    "to_frame(index, 0.8)": lambda saved: query_frame(saved, saved.index, 0.8),
    "cells(index)": lambda saved: summarize_posterior(saved.accessor.cells(saved.index)),
    "region()": query_total,
    "region(where, 'mean')": lambda saved: query_region(saved, "mean", is_grouped=False),
    "region(where, 'sum', by=dim)": lambda saved: query_region(saved, "sum", is_grouped=True),
    "imputations(40, seed=1)": query_imputations,
    "predict(new_slice, mode=0)": query_prediction,
    "outliers()": lambda saved: {"row_count": len(saved.accessor.outliers())},
    "outliers(0.5)": lambda saved: summarize_frame(saved.accessor.outliers(0.5).head(3)),
    "posterior_predictive(seed=1)": query_posterior_predictive,
    "loo()": lambda saved: query_loo(saved.tree),
    "loo() without log_likelihood": lambda saved: query_loo(
        saved.tree.drop_nodes("log_likelihood", errors="ignore")
    ),
    "candidates()": lambda saved: summarize_frame(saved.accessor.candidates()),
    "to_tensorly()": query_tensorly,
    "summary()": query_summary,
    "report(path)": query_report,
    "plot.gaps()": lambda saved: summarize_figure(saved.accessor.plot.gaps()),
    "plot.series(count=1)": lambda saved: summarize_figure(saved.accessor.plot.series(count=1)),
    "plot.slice()": lambda saved: summarize_figure(saved.accessor.plot.slice()),
    "plot.calibration()": lambda saved: summarize_figure(saved.accessor.plot.calibration()),
    "plot.n_features()": lambda saved: summarize_figure(saved.accessor.plot.n_features()),
    "plot.features()": lambda saved: summarize_figure(saved.accessor.plot.features()),
    "plot.covariances()": lambda saved: summarize_figure(saved.accessor.plot.covariances()),
}


def run_query(name, saved):
    """Return the answer to a query as JSON data, or the type of the ValueError that it raises."""
    try:
        with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
            answer = QUERIES[name](saved)
    except ValueError as error:
        return {"raises": "ValueError", "message": str(error)}
    return json.loads(json.dumps(answer))


def compute_checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def load_answers(path):
    return json.loads(path.with_suffix(".json").read_text("utf-8"))


def record_new_answers(path):
    answers = load_answers(path) if path.with_suffix(".json").exists() else {"sha256": compute_checksum(path)}
    saved = SavedResult(path)
    for name in QUERIES:
        if name not in answers:
            answers[name] = run_query(name, saved)
            if isinstance(answers[name], dict) and "raises" in answers[name]:
                print(f"{path.stem}: {name} raises: {answers[name].pop('message')}")
    path.with_suffix(".json").write_text(format_snapshots(answers), "utf-8")


if __name__ == "__main__":
    for saved_path in SAVED_PATHS:
        record_new_answers(saved_path)
