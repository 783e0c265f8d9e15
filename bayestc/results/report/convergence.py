"""The section on the convergence of the chains, or of the optimizer and the solver."""

from functools import partial

from bayestc.netcdf.schema import SampleStatsKey
from bayestc.results.diagnostics import list_convergence_warnings, list_feature_count_warnings
from bayestc.results.formatting import format_count
from bayestc.results.reader import ResultReader
from bayestc.results.report.sections import Section
from bayestc.results.report_data import ReportData

_create_section = partial(Section, "convergence", "Did the computation converge?")


def build_convergence_section(report_data: ReportData) -> Section:
    if report_data.reader.is_mcmc:
        return _build_mcmc_section(report_data.reader)
    return _build_solver_section(report_data)


def _build_mcmc_section(reader: ResultReader) -> Section:
    chain_count, draw_count = reader.draw_shape
    description = f"The run kept {format_count(chain_count, 'chain')} of {format_count(draw_count, 'draw')}."
    convergence = reader.convergence
    if convergence is None:
        answer = "Unknown: the draws are too few, or too alike, to tell. Raise `draws`."
        return _create_section(answer, has_warning=True, details=[description])

    description += (
        f" In nine of ten monitored cells R-hat is at most {convergence.r_hat:.2f} (1 is ideal), and the "
        f"effective number of draws at least {convergence.ess:,.0f}."
    )
    warnings = list_convergence_warnings(convergence) + list_feature_count_warnings(reader.structure.features)
    if warnings:
        return _create_section(f"Not fully. {warnings[0]}", has_warning=True, details=[description])
    answer = f"Yes. The draws agree about the filled values (R-hat {convergence.r_hat:.2f})."
    return _create_section(answer, details=[description])


def _build_solver_section(report_data: ReportData) -> Section:
    """Assess an algorithm whose draws are independent, from the diagnostics that it recorded."""
    stats = report_data.sample_stats
    optimizer_converged = report_data.reader.structure.optimizer_converged
    has_optimizer = optimizer_converged is not None
    has_solver = SampleStatsKey.SOLVER_FAILED in stats
    details = [_describe_iterations(report_data)]

    failures = []
    if has_optimizer and not optimizer_converged:
        failures.append("The optimiser ran out of iterations; raise `warmup`.")
    if has_solver and (failure_count := int(stats[SampleStatsKey.SOLVER_FAILED].values.sum())):
        failures.append(
            f"The solver stopped short of its tolerance in {format_count(failure_count, 'draw')}."
        )
    if failures:
        return _create_section(" ".join(["Not fully.", *failures]), has_warning=True, details=details)

    if has_optimizer and has_solver:
        answer = "Yes. The optimiser settled, and the solver reached its tolerance in every draw."
    elif has_solver:
        answer = "Yes. The solver reached its tolerance in every draw."
    elif has_optimizer:
        answer = "Yes. The optimiser settled."
    else:
        answer = "The model reports no optimiser or solver to check."
    return _create_section(answer, details=details)


def _describe_iterations(report_data: ReportData) -> str:
    stats = report_data.sample_stats
    draw_count = report_data.reader.total_draw_count
    sentences = [f"The {draw_count} draws are independent, so there is no R-hat to judge."]
    if SampleStatsKey.COST in stats:
        iteration_count = stats[SampleStatsKey.COST].size
        sentences.append(f"The optimiser ran for {format_count(iteration_count, 'iteration')}.")
    if SampleStatsKey.SOLVER_ITERATION_COUNT in stats:
        mean_iteration_count = stats[SampleStatsKey.SOLVER_ITERATION_COUNT].values.mean()
        sentences.append(f"A draw took {mean_iteration_count:.0f} solver steps on average.")
    return " ".join(sentences)
