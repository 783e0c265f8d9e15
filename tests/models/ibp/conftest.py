from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.util import log_density

from bayestc.models.ibp import IBPTucker
from bayestc.models.ibp.kernel import JointState, get_sites
from bayestc.models.ibp.state import CoreConditioningState, IBPState
from bayestc.models.noise import Noise
from tests.models.ibp.helpers import disable_xla_optimizations


class SmallProblem:
    """A tensor with unequal mode sizes, weights, per-slice noise, an empty row and an empty column.

    `state` and `core` are arbitrary values of the latent variables.
    """

    def __init__(self):
        rng = np.random.default_rng(0)
        values = rng.normal(size=(2, 5, 3))
        values[rng.random(values.shape) < 0.2] = np.nan
        values[:, 4] = np.nan
        values[1, :, 2] = np.nan
        self.model = IBPTucker(
            mode=1, truncation=4, alpha_prior=(2, 3), core_prior=(3, 2), noise_prior=(4, 1)
        )
        self.model_kwargs = {
            "data": values,
            "weights": rng.uniform(0.5, 2, values.shape),
            "noise_modes": (2,),
        }
        self.target = self.model.build_target(**self.model_kwargs)

        conditioning = CoreConditioningState(
            features=np.array([[1, 0, 1, 0], [1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]], float),
            means=rng.normal(size=(6, 4)),
            variances=rng.uniform(0.5, 2, 4),
            noise=Noise(0.4, (np.ones(2), np.ones(5), np.array([0.5, 1.0, 2.0]))),
        )
        self.state = jax.tree.map(jnp.asarray, IBPState(conditioning, np.log([0.7, 0.5, 0.3, 0.1]), 1.3))
        self.core = rng.normal(size=(6, 4))
        self.compute_log_joint = jax.jit(self._compute_log_joint)

    def _compute_log_joint(self, state, core):
        sites = get_sites(JointState(state, core), self.target)
        log_joint, _ = log_density(self.model.numpyro_model, (), self.model_kwargs, sites)
        return log_joint

    def replace_conditioning(self, **changes):
        return self.state._replace(conditioning=self.state.conditioning._replace(**changes))

    def assert_conditional_matches_joint(
        self, compute_log_conditional, value, changed_value, *, changed_state=None, changed_core=None
    ):
        """Changing one block must change its conditional and the NumPyro joint by the same amount."""
        changed_log_joint = self.compute_log_joint(
            self.state if changed_state is None else changed_state,
            self.core if changed_core is None else changed_core,
        )
        expected = changed_log_joint - self.compute_log_joint(self.state, self.core)
        actual = np.sum(compute_log_conditional(changed_value) - compute_log_conditional(value))
        np.testing.assert_allclose(actual, expected, rtol=1e-9)


@cache
def get_small_problem():
    """Return one instance to all tests, so that its log joint is compiled once."""
    return SmallProblem()


@pytest.fixture
def problem(x64):
    return get_small_problem()


@pytest.fixture(autouse=True)
def fast_compilation():
    with disable_xla_optimizations():
        yield
