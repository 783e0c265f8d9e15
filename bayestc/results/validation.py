"""Builds the ``validation`` group: the predictions of the validation cells, and the candidates' errors."""

import numpy as np
import xarray as xr

from bayestc.fit import Fit
from bayestc.model_selection.evaluation import ValidationResult
from bayestc.netcdf import codecs
from bayestc.netcdf.schema import CandidateOutcome, Dim, ValidationKey
from bayestc.preprocessing.search_space import describe_scaling

_COVERAGE_LEVELS = np.array([0.5, 0.8, 0.9, 0.95])


def build_validation_group(fit: Fit, validation_result: ValidationResult) -> xr.Dataset:
    validation = fit.validation
    scores = validation_result.scores
    cell_variables = {
        ValidationKey.VALUE: validation.y_validation,
        ValidationKey.GROUP_ID: validation.split.group_ids,
        ValidationKey.MEAN: scores.mean,
        ValidationKey.PREDICTIVE_SD: scores.predictive_sd,
        ValidationKey.LOG_SCORE: scores.log_score,
        ValidationKey.CRPS: scores.crps,
        ValidationKey.PIT: scores.pit,
    }
    covered_mask = np.abs(scores.pit - 0.5) <= _COVERAGE_LEVELS[:, None] / 2
    variables = {
        **{key: ([Dim.VALIDATION_CELL], values) for key, values in cell_variables.items()},
        ValidationKey.MULTI_INDEX: (
            [Dim.VALIDATION_CELL, Dim.MODE],
            np.stack(validation.multi_index, axis=1),
        ),
        **codecs.encode_candidates(_list_candidate_records(fit, validation.compute_loss(scores.mean))),
        ValidationKey.COVERAGE: ([Dim.LEVEL], covered_mask.mean(axis=1)),
        **codecs.encode_aggregate_calibration(validation_result.aggregate_calibration),
    }
    return xr.Dataset(variables, {Dim.VALIDATION_CELL: validation.flat_indices, Dim.LEVEL: _COVERAGE_LEVELS})


def _list_candidate_records(fit: Fit, selected_loss: float) -> list[codecs.CandidateRecord]:
    """List the candidates, then the baselines. A loss is the logarithm of an error."""
    records = []
    for result in fit.selection.results:
        term, likelihood, preprocessing = result.candidate
        records.append(
            codecs.CandidateRecord(
                model_name=term.name,
                outcome=codecs.encode_outcome(result),
                error=np.exp(selected_loss + result.excess_loss),
                relative_error=np.exp(result.excess_loss),
                options=term.format_options(),
                likelihood_name=likelihood.name,
                transform_name=preprocessing.transform,
                scale_description=describe_scaling(preprocessing, fit.data.modes),
            )
        )
    for baseline_name, loss in fit.baseline_losses.items():
        excess_loss = loss - selected_loss
        records.append(
            codecs.CandidateRecord(
                model_name=baseline_name,
                outcome=CandidateOutcome.BASELINE,
                error=np.exp(selected_loss + excess_loss),
                relative_error=np.exp(excess_loss),
            )
        )
    return records
