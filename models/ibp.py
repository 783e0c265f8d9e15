"""Compare the IBP Tucker-1 model with its paper's Table 1, and recover the feature count of prior draws."""

import numpy as np
from arviz_stats.base import array_stats

import bayestc
from benchmarks import cases
from benchmarks.arguments import build_parser
from benchmarks.fitting import fit_model
from benchmarks.reporting import print_accuracy_table, print_header, print_row

PUBLISHED_ERRORS = {
    ("amino", 0.5): "0.0495",
    ("amino", 0.9): "0.1208",
    ("kojima_girls", 0.5): "0.2208",
    ("kojima_girls", 0.9): "0.3717",
    ("mri", 0.5): "0.2560",
    ("mri", 0.9): "0.4600",
}
RECOVERY_SHAPES = [(20, 6, 5), (50, 6, 5), (100, 6, 5)]
FEATURE_COUNT_RANGE = range(2, 9)
MISSING_FRACTION = 0.3
MAX_R_HAT = 1.1


def sample_prior_tensor(rng, shape, feature_count):
    """Return features and values from the default prior, conditioned on `feature_count` by rejection."""
    model = bayestc.IBPTucker()
    row_count, height, width = shape

    def sample_sd(prior):
        concentration, rate = prior
        return np.sqrt(rate / rng.gamma(concentration))

    features = np.zeros((row_count, 0))
    while features.shape[1] != feature_count:
        concentration, rate = model.alpha_prior
        sticks = np.cumprod(rng.beta(rng.gamma(concentration) / rate, 1, 48))
        features = rng.random((row_count, len(sticks))) < sticks
        features = features[:, features.any(0)]
    effect_shapes = [(1, 1), (height, 1), (1, width), (height, width)]
    core = sum(rng.normal(0, sample_sd(model.core_prior), (feature_count, *size)) for size in effect_shapes)
    return features, np.tensordot(features, core, 1) + rng.normal(0, sample_sd(model.noise_prior), shape)


def make_recovery_case(trial):
    rng = np.random.default_rng(trial)
    shape = RECOVERY_SHAPES[trial % len(RECOVERY_SHAPES)]
    features, values = sample_prior_tensor(rng, shape, FEATURE_COUNT_RANGE[trial % len(FEATURE_COUNT_RANGE)])
    return features, np.where(rng.random(shape) < MISSING_FRACTION, np.nan, values)


def print_count_recovery(trials, **settings):
    """Print the posterior mode and the R-hat of `n_features` in each trial."""
    print_header("Trial", "Rows", "Features", "Posterior mode", "R-hat")
    success_count = 0
    for trial in trials:
        features, values = make_recovery_case(trial)
        idata = fit_model(values, model=bayestc.IBPTucker(mode=0), **settings)
        counts = idata["posterior"]["n_features"].values
        modal_count = np.bincount(counts.astype(int).ravel()).argmax()
        # R-hat is undefined if all draws are equal.
        r_hat = array_stats.rhat(counts, method="split", chain_axis=0, draw_axis=1) if np.ptp(counts) else 1
        success_count += modal_count == features.shape[1] and r_hat < MAX_R_HAT
        print_row(trial, *features.shape, modal_count, f"{r_hat:.2f}")
    print(f"{success_count} of {len(trials)} have the right mode and an R-hat under {MAX_R_HAT}")


def main():
    parser = build_parser(__doc__)
    parser.add_argument(
        "--trials", type=int, default=20, help="the number of prior draws; --only prior selects them"
    )
    parser.add_argument("--scale", default="auto", help="the `scale` of the fits to prior draws")
    arguments = parser.parse_args()
    experiments = cases.build_array_experiments(arguments.data_directory, PUBLISHED_ERRORS)
    print_accuracy_table(experiments, arguments, "The paper", model="ibp")
    if any(substring in "prior" for substring in arguments.only):
        print_count_recovery(range(arguments.trials), scale=arguments.scale)


if __name__ == "__main__":
    main()
