"""The IBP Tucker-1 model: its structure and its priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from bayestc.data.training import TrainingData
from bayestc.models.base import Term
from bayestc.models.ibp.dense_unfolding import DenseUnfolding
from bayestc.models.ibp.mode_selection import select_candidate_modes
from bayestc.models.ibp.posterior import IBPPosterior
from bayestc.models.ibp.state import Priors
from bayestc.models.ibp.sticks import Gamma
from bayestc.models.ibp.target import Target, build_observations, get_tensor_shape, resolve_axis
from bayestc.models.ibp.truncation import TruncationRange, resolve_truncation_range
from bayestc.models.ibp.unfolding import Unfolding
from bayestc.models.ibp.unfolding_factory import check_not_sharded, create_unfolding
from bayestc.models.noise import InverseGamma
from bayestc.models.posterior import Posterior

if TYPE_CHECKING:
    from bayestc.models.numpyro_kernel import GibbsKernel


@dataclass(frozen=True)
class IBPTucker(Term):
    """A Tucker-1 model whose binary factor has an Indian buffet process prior.

    Unfolded along `mode`, the tensor is ``features @ core + noise``. Priors are pairs (concentration, rate),
    for data with a root mean square of 1.

    Parameters
    ----------
    mode : int or str, optional
        The index or the name of the mode whose slices have features. By default it is selected on the
        validation cells.
    alpha_prior : tuple of float, default (1, 1)
        The gamma prior of alpha, the expected number of features per slice.
    core_prior : tuple of float, default (1, 0.01)
        The inverse gamma prior of the variance of the core, and of the variances of its means.
    noise_prior : tuple of float, default (1, 0.001)
        The inverse gamma prior of the noise variance.
    core_means : bool, default True
        Whether the core has an estimated mean for each slice of the other modes, which partially pools the
        columns of the unfolding. If False, the prior mean of the core is 0.
    truncation : int, optional
        The initial number of sticks. The default is 16 to 48, depending on the size of `mode`.
    max_truncation : int, optional
        The limit to which warm-up may increase the truncation. The default is 108, or less if a chain would
        then need more than about 130 MB for the posterior of the core.

    Raises
    ------
    ValueError
        If a prior is not a pair of positive numbers, if a truncation is not a positive integer, or if
        `truncation` exceeds `max_truncation`.

    Notes
    -----
    The model of Forouzandeh et al., *Bayesian Nonparametric Tensor Completion*, is
    ``IBPTucker(core_means=False, core_prior=(1, 1), noise_prior=(1, 1))``.

    Examples
    --------
    Pass an instance as the `model` of `bayestc.complete`.

    >>> import bayestc
    >>> model = bayestc.IBPTucker(mode="patient", alpha_prior=(2, 1), truncation=16)
    >>> model.alpha_prior
    (2.0, 1.0)
    """

    mode: int | str | None = None
    alpha_prior: tuple[float, float] = (1.0, 1.0)
    core_prior: tuple[float, float] = (1.0, 0.01)
    noise_prior: tuple[float, float] = (1.0, 0.001)
    core_means: bool = True
    truncation: int | None = None
    max_truncation: int | None = None

    name: ClassVar[str] = "ibp"
    posterior_class: ClassVar[type[Posterior]] = IBPPosterior
    preserves_zero: ClassVar[bool] = True  # an offset would take a feature that every slice has

    def __post_init__(self) -> None:
        for name in ("alpha_prior", "core_prior", "noise_prior"):
            object.__setattr__(self, name, _validate_prior(name, getattr(self, name)))
        for name in ("truncation", "max_truncation"):
            object.__setattr__(self, name, _validate_truncation(name, getattr(self, name)))
        if self.truncation and self.max_truncation and self.truncation > self.max_truncation:
            raise ValueError(
                f"`truncation` is {self.truncation}, but `max_truncation` is only {self.max_truncation}. "
                "Decrease `truncation` or increase `max_truncation`."
            )

    @classmethod
    def get_title(cls) -> str:
        return "IBP Tucker-1 model"

    @property
    def priors(self) -> Priors:
        return Priors(
            Gamma(*self.alpha_prior), InverseGamma(*self.core_prior), InverseGamma(*self.noise_prior)
        )

    def get_config(self) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "alpha_prior": self.alpha_prior,
            "core_prior": self.core_prior,
            "noise_prior": self.noise_prior,
            "core_means": self.core_means,
            "truncation": self.truncation,
            "max_truncation": self.max_truncation,
        }

    def list_candidates(self, data: TrainingData) -> Sequence[Self]:
        check_not_sharded(data.index)
        if self.mode is not None:
            data.get_axis(self.mode)  # raises ValueError if the mode is unknown
            return [self]
        return [replace(self, mode=data.modes[axis].name) for axis in select_candidate_modes(data)]

    def build_unfolding(self, data: TrainingData) -> Unfolding:
        """Return the unfolding of `data` along `mode`, or along the best candidate if `mode` is None."""
        check_not_sharded(data.index)
        axis = select_candidate_modes(data)[0] if self.mode is None else data.get_axis(self.mode)
        return create_unfolding(data.index, data.observations.weights, axis, self.core_means)

    def resolve_truncation(self, unfolding: Unfolding) -> TruncationRange:
        return resolve_truncation_range(unfolding, self.truncation, self.max_truncation)

    def build_target(
        self,
        data: Float[ArrayLike, "*shape"] | None = None,
        *,
        shape: Sequence[int] | None = None,
        weights: Float[ArrayLike, "*shape"] | None = None,
        noise_modes: Sequence[int] = (),
    ) -> Target:
        """Validate the arguments of `numpyro_model` and combine them with the hyperparameters."""
        shape = get_tensor_shape(data, shape)
        axis = int(np.argmax(shape)) if self.mode is None else resolve_axis(self.mode, len(shape))
        noise_axes = tuple(resolve_axis(mode, len(shape)) for mode in noise_modes)
        observations = build_observations(jnp.zeros(shape) if data is None else data, weights, noise_axes)
        unfolding = DenseUnfolding(shape, axis, self.core_means)
        truncation = self.resolve_truncation(unfolding).initial
        return Target(observations, unfolding, noise_axes, self.priors, truncation)

    def numpyro_model(
        self,
        data: Float[ArrayLike, "*shape"] | None = None,
        *,
        shape: Sequence[int] | None = None,
        weights: Float[ArrayLike, "*shape"] | None = None,
        noise_modes: Sequence[int] = (),
    ) -> None:
        """Run the generative model under NumPyro's effect handlers.

        The data is not standardized, and the truncation is fixed. `mode` must be an index, or None for the
        longest mode.

        Parameters
        ----------
        data : array_like, optional
            The tensor, with NaN in the missing cells. Omit it to sample ``obs``, as with
            `numpyro.infer.Predictive`.
        shape : sequence of int, optional
            The shape of the tensor. Required if `data` is omitted.
        weights : array_like, optional
            The relative precision of each cell. The default is 1.
        noise_modes : sequence of int, default ()
            The modes that have a separate noise variance for each slice.

        Returns
        -------
        None
            The model is defined by its sites. The latent sites are ``alpha``, ``breaks``, ``features``,
            ``core_variances``, ``core_means``, ``core`` (columns x features), ``noise_variance`` and
            ``noise_multipliers_<mode>``. ``n_features`` and ``signal`` are deterministic. ``obs`` is the
            vector of the observed cells in row-major order, or the whole tensor if `data` is omitted.

        Raises
        ------
        ValueError
            If `data` and `shape` are both omitted, if the tensor has fewer than two dimensions, or if a mode
            is unknown.

        Examples
        --------
        >>> import jax
        >>> from numpyro.infer import Predictive
        >>> import bayestc
        >>> model = bayestc.IBPTucker(mode=0, truncation=8)
        >>> def sample_prior(key):
        ...     return Predictive(model.numpyro_model, num_samples=3)(key, shape=(6, 5, 4))
        >>> prior = jax.eval_shape(sample_prior, jax.random.key(0))  # the shapes, without sampling
        >>> prior["features"].shape, prior["obs"].shape
        ((3, 6, 8), (3, 6, 5, 4))
        """
        # NumPyro is slow to import, so it is loaded on first use.
        from bayestc.models.ibp.generative import sample_model

        target = self.build_target(data, shape=shape, weights=weights, noise_modes=noise_modes)
        sample_model(target, data, weights)

    def kernel(self) -> "GibbsKernel":
        """Return the collapsed Gibbs sampler for `numpyro_model`.

        Returns
        -------
        numpyro.infer.mcmc.MCMCKernel
            A kernel for `numpyro.infer.MCMC`, whose ``run`` method takes the arguments of `numpyro_model`
            and requires `data`.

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
        >>> data = np.random.default_rng(0).normal(size=(6, 5, 4))
        >>> kernel = bayestc.IBPTucker(mode=0, truncation=8).kernel()
        >>> mcmc = MCMC(kernel, num_warmup=50, num_samples=50, progress_bar=False)
        >>> mcmc.run(jax.random.key(0), data)  # doctest: +SKIP
        >>> mcmc.get_samples()["features"].shape  # doctest: +SKIP
        (50, 6, 8)
        """
        from bayestc.models.ibp.kernel import create_kernel

        self.check_numpyro_model()
        return create_kernel(self.numpyro_model, self.build_target)


def _validate_prior(name: str, prior: Any) -> tuple[float, ...]:
    if np.shape(prior) != (2,) or not all(
        isinstance(value, Real) and 0 < float(value) < inf for value in prior
    ):
        raise ValueError(f"`{name}` is {prior!r}. Pass two positive numbers: (concentration, rate).")
    return tuple(map(float, prior))


def _validate_truncation(name: str, truncation: Any) -> int | None:
    if truncation is None:
        return None
    if not isinstance(truncation, Integral) or truncation < 1:
        raise ValueError(f"`{name}` is {truncation!r}. Pass a positive integer, or None for the default.")
    return int(truncation)
