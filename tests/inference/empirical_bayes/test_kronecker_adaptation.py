import jax
import numpy as np

from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from bayestc.models.kronecker import Kronecker
from tests.inference.runner import iterate_adaptation, make_training_data, run_warmup
from tests.models.kronecker.dense import make_tiny_tensor


class ScriptedScorer:
    def __init__(self, losses):
        self.remaining_losses = list(losses)

    def compute_loss(self, signal):
        return self.remaining_losses.pop(0)

    def compute_noise_bound(self, signal):
        return None


def test_warmup_stops_after_two_stalled_updates_and_keeps_best_iterate():
    # 22 steps have 8 kernel updates. The loss is lowest at the first full-covariance update, and the last
    # two losses reject the doubled noise ratio.
    scorer = ScriptedScorer([*range(0, -10, -1), 0, 0, 1, 0])
    algorithm = KroneckerEmpiricalBayes(Kronecker())
    states = run_warmup(algorithm, jax.random.key(0), make_training_data(make_tiny_tensor()), 22, scorer)
    assert len(states) == 13
    assert not scorer.remaining_losses
    assert states[-1][0].hyperparameters is states[9][0].hyperparameters


def test_resumed_adaptation_keeps_hyperparameters_and_takes_one_step():
    algorithm = KroneckerEmpiricalBayes(Kronecker())
    key = jax.random.key(0)
    state = run_warmup(algorithm, key, make_training_data(make_tiny_tensor()), max_steps=8)[-1]

    data = make_training_data(make_tiny_tensor(missing_fraction=0))
    (resumed_state,) = iterate_adaptation(algorithm, algorithm.resume_adaptation(key, state, data, 8), data)
    assert resumed_state[0].observations is data.observations
    assert resumed_state[0].hyperparameters.covariances is state[0].hyperparameters.covariances
    assert not np.array_equal(resumed_state[0].signal, state[0].signal)
