import numpy as np

from bayestc.models.ibp.density import compute_log_densities


def test_log_joint_matches_numpyro_model(problem):
    target = problem.target
    _, log_joint = compute_log_densities(
        problem.state, problem.core, target.observations, target.unfolding, target.priors
    )
    np.testing.assert_allclose(log_joint, problem.compute_log_joint(problem.state, problem.core), rtol=1e-9)
