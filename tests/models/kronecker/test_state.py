import numpy as np
import pytest

from tests.helpers import compute_rms
from tests.models.kronecker.dense import (
    compute_dense_posterior,
    compute_kernel_product,
    make_heteroscedastic_case,
)


@pytest.mark.parametrize(
    ("has_empty_fibres", "noise_variance"), [(False, 0.05), (False, 1e-3), (True, 0.05), (True, 1e-4)]
)
def test_posterior_mean_matches_dense_solution(has_empty_fibres, noise_variance):
    data, state = make_heteroscedastic_case(has_empty_fibres, noise_variance)
    if has_empty_fibres:
        assert state.hyperparameters.missingness.fibre_mode == 2
    expected_mean, covariance = compute_dense_posterior(
        compute_kernel_product(state), data.observations, state.hyperparameters.noise
    )
    solved_state = state.solve_to_final_tolerance()
    assert solved_state.converged
    assert compute_rms((np.ravel(solved_state.signal) - expected_mean) / np.sqrt(np.diag(covariance))) < 0.03


def test_linear_system_is_rebuilt_only_when_hyperparameters_change():
    _, state = make_heteroscedastic_case(has_empty_fibres=False)
    system = state.hyperparameters.system
    assert state.solve_to_final_tolerance().hyperparameters.system is system

    scaled_state = state.with_hyperparameters(interaction=state.hyperparameters.interaction + 2)
    prior_sds = scaled_state.hyperparameters.system.operator.prior_sds
    np.testing.assert_allclose(prior_sds, np.e * system.operator.prior_sds, rtol=1e-5)
