from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from bayestc.inference.gibbs.tucker import TuckerGibbs
from bayestc.models.tucker import Tucker
from bayestc.models.tucker.state import EXACT_SWEEP
from bayestc.runtime.random import make_key
from bayestc.runtime.serialization import deserialize_state, serialize_state
from tests.datasets import make_product_tensor, make_tucker_tensor
from tests.helpers import compute_rms
from tests.inference.runner import make_training_data, run_algorithm, run_warmup


@pytest.mark.parametrize(
    ("max_rank", "expected_rank", "expects_warning"), [(2, 2, True), (6, 3, False), (12, 3, False)]
)
def test_max_rank_has_effect_only_when_reached(max_rank, expected_rank, expects_warning):
    _, values = make_tucker_tensor()
    run = run_algorithm(TuckerGibbs(Tucker(max_rank=max_rank)), values, draw_count=1)
    assert run.state.term.get_ranks() == (expected_rank,) * 3
    messages = run.algorithm.get_warnings(run.state, run.data)
    assert any("max_rank=4" in message for message in messages) == expects_warning


def test_align_chains_takes_largest_ranks_and_preserves_signals():
    _, values = make_tucker_tensor()
    chain_ranks = [(4, 3, 3), (3, 3, 5)]
    runs = [run_algorithm(TuckerGibbs(Tucker(ranks)), values, draw_count=1) for ranks in chain_ranks]
    states = [run.state for run in runs]
    assert [state.term.get_ranks() for state in states] == chain_ranks

    algorithm = TuckerGibbs(Tucker())
    data = runs[0].data
    for state, aligned_state in zip(states, algorithm.align_chains(states, data, None), strict=True):
        assert aligned_state.term.get_ranks() == (4, 3, 5)
        difference = algorithm.compute_signal(aligned_state, data) - algorithm.compute_signal(state, data)
        assert compute_rms(difference) < 0.03


def test_align_chains_restarts_chain_with_high_validation_loss():
    signal, values = make_tucker_tensor()
    data = make_training_data(values)
    poor_state = run_warmup(TuckerGibbs(Tucker(ranks=1)), make_key(0), data, 50)[-1]
    best_state = run_warmup(TuckerGibbs(Tucker(ranks=3)), make_key(0), data, 50)[-1]
    scorer = SimpleNamespace(compute_loss=lambda estimate: np.log(compute_rms(estimate - signal)))
    aligned_states = TuckerGibbs(Tucker()).align_chains([poor_state, best_state], data, scorer)
    assert all(state is best_state for state in aligned_states)


@pytest.mark.parametrize("max_steps", [0, 1, 30])
def test_draws_use_exact_sweep_after_any_warmup(max_steps):
    algorithm = TuckerGibbs(Tucker())
    data = make_training_data(make_product_tensor() / 30)
    initial_state = algorithm.init_adaptation(make_key(0), data, max_steps).state
    *_, state = initial_state, *run_warmup(algorithm, make_key(0), data, max_steps)
    # A sweep returns the configuration that it used.
    single_state, _ = algorithm.sample_step(make_key(1), state, data)
    assert single_state.term.sweep_config == pytest.approx(EXACT_SWEEP)
    batch_states, _ = algorithm.sample_batch([make_key(1)], [state], data)
    assert batch_states[0].term.sweep_config == pytest.approx(EXACT_SWEEP)


def test_sweep_is_traced_once_for_warmup_and_sampling():
    traced_shapes = []

    @dataclass(frozen=True)
    class TraceCountingTucker(Tucker):
        def sample_conditional(self, key, state, *args):
            traced_shapes.append(state.core.shape)
            return super().sample_conditional(key, state, *args)

    # With 120 cells, a draw takes several sweeps, so each receives the output of the previous one.
    data = make_training_data(make_product_tensor() / 30)
    for term in (TraceCountingTucker(), TraceCountingTucker(ranks=2)):
        algorithm = TuckerGibbs(term)
        state = run_warmup(algorithm, make_key(0), data, 60)[-1]
        state, _ = algorithm.sample_step(make_key(1), state, data)
        algorithm.sample_step(make_key(2), deserialize_state(serialize_state(state)), data)
    assert traced_shapes == [(6, 5, 4)]
