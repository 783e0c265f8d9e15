"""Run the Kronecker process on the IBP paper's data, and compare with the lowest errors in its Table 1."""

from benchmarks import cases
from benchmarks.accuracy import IBP_PAPER_BEST_ERRORS
from benchmarks.arguments import build_parser
from benchmarks.reporting import print_accuracy_table


def main():
    arguments = build_parser(__doc__).parse_args()
    experiments = cases.build_array_experiments(arguments.data_directory, IBP_PAPER_BEST_ERRORS)
    print_accuracy_table(experiments, arguments, "Published", model="kronecker")


if __name__ == "__main__":
    main()
