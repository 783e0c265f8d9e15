"""The section on the fitted model, its preprocessing and the candidates that it was selected from."""

from functools import partial

import numpy as np
import pandas as pd

from bayestc.models.registry import get_term_class
from bayestc.models.structure import BinaryFeatures
from bayestc.netcdf.schema import CandidateColumn, CandidateOutcome
from bayestc.results.candidates import build_candidate_table
from bayestc.results.diagnostics import list_feature_count_warnings
from bayestc.results.formatting import format_count, format_number, format_percent
from bayestc.results.report.sections import Section
from bayestc.results.report_data import ReportData

_TRANSFORM_DESCRIPTIONS = {
    "none": "the values",
    "sqrt": "the square roots of the values",
    "log": "the logs of the values",
}
_OUTCOME_DESCRIPTIONS = {
    CandidateOutcome.STOPPED_EARLY: "stopped early",
    CandidateOutcome.BASELINE: "simple method",
}
_ERROR_RATIO_COLUMN = "Error / winner's"


def build_model_section(report_data: ReportData) -> Section:
    create_section = partial(Section, "fitted", "What was fitted?")
    reader = report_data.reader
    missing_count = report_data.missing_count
    cell_count = missing_count + len(reader.observed_flat_indices)
    excluded_count = report_data.array.size - cell_count
    shape_text = " \N{MULTIPLICATION SIGN} ".join(
        f"{dim} ({size:,})" for dim, size in report_data.array.sizes.items()
    )
    answer = (
        f"The {reader.term_class.get_title()} filled {format_count(missing_count, 'gap')} in {cell_count:,} "
        f"cells ({format_percent(missing_count / cell_count)}), laid out as {shape_text}. "
        f"{_describe_ordering(report_data)}"
    )

    settings = reader.settings
    transform_description = _TRANSFORM_DESCRIPTIONS.get(settings.transform_name, "the transformed values")
    values_description = f"{transform_description}, scaled {settings.scale_description}"
    sentences = [f"It was fitted to {reader.likelihood.describe_fit(values_description)}."]
    if excluded_count:
        sentences.append(
            f"The grid has {format_count(excluded_count, 'more cell')}, excluded and left empty."
        )
    fit_description = " ".join([*sentences, *_describe_structure(report_data)])
    if not reader.has_validation:
        return create_section(answer, details=[fit_description])

    candidates = build_candidate_table(reader)
    return create_section(
        answer,
        details=[fit_description, _describe_selection(candidates, settings.model_name)],
        table=_format_candidates(candidates),
        numeric_columns=[_ERROR_RATIO_COLUMN],
    )


def _describe_ordering(report_data: ReportData) -> str:
    series_axis, identifier_axes = report_data.observations.ordering
    if series_axis is None:
        description = "No dimension is treated as the time axis."
    else:
        description = f"Series run along {report_data.dims[series_axis]}, which is treated as the time axis."
    if identifier_axes:
        names = " and ".join(report_data.dims[axis] for axis in identifier_axes)
        description += f" The labels of {names} are unordered identifiers."
    return description


def _describe_structure(report_data: ReportData) -> list[str]:
    """Return one sentence for the ranks and one for the features, where the model has them."""
    structure = report_data.reader.structure
    sentences = []
    if structure.ranks is not None:
        ranks = [f"{rank} for {dim}" for dim, rank in zip(report_data.dims, structure.ranks, strict=True)]
        sentences.append(f"Its ranks are {', '.join(ranks)}.")
    if structure.features is not None:
        sentences.append(_describe_features(structure.features, report_data.dims[structure.features.mode]))
    return sentences


def _describe_features(features: BinaryFeatures, dim: str) -> str:
    lower, median, upper = np.quantile(features.counts, [0.05, 0.5, 0.95], method="nearest")
    if list_feature_count_warnings(features):
        return f"Its draws use about {median:.0f} features of {dim} (no interval: the count has not mixed)."
    return f"It uses {median:.0f} features of {dim} (90% interval {lower:.0f} to {upper:.0f})."


def _describe_selection(candidates: pd.DataFrame, selected_model_name: str) -> str:
    """Compare the selected candidate with the best of another model, or else with the next best setting."""
    fitted = candidates[candidates[CandidateColumn.OUTCOME] != CandidateOutcome.BASELINE]
    if len(fitted) == 1:
        return "No other model or setting was tried."
    eliminated = fitted[fitted[CandidateColumn.OUTCOME] != CandidateOutcome.SELECTED]
    other_models = eliminated[eliminated[CandidateColumn.MODEL] != selected_model_name]
    if other_models.empty:
        runner_up = eliminated.iloc[0]
        subject = "The next best setting"
    else:
        runner_up = other_models.iloc[0]
        subject = f"The {get_term_class(runner_up[CandidateColumn.MODEL]).get_title()}"
    is_stopped_early = runner_up[CandidateColumn.OUTCOME] == CandidateOutcome.STOPPED_EARLY
    qualifier = " at the stage where it was stopped" if is_stopped_early else ""
    error_ratio = _format_ratio(runner_up[CandidateColumn.RELATIVE_ERROR])
    sentences = [
        f"It won among {len(fitted)} candidates on held-out cells.",
        f"{subject} had {error_ratio} times its error{qualifier}.",
    ]
    if (eliminated[CandidateColumn.RELATIVE_ERROR] < 1).any():
        sentences.append(
            "A candidate with a lower error lost by a margin within chance, or on an early comparison."
        )
    return " ".join(sentences)


def _format_candidates(candidates: pd.DataFrame) -> pd.DataFrame:
    methods = candidates[CandidateColumn.MODEL] + " " + candidates[CandidateColumn.OPTIONS]
    return pd.DataFrame(
        {
            "Method": methods.str.strip(),
            "Likelihood": candidates[CandidateColumn.LIKELIHOOD],
            "Transform": candidates[CandidateColumn.TRANSFORM],
            "Scaled": candidates[CandidateColumn.SCALE],
            "Outcome": candidates[CandidateColumn.OUTCOME].replace(_OUTCOME_DESCRIPTIONS),
            _ERROR_RATIO_COLUMN: candidates[CandidateColumn.RELATIVE_ERROR].map(_format_ratio),
        }
    )


def _format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 100 else format_number(ratio)
