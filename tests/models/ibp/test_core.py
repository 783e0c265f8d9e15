import jax
import numpy as np
from scipy import stats

from bayestc.models.ibp.core import CoreRegression
from tests.models.ibp.helpers import (
    compute_core_posterior,
    compute_reference_posterior,
    make_random_regression,
)


def test_core_conditional_matches_joint(problem):
    @jax.jit
    def compute_posterior(conditioning):
        target = problem.target
        return compute_core_posterior(conditioning.build_regression(target.observations, target.unfolding))

    posterior = jax.device_get(compute_posterior(problem.state.conditioning))

    def compute_log_conditional(core):
        columns = zip(core, posterior.mean, posterior.covariance, strict=True)
        return sum(stats.multivariate_normal.logpdf(*column) for column in columns)

    core = np.random.default_rng(1).normal(size=problem.core.shape)
    problem.assert_conditional_matches_joint(compute_log_conditional, problem.core, core, changed_core=core)


def test_blocked_and_batched_solve_matches_direct_solve(x64):
    """The sizes cause an uneven block split, and a last batch that overlaps the previous one."""
    regression = make_random_regression(20, 201, 41, mean_precision=20)
    normals = np.random.default_rng(0).normal(size=(201, 41))
    posterior, draw = jax.jit(CoreRegression.solve_posterior)(regression, normals)

    precision, mean = compute_reference_posterior(regression)
    np.testing.assert_allclose(posterior.covariance, np.linalg.inv(precision), atol=1e-9)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-9)
    whitened_draw = np.einsum("dkl,dk->dl", np.linalg.cholesky(precision), draw - mean)
    np.testing.assert_allclose(whitened_draw, normals, atol=1e-8)
