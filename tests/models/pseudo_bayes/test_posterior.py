import numpy as np
import pytest
from scipy import stats

from bayestc.inference.empirical_bayes.pseudo_bayes import PseudoBayesMAP
from bayestc.linalg.tensor import unfold_on_host
from bayestc.models.pseudo_bayes import PseudoBayes
from bayestc.models.pseudo_bayes.descent import reconstruct_signal
from bayestc.runtime.random import make_key
from tests.datasets import make_tucker_tensor
from tests.inference.runner import run_algorithm

_, VALUES = make_tucker_tensor()


@pytest.fixture(scope="module")
def run():
    return run_algorithm(PseudoBayesMAP(PseudoBayes()), VALUES, draw_count=3)


def test_describe_structure_reports_ranks_and_convergence(run):
    structure = run.build_posterior().describe_structure()
    assert structure.ranks == (3, 3, 3)
    assert structure.optimizer_converged is True


def test_covariances_are_those_between_the_slices_of_the_estimate(run):
    (covariances,) = run.build_posterior().describe_structure().covariances
    assert len(covariances) == VALUES.ndim
    estimate = run.algorithm.compute_signal(run.state, run.data)
    for mode, covariance in enumerate(covariances):
        assert not covariance.is_stationary
        expected = np.cov(unfold_on_host(estimate, mode)[::2], bias=True)
        np.testing.assert_allclose(covariance.compute_matrix(slice(None, None, 2)), expected, atol=1e-4)


def test_stored_draws_are_reconstructed(run):
    sample_signal = run.build_posterior().build_signal_sampler(run.data, run.data.index)
    for draw_index, draw in enumerate(run.draws):
        np.testing.assert_allclose(sample_signal(0, draw_index), draw.signal, atol=1e-3)


def test_draws_are_gaussian_where_the_offset_dominates(run):
    # A shifted intercept moves the estimate far from the mean of the linearized model, in every cell.
    estimate = run.state.estimate
    parameters = estimate.jacobian.parameters
    offset = 0.5
    shifted = parameters._replace(intercept=parameters.intercept + offset)
    state = run.state._replace(
        estimate=estimate._replace(jacobian=estimate.jacobian._replace(parameters=shifted))
    )
    draws = [run.algorithm.sample_step(make_key(seed), state, run.data)[1].signal for seed in range(200)]
    deviations = np.array(draws)[:, 0, 0, 0] - reconstruct_signal(shifted)[0, 0, 0].item()
    assert stats.kstest(deviations / offset, "norm").pvalue > 0.01
