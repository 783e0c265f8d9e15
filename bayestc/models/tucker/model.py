"""The structure and the priors of the Bayesian Tucker model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from bayestc.data.training import TrainingData
from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD
from bayestc.linalg.ranks import clip_multilinear_ranks
from bayestc.linalg.tensor_ops import TensorOps
from bayestc.models.gibbs import GibbsTerm, LogPrior, Stats
from bayestc.models.noise import InverseGamma
from bayestc.models.posterior import Posterior
from bayestc.models.tucker.conditionals import sample_blocks
from bayestc.models.tucker.initialization import sample_initial_components
from bayestc.models.tucker.posterior import TuckerPosterior, get_stored_variables
from bayestc.models.tucker.rank_budget import RankBudget
from bayestc.models.tucker.state import TuckerPriors, TuckerState, compute_log_prior, reconstruct_signal
from bayestc.runtime.devices import to_numpy
from bayestc.runtime.random import create_rng

if TYPE_CHECKING:
    from numpyro.infer.mcmc import MCMCKernel


@dataclass(frozen=True)
class Tucker(GibbsTerm):
    """Bayesian Tucker model: an intercept, plus a Gaussian core times a Gaussian factor along each mode.

    Each column of a factor has its own mean and variance. The priors apply to data that is standardized to
    a root mean square of 1. An inverse gamma prior is a pair ``(concentration, rate)``.

    Parameters
    ----------
    ranks : int or tuple of int, optional
        One rank for all modes, or one for each mode. By default, warm-up selects the ranks.
    max_rank : int, optional
        Upper limit on each rank that warm-up selects. By default, a budget on the cost of a sweep sets the
        limit.
    leading_prior : tuple of float, default (1.0, 0.5)
        Inverse gamma prior on the variance of the first column of each factor. It keeps the signal at the
        scale of the data when few cells are observed.
    column_prior : tuple of float, default (1.0, 1e-10)
        Inverse gamma prior on the variance of every other column. A small rate lets a column shrink to 0.
    noise_prior : tuple of float, default (0.1, 1e-6)
        Inverse gamma prior on the noise variance.
    level_sd : float, default 2.0
        Standard deviation of the normal prior on the intercept, which a result stores as ``level``.

    Raises
    ------
    ValueError
        If both `ranks` and `max_rank` are set, if a rank is not a positive integer, or if a parameter of a
        prior is not a positive finite number.

    Examples
    --------
    Pass an instance as the `model` of `bayestc.complete`.

    >>> import bayestc
    >>> model = bayestc.Tucker(ranks=[3, 3, 2], noise_prior=(3, 0.03))
    >>> model.ranks, model.noise_prior
    ((3, 3, 2), (3.0, 0.03))
    """

    ranks: int | tuple[int, ...] | None = None
    max_rank: int | None = None
    leading_prior: tuple[float, float] = (1.0, 0.5)
    column_prior: tuple[float, float] = (1.0, 1e-10)
    noise_prior: tuple[float, float] = (0.1, 1e-6)
    level_sd: float = 2.0

    name: ClassVar[str] = "tucker"
    posterior_class: ClassVar[type[Posterior]] = TuckerPosterior

    def __post_init__(self) -> None:
        if self.ranks is not None and self.max_rank is not None:
            raise ValueError(
                f"`ranks` is {self.ranks!r} and `max_rank` is {self.max_rank!r}, but `max_rank` applies only "
                "if the ranks are not fixed. Set only one of them."
            )
        validated_fields = {
            "ranks": _validate_ranks("ranks", self.ranks, allow_sequence=True),
            "max_rank": _validate_ranks("max_rank", self.max_rank, allow_sequence=False),
            "leading_prior": _validate_inverse_gamma("leading_prior", self.leading_prior),
            "column_prior": _validate_inverse_gamma("column_prior", self.column_prior),
            "noise_prior": _validate_inverse_gamma("noise_prior", self.noise_prior),
            "level_sd": _validate_positive_number("level_sd", self.level_sd),
        }
        for field_name, value in validated_fields.items():
            object.__setattr__(self, field_name, value)

    def numpyro_model(
        self,
        data: Float[ArrayLike, "*shape"] | None = None,
        shape: Sequence[int] | None = None,
        noise_modes: Sequence[int] = (),
        likelihood: str = DEFAULT_LIKELIHOOD.name,
    ) -> None:
        """Run the generative model in NumPyro, at fixed `ranks`.

        The latent sites are ``core``, ``level``, ``noise_variance``, and for each mode ``m``, ``factor_m``,
        ``column_mean_m`` and ``column_variance_m``. The site ``signal`` is deterministic. The site
        ``data`` is the vector of the observed cells in row-major order, or the whole tensor if `data` is
        omitted. The data is not standardized.

        Parameters
        ----------
        data : array_like, optional
            The tensor to condition on, with NaN at the missing cells. If omitted, ``data`` is sampled.
        shape : sequence of int, optional
            The shape of the tensor to sample. Required if `data` is omitted.
        noise_modes : sequence of int, default ()
            The modes whose slices each have a multiplier of the noise variance, at the site ``noise_m``.
        likelihood : str, default "gaussian"
            The name of the likelihood. `kernel` supports only the default.

        Raises
        ------
        ValueError
            If both `data` and `shape` are omitted, if `ranks` is not set or does not fit the shape, or if
            `likelihood` is unknown.

        Examples
        --------
        >>> import jax
        >>> from numpyro.infer import Predictive
        >>> import bayestc
        >>> prior = Predictive(bayestc.Tucker(ranks=2).numpyro_model, num_samples=3)
        >>> samples = prior(jax.random.key(0), shape=(5, 4))
        >>> samples["data"].shape, samples["factor_0"].shape
        ((3, 5, 4), (3, 5, 2))
        """
        from bayestc.models.tucker.generative import sample_model_sites  # NumPyro is slow to import

        if data is not None:
            shape = np.shape(data)
        if shape is None:
            raise ValueError(
                "`data` and `shape` are both None. Pass `data` to condition on, or the `shape` of the tensor "
                "to sample."
            )
        sample_model_sites(self.priors, self.resolve_ranks(shape), shape, noise_modes, likelihood, data)

    def kernel(self) -> "MCMCKernel":
        """Return the Gibbs sampler of `numpyro_model` under the Gaussian likelihood.

        It requires fixed `ranks`. For the other likelihoods, use `bayestc.complete`.

        Returns
        -------
        numpyro.infer.mcmc.MCMCKernel
            A kernel for `numpyro.infer.MCMC`, whose ``run`` takes `data` and `noise_modes`.

        Raises
        ------
        TypeError
            If a subclass overrides `numpyro_model`, because the sampler does not follow the override.

        Examples
        --------
        >>> import jax
        >>> import numpy as np
        >>> from numpyro.infer import MCMC
        >>> import bayestc
        >>> data = np.outer([0.5, 1.0, 1.5], [1.0, -1.0, 0.5, 2.0])
        >>> data[0, 1] = np.nan
        >>> mcmc = MCMC(bayestc.Tucker(ranks=1).kernel(), num_warmup=20, num_samples=10, progress_bar=False)
        >>> mcmc.run(jax.random.key(0), data)
        >>> mcmc.get_samples()["signal"].shape
        (10, 3, 4)
        """
        from bayestc.models.tucker.generative import create_kernel  # NumPyro is slow to import

        self.check_numpyro_model()
        return create_kernel(self, self.numpyro_model, self.resolve_ranks)

    @property
    def priors(self) -> TuckerPriors:
        return TuckerPriors(
            leading_column=InverseGamma(*self.leading_prior),
            other_columns=InverseGamma(*self.column_prior),
            noise=InverseGamma(*self.noise_prior),
            intercept_sd=self.level_sd,
        )

    @classmethod
    def get_title(cls) -> str:
        return "Bayesian Tucker model"

    def get_config(self) -> dict[str, Any]:
        return {
            "ranks": self.ranks,
            "max_rank": self.max_rank,
            "leading_prior": self.leading_prior,
            "column_prior": self.column_prior,
            "noise_prior": self.noise_prior,
            "level_sd": self.level_sd,
        }

    def list_candidates(self, data: TrainingData) -> Sequence[Self]:
        if self.ranks is not None:
            self.resolve_ranks(data.shape)
        return [self]

    def resolve_ranks(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Return one rank for each mode. Raises ValueError if `ranks` is None or does not fit `shape`."""
        if self.ranks is None:
            raise ValueError(
                "`ranks` is None, but the NumPyro model has a fixed size. Set its ranks, as in "
                "Tucker(ranks=(3, 3, 2))."
            )
        if isinstance(self.ranks, int):
            return clip_multilinear_ranks([self.ranks] * len(shape), shape)
        if len(self.ranks) != len(shape):
            raise ValueError(
                f"`ranks` is {self.ranks}, but the data has {len(shape)} modes. Pass one for each mode."
            )
        clipped_ranks = clip_multilinear_ranks(self.ranks, shape)
        if clipped_ranks != self.ranks:
            raise ValueError(
                f"`ranks` is {self.ranks}, but no rank can exceed the size of its mode, {tuple(shape)}, or "
                f"the product of the other ranks. Use {clipped_ranks}."
            )
        return self.ranks

    def init_state(self, key: PRNGKeyArray, data: TrainingData) -> TuckerState:
        return self.sample_initial_state(create_rng(key), data)

    def sample_initial_state(self, rng: np.random.Generator, data: TrainingData) -> TuckerState:
        """Return a state at the fixed ranks, or else at the ranks from which their adaptation starts."""
        budget = RankBudget.from_data(data, self.max_rank)
        if self.ranks is None:
            ranks = budget.get_initial_ranks(int(np.count_nonzero(to_numpy(data.observations.weights))))
        else:
            ranks = self.resolve_ranks(data.shape)
        components = sample_initial_components(rng, ranks, data)
        return components.to_state(np.zeros((), np.float32), budget.get_padded_ranks(ranks), self.priors)

    def compute_signal(self, state: TuckerState, ops: TensorOps) -> Float[Array, "*cells"]:
        return reconstruct_signal(state.core, state.factors, state.intercept, ops)

    def sample_conditional(
        self,
        key: PRNGKeyArray,
        state: TuckerState,
        values: Float[Array, "*cells"],
        precision: Float[Array, "*cells"],
        ops: TensorOps,
    ) -> tuple[TuckerState, Stats]:
        state, result = sample_blocks(key, state, values, precision, ops, self.priors)
        return state, {"solver_iterations": result.iteration_count, "solver_failed": ~result.converged}

    def get_noise_prior(self) -> InverseGamma:
        return self.priors.noise

    def compute_log_prior(self, state: TuckerState) -> LogPrior:
        return compute_log_prior(state, self.priors)

    def get_stored_variables(self, state: TuckerState) -> Mapping[str, ArrayLike]:
        return get_stored_variables(state)


def _validate_ranks(parameter_name: str, value: Any, allow_sequence: bool) -> int | tuple[int, ...] | None:
    if value is None:
        return None
    array = np.asarray(value)
    max_ndim = 1 if allow_sequence else 0
    if array.dtype.kind not in "iu" or array.ndim > max_ndim or np.any(array < 1):
        alternative = ", or one for each mode" if allow_sequence else ""
        raise ValueError(f"`{parameter_name}` is {value!r}. Pass an integer of at least 1{alternative}.")
    return tuple(array.tolist()) if array.ndim else array.item()


def _validate_inverse_gamma(parameter_name: str, value: Any) -> tuple[float, ...]:
    if not _is_positive_array(value, shape=(2,)):
        raise ValueError(f"`{parameter_name}` is {value!r}. Pass a positive concentration and rate.")
    return tuple(map(float, value))


def _validate_positive_number(parameter_name: str, value: Any) -> float:
    if not _is_positive_array(value, shape=()):
        raise ValueError(f"`{parameter_name}` is {value!r}. Pass a positive number.")
    return float(value)


def _is_positive_array(value: Any, shape: tuple[int, ...]) -> bool:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.shape != shape:
        return False
    return bool(np.all(np.isfinite(array) & (array > 0)))
