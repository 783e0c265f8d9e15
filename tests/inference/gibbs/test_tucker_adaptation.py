import jax
import numpy as np
import pytest

from bayestc.inference.gibbs.tucker import TuckerGibbs
from bayestc.models.tucker import Tucker
from bayestc.models.tucker.rank_budget import RankBudget
from bayestc.runtime.random import make_key
from tests.datasets import make_tucker_tensor
from tests.helpers import complete_quietly, compute_rms
from tests.inference.runner import iterate_adaptation, make_training_data, run_algorithm, run_warmup

ALGORITHM = TuckerGibbs(Tucker())


def select_ranks(values):
    return run_algorithm(ALGORITHM, values, draw_count=1).state.term.get_ranks()


@pytest.fixture
def small_initial_ranks(monkeypatch):
    monkeypatch.setattr(RankBudget, "get_initial_ranks", lambda *_: (2, 2, 2))


@pytest.mark.usefixtures("small_initial_ranks")
def test_ranks_grow_beyond_initial_ranks():
    _, values = make_tucker_tensor(ranks=(9, 6, 4))
    assert select_ranks(values) == (9, 6, 4)


@pytest.mark.usefixtures("small_initial_ranks")
def test_adaptation_can_be_replayed_from_snapshot():
    _, values = make_tucker_tensor(ranks=(9, 6, 4))
    data = make_training_data(values)
    adaptation = ALGORITHM.init_adaptation(make_key(0), data, 500)
    *_, state = iterate_adaptation(ALGORITHM, adaptation, data)
    *_, replayed_state = iterate_adaptation(ALGORITHM, adaptation, data)
    jax.tree.map(np.testing.assert_array_equal, replayed_state, state)


def test_matrix_keeps_components_that_are_detectable_only_at_low_noise():
    rng = np.random.default_rng(0)
    left_vectors, right_vectors = np.linalg.qr(rng.standard_normal((2, 120, 10))).Q
    signal = 80 * left_vectors * 0.7 ** np.arange(10) @ right_vectors.T
    values = np.where(rng.random(signal.shape) < 0.5, np.nan, rng.normal(signal, 0.02))
    assert select_ranks(values) == (10, 10)


@pytest.mark.slow
def test_sparse_matrix_grows_to_exactly_its_rank():
    rng = np.random.default_rng(0)
    left_factor, right_factor = rng.standard_normal((2, 1500, 11))
    signal = left_factor * 0.85 ** np.arange(11) @ right_factor.T / 2
    values = np.where(rng.random(signal.shape) < 0.972, np.nan, rng.normal(signal, 0.2))
    result = complete_quietly(values, "tucker", draws=10)
    assert result.bayestc.settings["listed"]
    assert result["factors"]["rank"].values.tolist() == [11, 11]


@pytest.mark.parametrize("seed", range(3))
def test_constant_in_span_of_factors_adds_no_rank(seed):
    rng = np.random.default_rng(seed)
    signal = np.einsum("ir,jr,kr->ijk", *(rng.random((size, 3)) for size in (20, 15, 10)))
    assert select_ranks(rng.normal(signal / signal.std(), 0.1)) == (3, 3, 3)


def test_resumed_adaptation_fits_newly_observed_slices():
    signal, values = make_tucker_tensor()
    partial_values = values.copy()
    partial_values[:2] = np.nan
    state = run_warmup(ALGORITHM, make_key(0), make_training_data(partial_values), 500)[-1]

    data = make_training_data(values)
    *_, state = iterate_adaptation(
        ALGORITHM, ALGORITHM.resume_adaptation(make_key(1), state, data, 500), data
    )
    assert compute_rms((ALGORITHM.compute_signal(state, data) - signal)[:2]) < 0.06


def test_weights_are_precisions_if_noise_is_not_learned():
    noise_sds = np.random.default_rng(1).choice([0.05, 3.0], (20, 15, 10))
    signal, values = make_tucker_tensor(noise_sd=noise_sds)
    data = make_training_data(values)
    precision = (data.observations.weights / noise_sds**2).astype(np.float32)
    data = data.with_observations(data.observations._replace(weights=precision, learn_noise=np.False_))

    state = run_warmup(ALGORITHM, make_key(0), data, 500)[-1]
    assert state.noise.variance == 1
    assert state.term.get_ranks() == (3, 3, 3)
    assert compute_rms(ALGORITHM.compute_signal(state, data) - signal) < 0.04
