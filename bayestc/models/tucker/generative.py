"""The Tucker model in NumPyro, and its Gibbs sweep as a NumPyro kernel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import WeightedObservations
from bayestc.likelihoods.generative import sample_observed_site
from bayestc.linalg.tensor import compute_outer_product
from bayestc.models.gibbs import GibbsState, GibbsTerm, run_sweep
from bayestc.models.noise import SLICE_CONCENTRATION, Noise
from bayestc.models.numpyro_kernel import GibbsKernel, Sites
from bayestc.models.tucker.state import EXACT_SWEEP, TuckerPriors, TuckerState, reconstruct_signal

_INITIAL_NOISE_VARIANCE = 0.5
# A column that shrinks before it explains any signal is slow to recover. During this fraction of the warm-up,
# no column variance is below the mean of its mode.
_CONSTRAINED_WARMUP_FRACTION = 0.5


class KernelData(NamedTuple):
    observations: WeightedObservations
    noise_modes: Sequence[int]


def sample_model_sites(
    priors: TuckerPriors,
    ranks: Sequence[int],
    shape: Sequence[int],
    noise_modes: Sequence[int],
    likelihood_name: str,
    data: Float[ArrayLike, "*shape"] | None,
) -> None:
    """Declare the NumPyro sites that `Tucker.numpyro_model` documents."""
    factors, noise_multipliers = [], []
    for mode, (size, rank) in enumerate(zip(shape, ranks, strict=True)):
        factors.append(_sample_factor_sites(priors, mode, size, rank))
        if mode in noise_modes:
            multiplier_prior = dist.InverseGamma(SLICE_CONCENTRATION, SLICE_CONCENTRATION).expand((size,))
            noise_multipliers.append(numpyro.sample(f"noise_{mode}", multiplier_prior.to_event()))
        else:
            noise_multipliers.append(jnp.ones(size))
    core = numpyro.sample("core", dist.Normal().expand(ranks).to_event())
    intercept = numpyro.sample("level", dist.Normal(0, priors.intercept_sd))
    noise_variance = numpyro.sample("noise_variance", dist.InverseGamma(*priors.noise))
    signal = numpyro.deterministic("signal", reconstruct_signal(core, tuple(factors), intercept))
    cell_variances = noise_variance * compute_outer_product(noise_multipliers)
    sample_observed_site(likelihood_name, signal, cell_variances, data)


def get_latent_sites(state: GibbsState, noise_modes: Sequence[int] = ()) -> Sites:
    """Return the value of every latent site, from a state without padding."""
    term_state, noise = state
    sites = {"core": term_state.core, "level": term_state.intercept, "noise_variance": noise.variance}
    for mode, factor in enumerate(term_state.factors):
        sites[f"factor_{mode}"] = factor
        sites[f"column_mean_{mode}"] = term_state.column_means[mode]
        sites[f"column_variance_{mode}"] = term_state.column_variances[mode]
    return sites | {f"noise_{mode}": noise.multipliers[mode] for mode in noise_modes}


def create_kernel(
    term: GibbsTerm,
    model: Callable[..., None],
    resolve_ranks: Callable[[Sequence[int]], tuple[int, ...]],
) -> GibbsKernel:
    """Return the kernel for the NumPyro `model` of `term`. `resolve_ranks` maps a shape to its ranks."""

    def init_state(key: PRNGKeyArray, data: KernelData) -> GibbsState:
        values = data.observations.values
        return _sample_initial_state(key, values.shape, resolve_ranks(values.shape), values.dtype)

    def run_kernel_sweep(
        key: PRNGKeyArray, state: GibbsState, data: KernelData, warmup_fraction: Float[Array, ""]
    ) -> GibbsState:
        is_constrained = warmup_fraction < _CONSTRAINED_WARMUP_FRACTION
        column_variances = tuple(
            jnp.maximum(variances, is_constrained * variances.mean())
            for variances in state.term.column_variances
        )
        # The configuration in `state` is traced, whereas `EXACT_SWEEP` compiles to constants.
        term_state = state.term._replace(column_variances=column_variances, sweep_config=EXACT_SWEEP)
        state, _ = run_sweep(term, key, GibbsState(term_state, state.noise), data.observations)
        return state

    def get_sites(state: GibbsState, data: KernelData) -> Sites:
        signal = term.compute_signal(state.term, data.observations.ops)
        return get_latent_sites(state, data.noise_modes) | {"signal": signal}

    return GibbsKernel(model, _prepare_data, init_state, run_kernel_sweep, get_sites)


def _sample_factor_sites(priors: TuckerPriors, mode: int, size: int, rank: int) -> Float[Array, "size rank"]:
    variance_prior = dist.InverseGamma(*priors.build_column_prior(rank))
    column_sds = jnp.sqrt(numpyro.sample(f"column_variance_{mode}", variance_prior.to_event()))
    column_means = numpyro.sample(f"column_mean_{mode}", dist.Normal(0, column_sds).to_event())
    factor_prior = dist.Normal(column_means, column_sds).expand((size, rank))
    return numpyro.sample(f"factor_{mode}", factor_prior.to_event())


def _prepare_data(
    data: Float[ArrayLike, "*shape"], shape: Sequence[int] | None = None, noise_modes: Sequence[int] = ()
) -> KernelData:
    """Convert the arguments of `Tucker.numpyro_model`, which may be traced."""
    values = jnp.asarray(data, float)
    observations = WeightedObservations(
        values=jnp.nan_to_num(values),
        weights=(~jnp.isnan(values)).astype(values.dtype),
        noise_modes=jnp.asarray(np.isin(np.arange(values.ndim), noise_modes)),
        learn_noise=jnp.bool(True),
    )
    return KernelData(observations, noise_modes)


def _sample_initial_state(
    key: PRNGKeyArray, shape: Sequence[int], ranks: Sequence[int], dtype: DTypeLike
) -> GibbsState:
    core_key, *factor_keys = jax.random.split(key, len(shape) + 1)
    term_state = TuckerState(
        core=jax.random.normal(core_key, ranks, dtype),
        intercept=jnp.zeros((), dtype),
        factors=tuple(
            jax.random.normal(factor_key, (size, rank), dtype) / rank**0.5
            for factor_key, size, rank in zip(factor_keys, shape, ranks, strict=True)
        ),
        column_means=tuple(jnp.zeros(rank, dtype) for rank in ranks),
        column_variances=tuple(jnp.full(rank, 1 / rank, dtype) for rank in ranks),
        ranks=jnp.array(ranks),
    )
    return GibbsState(term_state, Noise.from_variance(_INITIAL_NOISE_VARIANCE, shape, dtype))
