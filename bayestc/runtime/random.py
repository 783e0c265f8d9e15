"""PRNG keys and random variates that compile quickly."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

# A gamma proposal is accepted with probability above 0.95, so all are rejected with probability below 1e-13.
_PROPOSAL_COUNT = 10


def wrap_key_data(key_data: UInt32[np.ndarray, " 2"]) -> PRNGKeyArray:
    """Invert `jax.random.key_data` for Philox, which compiles in a third of the time of JAX's default."""
    return jax.random.wrap_key_data(jax.device_put(key_data), impl="philox4x32")


def make_key(*seed_path: int) -> PRNGKeyArray:
    """Derive a key from a seed followed by integers that identify the random stream.

    The key is a pure function of `seed_path`, so it does not depend on thread scheduling.
    """
    seed, *spawn_key = seed_path
    return wrap_key_data(np.random.SeedSequence(seed, spawn_key=spawn_key).generate_state(2))


def create_rng(key: PRNGKeyArray) -> np.random.Generator:
    """Seed a NumPy generator from `key`, for sampling outside compiled code."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def sample_standard_gamma(key: PRNGKeyArray, concentration: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Sample Gamma(concentration, rate=1) by Marsaglia and Tsang's method, vectorized over the proposals.

    With d = concentration - 1/3, z ~ Normal(0, 1) and v = (1 + z / sqrt(9 d))^3, the proposal d v is accepted
    if log u < z^2 / 2 + d (1 - v + log v), for a uniform u. A concentration below 1 is raised by 1, and the
    draw is then multiplied by u^(1 / concentration), for another uniform u.

    This replaces `jax.random.gamma`, whose nested loops take seconds to compile at every call site.
    """
    dtype = concentration.dtype
    tiny = jnp.finfo(dtype).tiny
    uniforms = jax.random.uniform(key, (2 * _PROPOSAL_COUNT + 1, *concentration.shape), dtype, minval=tiny)
    normals = jax.scipy.special.ndtri(uniforms[:_PROPOSAL_COUNT])
    is_below_one = concentration < 1
    shifted_concentration = (concentration + is_below_one - 1 / 3)[None]
    offsets = normals * jax.lax.rsqrt(9 * shifted_concentration)
    # 1 - v + log v for v = (1 + offset)^3, arranged to avoid cancellation at small offsets.
    log_ratio_term = 3 * (jnp.log1p(jnp.maximum(offsets, -1)) - offsets) - offsets**2 * (3 + offsets)
    log_uniforms = jnp.log(uniforms[_PROPOSAL_COUNT:-1])
    is_accepted = log_uniforms < normals**2 / 2 + shifted_concentration * log_ratio_term
    first_accepted = jax.lax.argmax(is_accepted, 0, jnp.int32)
    offset = jnp.take_along_axis(offsets, first_accepted[None], axis=0)[0]
    correction = jnp.where(is_below_one, uniforms[-1] ** (1 / concentration), 1)
    return jnp.maximum(shifted_concentration[0] * (1 + offset) ** 3 * correction, tiny)
