"""The batched sampling of a GPU, run on the CPU."""

import jax
import numpy as np
import pytest

import bayestc
from bayestc.inference import batches
from bayestc.inference.checkpoint import Checkpoint
from bayestc.inference.registry import create_algorithm, get_algorithm_class
from bayestc.runtime.devices import BlockSize
from bayestc.runtime.random import make_key
from tests.datasets import make_product_tensor, make_rank_three_tensor
from tests.helpers import FAST_OPTIONS, complete_quietly
from tests.inference.runner import make_training_data, run_warmup


def enable_batching(monkeypatch, term_class):
    """Return a list to which the size of every batch is appended."""
    algorithm_class = get_algorithm_class(term_class)
    sample_batch = algorithm_class.sample_batch
    batch_sizes = []

    def record_batch(self, keys, *args):
        batch_sizes.append(len(keys))
        return sample_batch(self, keys, *args)

    monkeypatch.setattr(algorithm_class, "sample_batch", record_batch)
    monkeypatch.setattr(batches, "MAX_BATCH_BYTES", BlockSize(2**31, 2**31))
    return batch_sizes


def assert_same_draws(actual, expected):
    """Allow for rounding errors, which the tolerance of the solver may amplify."""
    expected_sd = expected["completion"]["sd"]
    assert (abs(actual["completion"]["mean"] - expected["completion"]["mean"]) / expected_sd).max() < 0.05
    np.testing.assert_allclose(actual["completion"]["sd"], expected_sd, rtol=0.05)
    signal = expected["posterior"]["signal"]
    assert (abs(actual["posterior"]["signal"] - signal) / signal.std(("chain", "draw"))).max() < 0.2
    np.testing.assert_allclose(
        actual["working"]["noise_variance"], expected["working"]["noise_variance"], rtol=0.02
    )


@pytest.mark.parametrize(
    "term_class", [bayestc.Kronecker, pytest.param(bayestc.PseudoBayes, marks=pytest.mark.slow)]
)
def test_batched_independent_draws_match_single_draws(monkeypatch, term_class):
    options = {"model": term_class(), "validation": 0, "draws": 17}
    expected = complete_quietly(make_product_tensor(), **options)
    batch_sizes = enable_batching(monkeypatch, term_class)
    assert_same_draws(complete_quietly(make_product_tensor(), **options), expected)
    assert batch_sizes == [16, 16, 2]


@pytest.mark.slow
def test_batched_draws_of_independent_blocks_match_single_draws(monkeypatch):
    data = make_product_tensor() * 100.0 ** np.arange(4)
    options = {"model": bayestc.Kronecker(separate=True), "validation": 0, "scale": 2, "draws": 8}
    expected = complete_quietly(data, **options)
    batch_sizes = enable_batching(monkeypatch, bayestc.Kronecker)
    assert_same_draws(complete_quietly(data, **options), expected)
    assert batch_sizes == [16]


def test_batched_markov_chains_match_single_chains(monkeypatch):
    data = make_rank_three_tensor()[2]
    options = {"model": "tucker", "validation": 0, "warmup": 150, "chains": 3, "draws": 6}
    expected = complete_quietly(data, **options)
    batch_sizes = enable_batching(monkeypatch, bayestc.Tucker)
    assert_same_draws(complete_quietly(data, **options), expected)
    assert batch_sizes == [3] * 6


def test_batched_run_resumes_from_checkpoint_with_identical_draws(monkeypatch, tmp_path):
    batch_sizes = enable_batching(monkeypatch, bayestc.Kronecker)
    expected = complete_quietly(make_product_tensor(), **FAST_OPTIONS)
    options = {"checkpoint": tmp_path / "run.npz", **FAST_OPTIONS}
    save_stage = Checkpoint.save_stage

    def save_and_exit(self, name, result):
        save_stage(self, name, result)
        if name == "sampling":
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", True)
        patch.setattr(Checkpoint, "save_stage", save_and_exit)
        with pytest.raises(SystemExit):
            complete_quietly(make_product_tensor(), **options)
    batch_sizes.clear()
    assert complete_quietly(make_product_tensor(), **options).identical(expected)
    assert batch_sizes == [16] * 3


@pytest.mark.parametrize(
    "term", [bayestc.Tucker(), bayestc.Kronecker(), bayestc.IBPTucker(mode=0)], ids=lambda term: term.name
)
def test_sample_step_does_not_synchronize_with_host(term):
    """A traced array has no value, so fetching one would raise."""
    algorithm = create_algorithm(term)
    data = make_training_data(make_rank_three_tensor()[2])
    state = run_warmup(algorithm, make_key(0), data, 4)[-1]
    with jax.enable_x64(term.name == "ibp"):
        draw = jax.eval_shape(lambda key: algorithm.sample_step(key, state, data)[1], make_key(1))
    assert draw.signal.shape == data.shape
