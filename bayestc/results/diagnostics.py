"""Convergence diagnostics, and the warnings that a fit emits and stores."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from bayestc.data.labels import get_labels
from bayestc.data.observations import Observations
from bayestc.fit import Fit
from bayestc.inference.chains import SamplingResult
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.structure import BinaryFeatures
from bayestc.netcdf.codecs import Convergence
from bayestc.netcdf.schema import SampleStatsKey
from bayestc.predictive.distribution import MIN_OBSERVED_COUNT

_MAX_R_HAT = 1.1
_MIN_ESS = 30
_MIN_DRAW_COUNT = 8  # per chain, for R-hat and ESS
_R_HAT_QUANTILE = 0.9
_ESS_QUANTILE = 0.1
_ROUNDING_VARIANCE = 1 / 12  # of a uniform distribution on an interval of length 1
_MAX_SOLVER_FAILURE_RATE = 0.1
_BASELINE_LOSS_MARGIN = 0.02  # in addition to the standard error of the loss
# Relative to the loss of exact predictions, which is 1e-6 of the spread of the values.
_MAX_NEGLIGIBLE_ERROR_RATIO = 1e3
_MAX_REPORTED_LABEL_COUNT = 5


class CompletionWarning(UserWarning):
    """Warning that a result is usable, but that part of it is unreliable.

    `bayestc.complete` emits it for sentinel values, slices with no observed cell, gross outliers, very few
    observations, a limit that the model reached, poor convergence, an interrupted run, or a validation error
    above that of a baseline. The same messages are stored in ``idata.bayestc.cautions``.
    ``idata.bayestc.loo()`` emits it for unreliable importance weights.

    Examples
    --------
    Raise these warnings as exceptions:

    >>> import warnings
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2] = np.nan
    >>> with warnings.catch_warnings(action="error", category=bayestc.CompletionWarning):
    ...     idata = bayestc.complete(data, model="kronecker", validation=0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
        ...
    bayestc.results.diagnostics.CompletionWarning: No cell is observed in the slice dim_0=2. ...
    """


def compute_convergence(signal: Float[np.ndarray, "chain draw cell"]) -> Convergence | None:
    """Summarize R-hat and the bulk ESS over cells, which unlike factors are identified.

    Return None if the chains are too short, or if every cell is constant.
    """
    from arviz_stats.base import array_stats  # slow to import

    signal = signal[..., np.ptp(signal, axis=(0, 1)) > 0]
    chain_count, draw_count, cell_count = signal.shape
    if draw_count < _MIN_DRAW_COUNT or cell_count == 0:
        return None
    if chain_count == 1:
        # R-hat requires two chains, so compare the two halves.
        half_count = draw_count // 2
        signal = signal[:, : 2 * half_count].reshape(2, half_count, cell_count)
    r_hat = array_stats.rhat(signal, chain_axis=0, draw_axis=1)
    ess = array_stats.ess(signal, chain_axis=0, draw_axis=1)
    return Convergence(float(np.quantile(r_hat, _R_HAT_QUANTILE)), float(np.quantile(ess, _ESS_QUANTILE)))


def list_convergence_warnings(convergence: Convergence | None) -> list[str]:
    """Return one message if R-hat is too high or the ESS too low, and none otherwise."""
    if convergence is None:
        return []
    if convergence.r_hat > _MAX_R_HAT:
        return [
            f"The chains, or their halves, disagree about some cells (R-hat {convergence.r_hat:.2f}), and "
            "are pooled as an ensemble. Assess the result by its held-out error and coverage. More `chains` "
            "or a longer `warmup` may improve it."
        ]
    if convergence.ess < _MIN_ESS:
        return [f"Some cells have an effective sample size of only {convergence.ess:.0f}. Increase `draws`."]
    return []


def compute_count_r_hat(counts: Int[np.ndarray, "chain draw"]) -> float:
    """Return the split R-hat of an integer variable.

    The variance of rounding is added to the within-chain variance, which is 0 for constant chains. R-hat is
    then 1 if they have the same value, and finite otherwise.
    """
    half_count = counts.shape[1] // 2
    halves = np.concatenate([counts[:, :half_count], counts[:, -half_count:]])
    within_variance = halves.var(axis=1).mean() + _ROUNDING_VARIANCE
    return float(np.sqrt(1 + halves.mean(axis=1).var(ddof=1) / within_variance))


def list_feature_count_warnings(features: BinaryFeatures | None) -> list[str]:
    """Return one message unless the draws show that the number of features has mixed."""
    if features is None:
        return []
    counts = features.counts
    draw_count = counts.shape[1]
    if draw_count < _MIN_DRAW_COUNT:
        return [
            f"{draw_count} draws per chain are too few to assess whether n_features has mixed. "
            f"Increase `draws` to at least {_MIN_DRAW_COUNT}."
        ]
    r_hat = compute_count_r_hat(counts)
    if r_hat <= _MAX_R_HAT:
        return []
    return [
        f"n_features has not mixed: the chains, or their halves, disagree (R-hat {r_hat:.2f}), so its draws "
        "are not a posterior distribution. Increase `warmup` and `draws` before reporting it."
    ]


def list_fit_warnings(fit: Fit, input_observations: Observations) -> list[str]:
    """Return the warnings about the data, the model, the sampler and the validation error."""
    chain_warnings = (
        warning for state in fit.samples.states for warning in fit.algorithm.get_warnings(state, fit.data)
    )
    return [
        *_generate_empty_slice_warnings(input_observations),
        *_generate_data_warnings(fit.validation),
        *dict.fromkeys(chain_warnings),
        *list_feature_count_warnings(fit.posterior.describe_structure().features),
        *_generate_sampler_warnings(fit.samples),
        *_generate_baseline_warnings(fit),
    ]


def _generate_empty_slice_warnings(observations: Observations) -> Iterator[str]:
    # Sparse data does not support `exclude`.
    remedy = "" if observations.is_sparse else " If it does not exist, `exclude` it."
    for axis, dim in enumerate(observations.array.dims):
        has_missing_cells = observations.count_missing_per_slice(axis) > 0
        empty_mask = (observations.observed_counts[axis] == 0) & has_missing_cells
        if not empty_mask.any():
            continue
        labels = get_labels(observations.array, dim)[empty_mask]
        label_text = ", ".join(str(label) for label in labels[:_MAX_REPORTED_LABEL_COUNT])
        if len(labels) > _MAX_REPORTED_LABEL_COUNT:
            label_text += f" and {len(labels) - _MAX_REPORTED_LABEL_COUNT} more"
        yield (
            f"No cell is observed in the slice {dim}={label_text}. It is imputed from the other slices, with "
            f"wide intervals.{remedy}"
        )


def _generate_data_warnings(validation: ValidationSet) -> Iterator[str]:
    observations = validation.observations
    outlier_mask = validation.profile.outlier_mask
    if outlier_mask.any():
        yield (
            f"{outlier_mask.sum()} observed value(s) are gross outliers, and were omitted from the fit: "
            f"{observations.format_first_cell(outlier_mask)}. They remain in the result as observed values. "
            "Check them."
        )
    observed_count = observations.observed_mask.sum()
    if observed_count < MIN_OBSERVED_COUNT:
        yield (
            f"Only {observed_count} cells are observed, too few to validate the fit, which requires "
            f"{MIN_OBSERVED_COUNT}. The intervals are widened."
        )


def _generate_sampler_warnings(samples: SamplingResult) -> Iterator[str]:
    if samples.is_interrupted:
        _, draw_count, _ = samples.traced_signal.shape
        yield f"Sampling was interrupted. The result holds {draw_count} draws per chain."
    failure_rate = np.mean(samples.stats.get(SampleStatsKey.SOLVER_FAILED, 0))
    if failure_rate > _MAX_SOLVER_FAILURE_RATE:
        yield (
            f"The solver stopped short of its tolerance in {failure_rate:.0%} of the draws, so `sd` may be "
            "underestimated. Use the calibrated predictive intervals, or try another `model`."
        )


def _generate_baseline_warnings(fit: Fit) -> Iterator[str]:
    validation = fit.validation
    validation_result = fit.selection.validation_result
    if validation_result is None or np.ptp(validation.y_validation) == 0:
        return
    baseline_name = min(fit.baseline_losses, key=fit.baseline_losses.__getitem__)
    excess_loss = validation.compute_loss(validation_result.scores.mean) - fit.baseline_losses[baseline_name]
    if fit.baseline_losses[baseline_name] <= validation.compute_loss(validation.y_validation):
        margin = np.log(_MAX_NEGLIGIBLE_ERROR_RATIO)
        comparison = f"plain {baseline_name} is exact, and the model is not"
    else:
        margin = _BASELINE_LOSS_MARGIN + 1 / np.sqrt(validation.cell_count)
        comparison = f"the model's error is {np.exp(excess_loss):.2g} times that of plain {baseline_name}"
    if excess_loss > margin:
        yield f"On held-out cells, {comparison}. Try another `model`, `transform` or `scale`."
