"""Print benchmark results as Markdown tables."""

import numpy as np

from benchmarks.arguments import filter_by_name
from benchmarks.fitting import describe_fit, fit_posterior_mean, get_posterior_mean, time_fit
from benchmarks.scoring import compute_coverages, compute_signal_coverage

RECOVERY_TOLERANCE = 1e-3  # on the relative error


def print_header(*column_names):
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*values):
    print("|", " | ".join(map(str, values)), "|", flush=True)


def format_coverages(coverages):
    """Average the results of `compute_coverages`, and return the columns 90%, 50% and Fifths."""
    percent_90, percent_50, *quintile_percents = 100 * np.mean(coverages, axis=0)
    quintile_range = f"{min(quintile_percents):.0f}-{max(quintile_percents):.0f}"
    return f"{percent_90:.1f}", f"{percent_50:.1f}", quintile_range


def print_accuracy_table(experiments, arguments, reference_name, **settings):
    """Fit every selected `Experiment`, and print its error, its published error and its coverage."""
    print_header("Case", reference_name, "bayestc", "90%", "50%", "Fifths", "Signal 90%", "Model", "Seconds")
    for name, experiment in filter_by_name(experiments, arguments.only).items():
        errors = []
        coverages = []
        signal_coverages = []
        descriptions = []
        fit_seconds = []
        for seed in range(min(arguments.masks, experiment.max_mask_count)):
            case = experiment.make_case(seed)
            idata, seconds = time_fit(case.data, **settings)
            errors.append(case.compute_errors(get_posterior_mean(idata)))
            coverages.append(compute_coverages(idata, case))
            if case.signal is not None:
                signal_coverages.append(compute_signal_coverage(idata, case))
            descriptions.append(describe_fit(idata))
            fit_seconds.append(seconds)
        print_row(
            name,
            experiment.published_error,
            " / ".join(f"{error:#.4g}" for error in np.mean(errors, axis=0)),
            *format_coverages(coverages),
            f"{100 * np.mean(signal_coverages):.1f}" if signal_coverages else "",
            "; ".join(dict.fromkeys(descriptions)),
            f"{np.mean(fit_seconds):.0f}",
        )


def print_recovery_rate(make_case, trial_count, **settings):
    """Print the number of noise-free cases that are recovered to within `RECOVERY_TOLERANCE`."""
    errors = []
    for seed in range(trial_count):
        case = make_case(seed)
        errors.append(case.compute_relative_error(fit_posterior_mean(case.data, **settings)))
    recovered_count = sum(error < RECOVERY_TOLERANCE for error in errors)
    print(
        f"{recovered_count} of {trial_count} under 1e-3; "
        f"median {np.median(errors):.1e}, worst {max(errors):.1e}"
    )
