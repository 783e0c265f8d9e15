import numpy as np
from scipy import stats

from bayestc.models.ibp.sticks import compute_alpha_conditional, compute_feature_log_probability


def test_alpha_conditional_matches_joint(problem):
    state = problem.state
    concentration, rate = compute_alpha_conditional(state.log_sticks, problem.target.priors.alpha)
    conditional = stats.gamma(concentration, scale=1 / rate)
    problem.assert_conditional_matches_joint(
        conditional.logpdf, state.alpha, 2.9, changed_state=state._replace(alpha=2.9)
    )


def test_stick_conditional_matches_joint(problem):
    state = problem.state
    feature_counts = state.conditioning.features.sum(0)
    row_count = problem.target.unfolding.row_count

    def compute_log_conditional(log_sticks):
        # The joint is a density of the breaks, whose product is the last stick.
        log_jacobian = log_sticks[-1]
        log_probabilities = compute_feature_log_probability(log_sticks, feature_counts, row_count)
        return log_probabilities.sum() + state.alpha * log_sticks[-1] - log_jacobian

    log_sticks = np.log([0.9, 0.4, 0.35, 0.02])
    problem.assert_conditional_matches_joint(
        compute_log_conditional,
        state.log_sticks,
        log_sticks,
        changed_state=state._replace(log_sticks=log_sticks),
    )
