from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest

from bayestc.inference.empirical_bayes.pseudo_bayes import PseudoBayesMAP
from bayestc.models.pseudo_bayes import PseudoBayes
from bayestc.runtime.random import make_key
from tests.datasets import make_tucker_tensor
from tests.helpers import compute_rms
from tests.inference.runner import make_training_data, run_algorithm, run_warmup

ALGORITHM = PseudoBayesMAP(PseudoBayes())


def test_warmup_returns_iteration_with_lowest_validation_loss():
    losses = chain([3.0, 2.0, 1.0], repeat(5.0))
    scorer = SimpleNamespace(compute_loss=lambda signal: next(losses))
    _, values = make_tucker_tensor()
    *_, state = run_warmup(ALGORITHM, make_key(0), make_training_data(values), 1000, scorer)
    assert len(ALGORITHM.get_cost_trace(state)) == 15
    assert state.optimizer.converged


def test_exhausted_iteration_budget_gives_warning():
    _, values = make_tucker_tensor(noise_sd=0)
    run = run_algorithm(ALGORITHM, values, draw_count=1, warmup_count=30)
    posterior = run.build_posterior()
    assert posterior.dataset.attrs["converged"] == 0
    assert posterior.describe_structure().optimizer_converged is False
    assert "Raise `warmup`" in ALGORITHM.get_warnings(run.state, run.data)[0]


@pytest.mark.parametrize("noise_sd", [0.01, 0.7])
def test_noise_is_estimated_with_default_hyperparameters(noise_sd):
    signal, values = make_tucker_tensor(noise_sd=noise_sd)
    run = run_algorithm(ALGORITHM, values)
    assert compute_rms(run.noise_sd) == pytest.approx(noise_sd, rel=0.1)
    assert compute_rms(run.mean - signal) < 0.5 * noise_sd


def test_adapt_step_leaves_its_input_unchanged():
    _, values = make_tucker_tensor()
    data = make_training_data(values)
    adaptation = ALGORITHM.adapt_step(ALGORITHM.init_adaptation(make_key(0), data, 30), data, None)
    first_state = ALGORITHM.adapt_step(adaptation, data, None).state
    second_state = ALGORITHM.adapt_step(adaptation, data, None).state
    assert len(ALGORITHM.get_cost_trace(adaptation.state)) == 1
    np.testing.assert_array_equal(
        ALGORITHM.get_cost_trace(first_state), ALGORITHM.get_cost_trace(second_state)
    )
