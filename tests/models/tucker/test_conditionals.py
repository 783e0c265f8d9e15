"""Evidence that the Gibbs sweep samples the posterior of the NumPyro model."""

from functools import reduce
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats

from bayestc.linalg.dense_ops import DENSE_OPS
from bayestc.models.gibbs import run_sweep
from bayestc.models.tucker.conditionals import (
    compute_column_conditional,
    compute_mode_conditional,
    update_core,
)
from bayestc.models.tucker.generative import get_latent_sites
from bayestc.models.tucker.state import SweepConfig
from tests.models.tucker.prior import (
    NOISE_MODES,
    OBSERVED_MASK,
    SHAPE,
    TERM,
    compute_noise_variances,
    compute_signals,
    make_observations,
    sample_prior_states,
)

CHAIN_COUNT = 1500
WEIGHTS = OBSERVED_MASK * np.random.default_rng(2).choice([0.5, 1.0, 3.0], SHAPE)


@jax.jit
def compute_numpyro_log_joint(state, data):
    sites = get_latent_sites(state, NOISE_MODES)
    log_joint, _ = log_density(TERM.numpyro_model, (data,), {"noise_modes": NOISE_MODES}, sites)
    return log_joint


class TestConditionalsAgainstJoint:
    """Changing one block changes its conditional log density and the log joint by the same amount."""

    @pytest.fixture(autouse=True)
    def _two_states(self, x64):
        rng = np.random.default_rng(1)
        states = sample_prior_states(rng, 2)
        self.gibbs_state = jax.tree.map(itemgetter(0), states)
        self.state = self.gibbs_state.term
        self.other_state = jax.tree.map(itemgetter(1), states.term)
        self.observations = make_observations(rng.standard_normal(SHAPE))
        self.precision = OBSERVED_MASK / compute_noise_variances(states)[0]

    def compute_joint_difference(self, **changes):
        data = np.where(OBSERVED_MASK, self.observations.values, np.nan)
        changed_state = self.gibbs_state._replace(term=self.state._replace(**changes))
        log_joint = compute_numpyro_log_joint(self.gibbs_state, data)
        return float(compute_numpyro_log_joint(changed_state, data) - log_joint)

    def swap_mode(self, field_name, mode):
        """Return a field of `state` in which the array of `mode` is that of `other_state`."""
        arrays = list(getattr(self.state, field_name))
        arrays[mode] = getattr(self.other_state, field_name)[mode]
        return tuple(arrays)

    @pytest.mark.parametrize("mode", range(3))
    def test_factor_conditional_matches_joint(self, mode):
        conditional = jax.jit(compute_mode_conditional, static_argnames="mode")(
            self.state, mode, self.observations.values, self.precision, DENSE_OPS
        )
        mean = np.asarray(conditional.transform_normals(0 * conditional.current_factor))
        lower_cholesky = np.asarray(conditional.upper_cholesky).T

        def compute_log_density(state):
            return -np.sum(np.einsum("iab,ia->ib", lower_cholesky, state.factors[mode] - mean) ** 2) / 2

        expected = self.compute_joint_difference(factors=self.swap_mode("factors", mode))
        difference = compute_log_density(self.other_state) - compute_log_density(self.state)
        assert difference == pytest.approx(expected)

    @pytest.mark.parametrize("mode", range(3))
    def test_column_conditional_matches_joint(self, mode):
        marginal, center, pseudo_count = compute_column_conditional(self.state.factors[mode], TERM.priors)

        def compute_log_density(state):
            variances = state.column_variances[mode]
            variance_term = stats.invgamma(marginal.concentration, scale=marginal.rate).logpdf(variances)
            mean_term = stats.norm(center, np.sqrt(variances / pseudo_count)).logpdf(state.column_means[mode])
            return variance_term.sum() + mean_term.sum()

        expected = self.compute_joint_difference(
            column_means=self.swap_mode("column_means", mode),
            column_variances=self.swap_mode("column_variances", mode),
        )
        difference = compute_log_density(self.other_state) - compute_log_density(self.state)
        assert difference == pytest.approx(expected)

    def test_core_update_matches_dense_posterior(self):
        design = np.c_[reduce(np.kron, self.state.factors), np.ones(OBSERVED_MASK.size)]
        weighted_design = design.T * self.precision.ravel()
        posterior_precision = np.diag([1, 1, 1, 1, 1 / 1.5**2]) + weighted_design @ design
        mean = np.linalg.solve(posterior_precision, weighted_design @ self.observations.values.ravel())
        deviation = np.append(self.state.core, self.state.intercept) - mean
        other_deviation = np.append(self.other_state.core, self.other_state.intercept) - mean
        difference = (
            deviation @ posterior_precision @ deviation
            - other_deviation @ posterior_precision @ other_deviation
        ) / 2
        expected = self.compute_joint_difference(
            core=self.other_state.core, intercept=self.other_state.intercept
        )
        assert difference == pytest.approx(expected)

        coefficient_count = len(mean)
        correlation = -0.6

        @jax.jit
        def transform_normals(normals):
            state, _ = update_core(
                self.state._replace(sweep_config=SweepConfig(1e-10, 100, correlation)),
                normals[:coefficient_count],
                normals[coefficient_count:].reshape(SHAPE),
                self.observations.values,
                self.precision,
                DENSE_OPS,
                TERM.priors,
            )
            return jnp.append(state.core, state.intercept)

        # The draw is affine in its normal variates, so its mean and covariance require no sampling.
        normal_count = coefficient_count + OBSERVED_MASK.size
        draw_mean = np.asarray(transform_normals(np.zeros(normal_count)))
        root = np.array([transform_normals(unit_vector) for unit_vector in np.eye(normal_count)]) - draw_mean
        expected_covariance = (1 - correlation**2) * np.linalg.inv(posterior_precision)
        np.testing.assert_allclose(draw_mean, mean + correlation * deviation, atol=1e-8)
        np.testing.assert_allclose(root.T @ root, expected_covariance, atol=1e-8)

    def test_log_prior_matches_joint_without_observations(self):
        noise_log_prior = self.gibbs_state.noise.compute_log_prior(self.observations, TERM.get_noise_prior())
        log_prior = noise_log_prior + sum(jax.jit(TERM.compute_log_prior)(self.state))
        expected = compute_numpyro_log_joint(self.gibbs_state, np.full(SHAPE, np.nan))
        assert float(log_prior) == pytest.approx(float(expected))


@jax.jit
def sweep_chains(seed, states, values):
    """Run one sweep of every chain, with the last mode padded by one column as rank adaptation leaves it."""

    def sweep_chain(key, state, chain_values):
        term = state.term
        padded_term = term._replace(
            core=jnp.pad(term.core, ((0, 0), (0, 0), (0, 1))),
            factors=(*term.factors[:2], jnp.pad(term.factors[2], ((0, 0), (0, 1)))),
            column_means=(*term.column_means[:2], jnp.append(term.column_means[2], 0)),
            column_variances=(*term.column_variances[:2], jnp.append(term.column_variances[2], 1)),
        )
        observations = make_observations(chain_values, WEIGHTS)
        padded_state, _ = run_sweep(TERM, key, state._replace(term=padded_term), observations)
        return jax.tree.map(lambda padded, array: padded[tuple(map(slice, array.shape))], padded_state, state)

    return jax.vmap(sweep_chain)(jax.random.split(jax.random.key(seed), CHAIN_COUNT), states, values)


def simulate_values(rng, states):
    variances = compute_noise_variances(states) / np.where(OBSERVED_MASK, WEIGHTS, 1)
    return rng.normal(compute_signals(states), np.sqrt(variances))


def compute_identified_statistics(states, values):
    """Return statistics that do not depend on the basis of the factors, with a column for each chain."""
    signals = compute_signals(states)
    weighted_rss = np.sum(WEIGHTS * (values - signals) ** 2 / compute_noise_variances(states), axis=(1, 2, 3))
    cell_signals = signals[:, [0, 3], 0, 0].T
    variance, multipliers = states.noise
    return np.array([weighted_rss, *cell_signals, states.term.intercept, variance, multipliers[1][:, 0]])


def compute_geweke_statistics(states, values):
    term = states.term
    blocks = [term.core, *term.factors, *term.column_means, *term.column_variances]
    squared_norms = [np.square(block).reshape(len(block), -1).sum(1) for block in blocks]
    return [*compute_identified_statistics(states, values), *squared_norms]


@pytest.mark.parametrize(("noise_scale", "expected_to_pass"), [(1.0, True), (1.1, False)])
def test_geweke_test_passes_only_at_correct_noise_scale(noise_scale, expected_to_pass):
    """Sweeps that alternate with simulated data preserve the prior, unless its noise is 10% too large."""
    rng = np.random.default_rng(3)
    states = sample_prior_states(rng, CHAIN_COUNT)
    for seed in range(15):
        signals = compute_signals(states)
        values = signals + noise_scale * (simulate_values(rng, states) - signals)
        states = jax.tree.map(np.asarray, sweep_chains(seed, states, values))
    prior_states = sample_prior_states(rng, 10 * CHAIN_COUNT)

    chain_statistics = compute_geweke_statistics(states, values)
    prior_statistics = compute_geweke_statistics(prior_states, simulate_values(rng, prior_states))
    p_values = [
        stats.ks_2samp(chain_sample, prior_sample).pvalue
        for chain_sample, prior_sample in zip(chain_statistics, prior_statistics, strict=True)
    ]
    assert (min(p_values) > 5e-4) == expected_to_pass


def test_simulation_based_calibration_gives_uniform_ranks():
    """The chains start independently of the true states, which must rank uniformly among thinned draws."""
    rng = np.random.default_rng(4)
    true_states = sample_prior_states(rng, CHAIN_COUNT)
    states = sample_prior_states(rng, CHAIN_COUNT)
    values = simulate_values(rng, true_states)
    true_statistics = compute_identified_statistics(true_states, values)
    rank_statistics = np.zeros(true_statistics.shape, int)
    for sweep_index in range(170):
        states = sweep_chains(100 + sweep_index, states, values)
        if sweep_index in (94, 119, 144, 169):
            statistics = compute_identified_statistics(jax.tree.map(np.asarray, states), values)
            rank_statistics += statistics < true_statistics
    for ranks in rank_statistics:
        assert stats.chisquare(np.bincount(ranks, minlength=5)).pvalue > 1e-3
