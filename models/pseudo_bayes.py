"""Run the pseudo-Bayesian model on its paper's simulations, and compare with Table 1 and Figure 1."""

from functools import partial

from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.reporting import print_accuracy_table, print_recovery_rate


def main():
    parser = build_parser(__doc__, needs_data_directory=False)
    parser.add_argument("--trials", type=int, default=10, help="the number of noise-free recovery trials")
    arguments = parser.parse_args()
    print_accuracy_table(cases.build_low_rank_experiments(), arguments, "The paper", model="pseudo_bayes")
    print("\nNo noise, rank 18, 85% hidden, the most at which the paper succeeds:")
    make_case = partial(cases.make_low_rank_case, 18, 0.85, noise_sd=0)
    print_recovery_rate(make_case, arguments.trials, model="pseudo_bayes")


if __name__ == "__main__":
    main()
