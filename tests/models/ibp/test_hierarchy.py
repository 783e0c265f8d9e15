import numpy as np
import pytest
from scipy import stats

from bayestc.models.ibp.hierarchy import compute_mean_conditional, compute_variance_conditionals


def test_variance_conditionals_match_joint(problem):
    conditioning = problem.state.conditioning
    active_mask = np.ones(4, bool)
    concentrations, rates = compute_variance_conditionals(
        problem.core, conditioning.means, active_mask, problem.target.unfolding, problem.target.priors.core
    )
    variances = np.random.default_rng(1).uniform(0.5, 2, 4)
    problem.assert_conditional_matches_joint(
        stats.invgamma(concentrations, scale=rates).logpdf,
        conditioning.variances,
        variances,
        changed_state=problem.replace_conditioning(variances=variances),
    )


@pytest.mark.parametrize("effect", range(3))
def test_mean_conditional_matches_joint(problem, effect):
    conditioning = problem.state.conditioning
    unfolding = problem.target.unfolding
    location, variance = compute_mean_conditional(
        effect, problem.core, conditioning.means, conditioning.variances, unfolding
    )
    effect_mask = unfolding.effect_ids == effect
    means = np.array(conditioning.means)
    means[effect_mask] = np.random.default_rng(1).normal(size=means[effect_mask].shape)
    problem.assert_conditional_matches_joint(
        stats.norm(location, np.sqrt(variance)).logpdf,
        conditioning.means[effect_mask],
        means[effect_mask],
        changed_state=problem.replace_conditioning(means=means),
    )
