"""A small Tucker model, with a prior sampler that is independent of the NumPyro model."""

import numpy as np

from bayestc.data.training import WeightedObservations
from bayestc.models.gibbs import GibbsState
from bayestc.models.noise import Noise
from bayestc.models.tucker import Tucker
from bayestc.models.tucker.state import EXACT_SWEEP, SweepConfig, TuckerState

SHAPE = (4, 3, 2)
RANKS = (2, 2, 1)
NOISE_MODES = (1,)
TERM = Tucker(RANKS, leading_prior=(6, 5), column_prior=(5, 2), noise_prior=(5, 2), level_sd=1.5)
OBSERVED_MASK = np.random.default_rng(0).random(SHAPE) < 0.7
OBSERVED_MASK[3] = False


def sample_prior_states(rng, count):
    """Return `count` draws from the prior of `TERM`, stacked along the first axis of every array."""

    def sample_inverse_gamma(concentration, rate, *shape):
        return rate / rng.gamma(concentration, size=(count, *shape))

    column_variances = tuple(
        sample_inverse_gamma(np.array([6, 5][:rank]), np.array([5, 2][:rank]), rank) for rank in RANKS
    )
    column_means = tuple(rng.normal(0, np.sqrt(variances)) for variances in column_variances)
    factors = tuple(
        rng.normal(means[:, None], np.sqrt(variances[:, None]), (count, size, rank))
        for means, variances, size, rank in zip(column_means, column_variances, SHAPE, RANKS, strict=True)
    )
    noise = Noise(
        variance=sample_inverse_gamma(5, 2),
        multipliers=(np.ones((count, 4)), sample_inverse_gamma(2, 2, 3), np.ones((count, 2))),
    )
    term_state = TuckerState(
        core=rng.standard_normal((count, *RANKS)),
        intercept=rng.normal(0, 1.5, count),
        factors=factors,
        column_means=column_means,
        column_variances=column_variances,
        ranks=np.tile(RANKS, (count, 1)),
        sweep_config=SweepConfig._make(np.full(count, value) for value in EXACT_SWEEP),
    )
    return GibbsState(term_state, noise)


def compute_signals(states):
    term = states.term
    products = np.einsum("nabc,nia,njb,nkc->nijk", term.core, *term.factors, optimize=True)
    return products + term.intercept[:, None, None, None]


def compute_noise_variances(states):
    return np.einsum("n,ni,nj,nk->nijk", states.noise.variance, *states.noise.multipliers)


def make_observations(values, weights=1.0 * OBSERVED_MASK):
    return WeightedObservations(values * OBSERVED_MASK, weights, np.isin(range(3), NOISE_MODES), np.True_)
