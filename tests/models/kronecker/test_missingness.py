from dataclasses import replace

import numpy as np

from tests.models.kronecker.dense import make_heteroscedastic_case


def count_iterations(state):
    _, solution = state.solve_posterior_mean(tolerance=0.01, max_iterations=400)
    return solution.pcg_result.iteration_count


def test_fibre_preconditioner_reduces_iteration_count():
    _, state = make_heteroscedastic_case(has_empty_fibres=True, noise_variance=1e-4)
    missingness_without_fibres = replace(
        state.hyperparameters.missingness, fibre_mode=None, empty_fibres=np.zeros((1, 1, 1), np.float32)
    )
    baseline_state = state.with_hyperparameters(missingness=missingness_without_fibres)
    assert count_iterations(state) < 0.7 * count_iterations(baseline_state)
