"""Compare the error on test cells with the lowest known published error, and report the coverage."""

from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.reporting import print_accuracy_table

# The lowest error of any method in the IBP paper's Table 1.
IBP_PAPER_BEST_ERRORS = {
    ("amino", 0.5): "0.0214",
    ("amino", 0.9): "0.1208",
    ("kojima_girls", 0.5): "0.1300",
    ("kojima_girls", 0.9): "0.3717",
    ("mri", 0.5): "0.1870",
    ("mri", 0.9): "0.3300",
}
# These have no published error.
IMAGE_ERRORS = {("indian_pines", 0.8): "", ("cave_balloons", 0.8): "", ("pie", 0.8): ""}
# MAPE % / RMSE, each the lowest among the notebooks of xinychen/transdim.
TRAFFIC_ERRORS = {
    ("hangzhou", "file_random40"): "18.80 / 25.90",
    ("hangzhou", "file_random60"): "20.09 / 34.89",
    ("hangzhou", "file_fibre40"): "20.43 / 29.03",
    ("hangzhou", "tnn_random30"): "18.63 / 24.95",
    ("hangzhou", "tnn_random70"): "20.16 / 28.25",
    ("hangzhou", "tnn_random90"): "22.95 / 34.44",
    ("hangzhou", "tnn_fibre30"): "19.39 / 47.38",
    ("hangzhou", "tnn_fibre70"): "22.64 / 41.83",
    ("hangzhou", "tnn_block30"): "21.37 / 28.64",
    ("birmingham", "file_random40"): "3.44 / 18.19",
    ("birmingham", "file_random60"): "6.16 / 25.90",
    ("birmingham", "file_fibre40"): "13.38 / 69.53",
}


def build_experiments(data_directory):
    return (
        cases.build_low_rank_experiments()
        | cases.build_traffic_experiments(data_directory, TRAFFIC_ERRORS)
        | cases.build_array_experiments(data_directory, IBP_PAPER_BEST_ERRORS | IMAGE_ERRORS)
    )


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--model", default="auto")
    arguments = parser.parse_args()
    experiments = build_experiments(arguments.data_directory)
    print_accuracy_table(experiments, arguments, "Published", model=arguments.model)


if __name__ == "__main__":
    main()
