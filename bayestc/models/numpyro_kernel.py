"""An adapter that lets `numpyro.infer.MCMC` run a Gibbs sampler that is written as pure functions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from bayestc.models.base import State
from bayestc.runtime.devices import use_full_precision

type Sites = dict[str, Array]


class KernelState(NamedTuple):
    z: Sites  # the latent sites, under the field name that NumPyro's own kernels use
    sampler_state: State
    iteration: Float[Array, ""]
    warmup_count: Float[Array, ""]
    rng_key: PRNGKeyArray


class GibbsKernel(MCMCKernel):
    """A NumPyro kernel built from pure functions, which must be traceable and preserve the state's shapes.

    Parameters
    ----------
    model : callable
        The NumPyro model whose posterior the sweeps leave invariant.
    prepare_data : callable
        Maps the arguments of `model` to the ``data`` that the other functions take.
    init_state : callable
        ``(key, data) -> state``.
    run_sweep : callable
        ``(key, state, data, warmup_fraction) -> state``. ``warmup_fraction`` rises from 0 during warm-up
        and is 1 afterwards, when the sweep must be exact.
    get_sites : callable
        ``(state, data) ->`` the value of every latent site of `model`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        prepare_data: Callable[..., Any],
        init_state: Callable[[PRNGKeyArray, Any], State],
        run_sweep: Callable[[PRNGKeyArray, State, Any, Float[Array, ""]], State],
        get_sites: Callable[[State, Any], Sites],
    ) -> None:
        self.model = model
        self._prepare_data = prepare_data
        self._init_state = init_state
        self._run_sweep = run_sweep
        self._get_sites = get_sites

    @property
    def sample_field(self) -> str:
        return "z"

    @use_full_precision()
    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Any,
        model_args: tuple,
        model_kwargs: Mapping[str, Any] | None,
    ) -> KernelState:
        if init_params is not None:
            raise ValueError(
                "`init_params` is not supported, because this kernel chooses its own initial state. "
                "Omit `init_params`."
            )
        data = self._prepare_data(*model_args, **(model_kwargs or {}))

        def init_chain(key: PRNGKeyArray) -> KernelState:
            key, init_key = jax.random.split(key)
            sampler_state = self._init_state(init_key, data)
            sites = self._get_sites(sampler_state, data)
            return KernelState(sites, sampler_state, jnp.float32(0), jnp.float32(num_warmup), key)

        # With chain_method="vectorized", NumPyro passes a batch of keys and the kernel must map over it.
        return jax.jit(init_chain if is_prng_key(rng_key) else jax.vmap(init_chain))(rng_key)

    @use_full_precision()
    def sample(
        self, state: KernelState, model_args: tuple, model_kwargs: Mapping[str, Any] | None
    ) -> KernelState:
        data = self._prepare_data(*model_args, **(model_kwargs or {}))

        def advance_chain(state: KernelState) -> KernelState:
            key, sweep_key = jax.random.split(state.rng_key)
            is_warmup = state.iteration < state.warmup_count
            warmup_fraction = jnp.where(is_warmup, state.iteration / state.warmup_count, 1)
            sampler_state = self._run_sweep(sweep_key, state.sampler_state, data, warmup_fraction)
            sites = self._get_sites(sampler_state, data)
            return KernelState(sites, sampler_state, state.iteration + 1, state.warmup_count, key)

        return advance_chain(state) if is_prng_key(state.rng_key) else jax.vmap(advance_chain)(state)
