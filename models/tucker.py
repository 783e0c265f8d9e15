"""Run Bayesian Tucker on the simulations of Chen and Song, and compare with their Table 1."""

from functools import partial

import bayestc
from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.fitting import fit_model, fit_posterior_mean, get_posterior_mean
from benchmarks.reporting import print_accuracy_table, print_header, print_recovery_rate, print_row
from benchmarks.scoring import compute_signal_coverage

# The values are (rank, test_fraction, noise_sd, shape).
WEAK_COMPONENT_CASES = {
    "300 x 300, rank 24, 70% hidden, noise 0.1": (24, 0.7, 0.1, (300, 300)),
    "2,000 x 2,000, rank 20, 97.5% hidden, noise 0.3": (20, 0.975, 0.3, (2000, 2000)),
    "50 x 50 x 50, rank 30, 50% hidden, noise 1": (30, 0.5, 1, (50, 50, 50)),
}


def print_weak_component_table():
    """Compare rank selection with the true rank, where the last components are below the noise level."""
    print_header("Case", "Ranks found", "Error", "Signal 90%", "Error, told the rank")
    for name, (rank, test_fraction, noise_sd, shape) in WEAK_COMPONENT_CASES.items():
        case = cases.make_low_rank_case(rank, test_fraction, seed=7, noise_sd=noise_sd, shape=shape)
        idata = fit_model(case.data, model=bayestc.Tucker())
        true_rank_mean = fit_posterior_mean(case.data, model=bayestc.Tucker(ranks=rank))
        print_row(
            name,
            idata["factors"]["rank"].values.tolist(),
            f"{case.compute_relative_error(get_posterior_mean(idata)):.3f}",
            f"{100 * compute_signal_coverage(idata, case):.0f}",
            f"{case.compute_relative_error(true_rank_mean):.3f}",
        )


def main():
    parser = build_parser(__doc__, needs_data_directory=False)
    parser.add_argument("--trials", type=int, default=10, help="the number of noise-free recovery trials")
    arguments = parser.parse_args()
    print_accuracy_table(cases.build_low_rank_experiments(), arguments, "Chen and Song", model="tucker")
    print()
    print_weak_component_table()
    print("\nNo noise, rank 18, 92% hidden (past 93.95% there are fewer cells than unknowns):")
    make_case = partial(cases.make_low_rank_case, 18, 0.92, noise_sd=0)
    print_recovery_rate(make_case, arguments.trials, model="tucker", validation=0)


if __name__ == "__main__":
    main()
