"""Score the likelihoods for outliers, counts and binary values, on simulated and on real data."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder

from benchmarks import cases
from benchmarks.arguments import build_parser, filter_by_name
from benchmarks.fitting import fit_model, get_posterior_mean, time_fit
from benchmarks.reporting import print_header, print_row
from benchmarks.scoring import QUINTILE_COUNT, compute_cell_coverage, compute_signal_coverage

TEST_FRACTION = 0.3
NOISE_SCALE = 0.2  # of the Gaussian and the Student t simulation
NEGATIVE_BINOMIAL_CONCENTRATION = 5
OUTLIER_FRACTION = 0.05
OUTLIER_MULTIPLIER = 10
MIN_DETECTABLE_DEVIATION = 0.5  # from the signal: 5 standard deviations of the noise


def simulate_case(likelihood, seed, shape=(40, 30, 20)):
    """Sample from `likelihood` with a linear predictor of rank 3. The signal of the case is the mean."""
    rng = np.random.default_rng([seed, 2])
    linear_predictor = cases.make_low_rank_case(rank=3, test_fraction=0, seed=seed, shape=shape).signal
    match likelihood:
        case "count":
            signal = np.exp(1.5 + 0.6 * linear_predictor)
            concentration = NEGATIVE_BINOMIAL_CONCENTRATION
            values = rng.negative_binomial(concentration, concentration / (concentration + signal))
        case "binary":
            signal = expit(1.5 * linear_predictor)
            values = rng.random(shape) < signal
        case "student_t":
            signal = linear_predictor
            values = signal + NOISE_SCALE * rng.standard_t(df=4, size=shape)
        case "gaussian":
            signal = linear_predictor
            values = signal + NOISE_SCALE * rng.normal(size=shape)
    return cases.split_at_random(values.astype(float), TEST_FRACTION, seed, signal)


def score_simulation(model, likelihood, seed):
    """Return the signal and predictive coverage in percent, and the time relative to a Gaussian fit."""
    case = simulate_case(likelihood, seed)
    idata = fit_model(case.data, model=model, likelihood=likelihood)
    seconds = time_fit(case.data, model=model, likelihood=likelihood).seconds
    gaussian_seconds = time_fit(case.data, model=model, likelihood="gaussian").seconds
    return (
        100 * compute_signal_coverage(idata, case),
        100 * compute_cell_coverage(idata, case, 0.9).mean(),
        seconds / gaussian_seconds,
    )


def benchmark_simulations(arguments):
    print_header("Likelihood", "Model", "Signal 90%", "Predictive 90%", "Warm time / Gaussian's")
    for model in ("tucker", "kronecker"):
        for likelihood in ("gaussian", "student_t", "count", "binary"):
            scores = [score_simulation(model, likelihood, seed) for seed in range(arguments.masks)]
            print_row(likelihood, model, *(f"{score:.1f}" for score in np.median(scores, axis=0)))


def benchmark_outliers(arguments):
    print_header(
        "Error, clean", "Error, 5% times ten", "Found, of those 5 sd off", "False alarms", "Likelihood"
    )
    for seed in range(arguments.masks):
        case = cases.make_low_rank_case(rank=10, test_fraction=0.7, seed=seed)
        rng = np.random.default_rng([seed, 3])
        outlier_mask = case.train_mask & (rng.random(case.train_mask.shape) < OUTLIER_FRACTION)
        corrupted_case = replace(case, values=case.values * np.where(outlier_mask, OUTLIER_MULTIPLIER, 1))
        clean_idata = fit_model(case.data)
        corrupted_idata = fit_model(corrupted_case.data)

        detected_indices = corrupted_idata.bayestc.outliers().iloc[:, : case.values.ndim].to_numpy()
        detected_mask = np.zeros_like(outlier_mask)
        detected_mask[*detected_indices.T] = True
        deviations = np.abs(corrupted_case.values.values - case.signal)
        detectable_mask = outlier_mask & (deviations > MIN_DETECTABLE_DEVIATION)
        recall = detected_mask[detectable_mask].mean()
        false_discovery_rate = 1 - outlier_mask[detected_mask].mean()
        print_row(
            f"{case.compute_relative_error(get_posterior_mean(clean_idata)):.4f}",
            f"{case.compute_relative_error(get_posterior_mean(corrupted_idata)):.4f}",
            f"{recall:.1%}",
            f"{false_discovery_rate:.1%}",
            corrupted_idata.bayestc.settings["likelihood"],
        )


def compute_ensemble_crps(draws, values):
    """Return the unbiased estimate of E|X - y| - E|X - X'| / 2, averaged over cells.

    `draws` has the shape (draw, cell). The second term is a weighted sum of their order statistics.
    """
    draw_count = len(draws)
    sorted_draws = np.sort(draws, axis=0)
    order_weights = 2 * np.arange(draw_count) - draw_count + 1
    half_mean_differences = order_weights @ sorted_draws / (draw_count * (draw_count - 1))
    return np.abs(sorted_draws - values).mean() - half_mean_differences.mean()


def score_count_fit(case, likelihood, imputation_count=32):
    """Return the CRPS, the 90% coverage, the percentage of imputations that are counts, and the seconds."""
    idata, seconds = time_fit(case.data, likelihood=likelihood)
    draws = idata.bayestc.imputations(imputation_count).values[:, case.test_mask]
    lower, upper = (bound.values[case.test_mask] for bound in idata.bayestc.interval(0.9).values())
    covered_mask = (lower <= case.test_values) & (case.test_values <= upper)
    is_count = draws == np.abs(draws.round())
    crps = compute_ensemble_crps(draws, case.test_values)
    return crps, 100 * covered_mask.mean(), 100 * is_count.mean(), seconds


def print_count_table(data_directory, name, mask_count):
    print_header("Data", "Likelihood", "CRPS", "90%", "Imputations that are counts, %", "Seconds")
    for likelihood in ("gaussian", "count"):
        scores = [
            score_count_fit(cases.load_array_case(data_directory, name, TEST_FRACTION, seed), likelihood)
            for seed in range(mask_count)
        ]
        print_row(name, likelihood, *(f"{score:.4g}" for score in np.mean(scores, axis=0)))


def benchmark_disease_counts(arguments):
    print_count_table(arguments.data_directory, "us_diseases_counts", arguments.masks)


def benchmark_taxi_counts(arguments):
    print_count_table(arguments.data_directory, "nyc_taxi", mask_count=1)


def predict_by_logistic_regression(case):
    """Return the probabilities of the test cells from person and item effects. The penalty is tuned by CV."""
    person_count = len(case.train_mask)
    item_count = case.train_mask[0].size
    person_item_pairs = np.indices((person_count, item_count)).reshape(2, -1).T
    design_matrix = OneHotEncoder().fit_transform(person_item_pairs)
    splitter = StratifiedKFold(5, shuffle=True, random_state=0)
    classifier = LogisticRegressionCV(scoring="neg_log_loss", cv=splitter)
    classifier.fit(design_matrix[case.train_mask.ravel()], case.values.values[case.train_mask])
    return classifier.predict_proba(design_matrix[case.test_mask.ravel()])[:, 1]


def compute_log_loss(probabilities, labels):
    return -np.log(np.where(labels == 1, probabilities, 1 - probabilities)).mean()


def benchmark_binary_responses(arguments):
    print_header("Log loss", "Logistic regression", "Largest calibration gap among fifths", "Likelihood")
    losses = []
    baseline_losses = []
    calibration_errors = []
    for seed in range(arguments.masks):
        case = cases.load_array_case(arguments.data_directory, "verbagg_binary", TEST_FRACTION, seed)
        idata = fit_model(case.data)
        probabilities = get_posterior_mean(idata)[case.test_mask]
        losses.append(compute_log_loss(probabilities, case.test_values))
        baseline_losses.append(compute_log_loss(predict_by_logistic_regression(case), case.test_values))
        quintiles = pd.qcut(probabilities, QUINTILE_COUNT)
        calibration_errors.append(pd.Series(probabilities - case.test_values).groupby(quintiles).mean())
    print_row(
        f"{np.mean(losses):.4f}",
        f"{np.mean(baseline_losses):.4f}",
        f"{np.abs(np.mean(calibration_errors, axis=0)).max():.3f}",
        idata.bayestc.settings["likelihood"],
    )


BENCHMARKS = {
    "simulations": benchmark_simulations,
    "outliers": benchmark_outliers,
    "answers": benchmark_binary_responses,
    "diseases": benchmark_disease_counts,
    "taxis": benchmark_taxi_counts,
}


def main():
    arguments = build_parser(__doc__).parse_args()
    for run_benchmark in filter_by_name(BENCHMARKS, arguments.only).values():
        run_benchmark(arguments)
        print()


if __name__ == "__main__":
    main()
