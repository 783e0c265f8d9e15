"""The base classes of all likelihoods.

A new likelihood subclasses `ContinuousLikelihood` or `DiscreteLikelihood`, implements the abstract methods,
and is passed to `bayestc.likelihoods.registry.register_likelihood`. All other members have defaults.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from bayestc.data.observations import Observations
from bayestc.data.training import TrainingData
from bayestc.likelihoods.marginal import DiscreteMarginal
from bayestc.preprocessing.profile import DataProfile
from bayestc.preprocessing.scaling import ScalingGroups
from bayestc.preprocessing.search_space import PreprocessingConfig
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer, TransformName, fit_transformer

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

type CellValues = Float[np.ndarray, " cell"]
type ScalarDraws = Float[np.ndarray, "chain draw"]
type TrimmedLogError = Callable[[CellValues, float], float]  # of absolute errors and a trim quantile

_JACOBIAN_SAMPLE_SIZE = 1000  # observed cells from which the data's unit is estimated


class PseudoObservations(NamedTuple):
    """Values that are Gaussian about the signal. `Likelihood.compute_precision` interprets the weights."""

    values: FloatArray
    weights: FloatArray


@dataclass(frozen=True)
class Likelihood(ABC):
    """The distribution of an observation given the signal and a dispersion.

    `signal` is on the scale of the link function. `dispersion` is the squared noise scale of a continuous
    likelihood, or the dispersion parameter of a discrete one. Instances are frozen, so they can be hashed
    and checkpointed.

    Attributes
    ----------
    name : str
        Identifier that ``complete(likelihood=...)`` accepts and that results store.
    is_discrete : bool
        Whether the density is a probability mass function.
    supports_preprocessing : bool
        Whether the values are transformed, scaled and bounded, as opposed to modeled through a fixed link.
    supports_exposure : bool
        Whether `complete` accepts `exposure`.
    support_description : str
        The valid values, for error messages.
    requires_pseudo_observations : bool
        False if the algorithms can fit the observations directly.
    information_fraction : float
        Fisher information of a cell, as a fraction of its expected IRLS weight.
    has_dispersion : bool
        Whether the dispersion is a parameter of the likelihood, with `sample_dispersion` as its MCMC update,
        as opposed to the noise variance of the model.
    initial_dispersion : float
        Dispersion at which the first pseudo-observations are computed.
    samples_during_warmup : bool
        Whether the warm-up of a Markov chain samples pseudo-observations, as opposed to taking IRLS steps.
    is_exclusive : bool
        Whether ``likelihood="auto"`` tries no other likelihood if this one is a candidate.
    is_robust : bool
        Whether it discounts outliers. Model selection tries it only if the validation errors are
        heavy-tailed, and with the transform that it has already selected.
    max_loss_difference : float
        The largest validation loss, relative to the incumbent's, at which it remains a candidate.
        A negative value is the margin by which it must win.
    trim_quantile : float
        Quantile at which validation errors are capped.
    validation_error_bounds_noise : bool
        Whether the validation mean squared error is an upper bound on the dispersion.
    """

    name: ClassVar[str]
    is_discrete: ClassVar[bool]
    supports_preprocessing: ClassVar[bool]
    supports_exposure: ClassVar[bool] = False
    support_description: ClassVar[str] = "values in its support"

    requires_pseudo_observations: ClassVar[bool] = True
    information_fraction: ClassVar[float] = 1.0
    has_dispersion: ClassVar[bool] = False
    initial_dispersion: ClassVar[float]
    samples_during_warmup: ClassVar[bool]

    is_exclusive: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False
    max_loss_difference: ClassVar[float] = -0.03
    trim_quantile: ClassVar[float] = 0.998
    validation_error_bounds_noise: ClassVar[bool] = False

    # The distribution

    @abstractmethod
    def compute_log_density(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> FloatArray:
        """Return the log density of every value."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, signal: FloatArray, dispersion: FloatArray) -> FloatArray:
        """Sample one observation per element of `signal`."""

    @abstractmethod
    def build_numpyro_distribution(
        self, signal: Float[Array, "*shape"], noise_variance: Float[ArrayLike, "..."]
    ) -> Distribution:
        """Return the NumPyro distribution, after sampling any parameters of the likelihood as sites.

        Implementations import NumPyro locally, because the import is slow and fitting does not need it.
        """

    def compute_noise_quantiles(self, probabilities: FloatArray) -> FloatArray | None:
        """Return the quantiles of uncalibrated standardized residuals, or None if they are normal."""
        return None

    def find_unsupported_values(self, values: FloatArray) -> Bool[np.ndarray, "..."]:
        """Return the mask of the values outside the support. The result at NaN is ignored."""
        return np.zeros(values.shape, bool)

    def check_support(self, observations: Observations) -> None:
        """Raise ValueError if an observed value lies outside the support."""
        unsupported_mask = observations.observed_mask & self.find_unsupported_values(observations.values)
        if unsupported_mask.any():
            raise ValueError(
                f"likelihood={self.name!r} requires {self.support_description}, but "
                f"{observations.format_first_cell(unsupported_mask)}. Correct the cell, set it to NaN, "
                "or choose another `likelihood`."
            )

    # Preprocessing

    @abstractmethod
    def get_default_config(
        self, transform_name: TransformName, scaling_groups: ScalingGroups
    ) -> PreprocessingConfig:
        """Return the preprocessing to try first, given the defaults of the search space."""

    @abstractmethod
    def fit_transformer(
        self,
        values: CellValues,
        config: PreprocessingConfig,
        observations: Observations,
        profile: DataProfile,
    ) -> TargetTransformer:
        """Fit the map between the data's unit and the signal.

        `values` lies over `observations.observed_index`, with NaN at the cells to ignore.
        """

    @abstractmethod
    def build_training_data(
        self,
        observations: Observations,
        values: CellValues,
        transformer: TargetTransformer,
        noise_modes: Sequence[int],
        mixed_scale_mode: int | None = None,
    ) -> TrainingData:
        """Build the input of an inference algorithm. `values` is as in `fit_transformer`."""

    @abstractmethod
    def get_link_offset(self, transformer: TargetTransformer) -> FloatArray | float:
        """Return the term that is added to a model's signal to give the `signal` of this class."""

    @abstractmethod
    def transform_observations(self, values: FloatArray, transformer: TargetTransformer) -> FloatArray:
        """Convert from the data's unit to the `values` of this class."""

    @abstractmethod
    def inverse_transform_observations(
        self, values: FloatArray, transformer: TargetTransformer
    ) -> FloatArray:
        """Invert `transform_observations`, within the bounds."""

    @abstractmethod
    def compute_log_jacobian(self, values: FloatArray, transformer: TargetTransformer) -> FloatArray | float:
        """Return the log derivative of `transform_observations`."""

    # Inference

    @abstractmethod
    def sample_pseudo_observations(
        self, rng: np.random.Generator, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        """Sample the auxiliary variables given which the conditional of the signal is exactly Gaussian."""

    @abstractmethod
    def compute_irls_step(
        self, values: FloatArray, signal: FloatArray, dispersion: FloatArray
    ) -> PseudoObservations:
        """Return pseudo-observations with the gradient of the log density at `signal`.

        Alternating this with a Gaussian fit converges to the posterior mode.
        """

    def compute_pseudo_observations(
        self,
        values: CellValues,
        signal: CellValues,
        link_offset: CellValues | float,
        dispersion: CellValues,
        rng: np.random.Generator | None = None,
    ) -> PseudoObservations:
        """Return an exact sample if `rng` is given, and an IRLS step otherwise.

        `signal` and the returned values are on the scale of the model, which excludes `link_offset`.
        """
        linear_predictor = signal + link_offset
        if rng is None:
            working_response, weights = self.compute_irls_step(values, linear_predictor, dispersion)
        else:
            working_response, weights = self.sample_pseudo_observations(
                rng, values, linear_predictor, dispersion
            )
        return PseudoObservations(working_response - link_offset, weights)

    @abstractmethod
    def compute_precision(self, weights: FloatArray, dispersion: FloatArray) -> FloatArray:
        """Return the precision of pseudo-observations that have the given weights."""

    @abstractmethod
    def initialize_signal(
        self, values: FloatArray, compute_prior_mean: Callable[[], FloatArray]
    ) -> FloatArray:
        """Return the signal at which IRLS starts on new slices."""

    @abstractmethod
    def is_noise_learned(self, is_mcmc: bool) -> bool:
        """Return whether the algorithm estimates the dispersion as its noise variance."""

    def sample_dispersion(
        self, rng: np.random.Generator, dispersion: float, values: CellValues, signal: CellValues
    ) -> float:
        """Apply one MCMC update to the dispersion. Required by `has_dispersion`."""
        raise NotImplementedError

    # Model selection

    def is_auto_candidate(self, observed_values: CellValues) -> bool:
        """Return whether ``likelihood="auto"`` tries it on these values, which lie in its support."""
        return False

    def compute_validation_loss(
        self, absolute_errors: CellValues, compute_trimmed_log_error: TrimmedLogError
    ) -> float:
        """Return the logarithm of a typical validation error, in the data's unit."""
        return compute_trimmed_log_error(absolute_errors, self.trim_quantile)

    # Results

    @abstractmethod
    def build_posterior_scalars(
        self,
        parameters: Mapping[str, ScalarDraws],
        scale_names: Collection[str],
        noise_variance: ScalarDraws,
        noise_multipliers: Sequence[Float[np.ndarray, "chain draw _size"]],
        transformer: TargetTransformer,
        observations: Observations,
    ) -> dict[str, ScalarDraws]:
        """Return the scalars of the `posterior` group: the model's `parameters` and the likelihood's own.

        `scale_names` identifies the parameters that are standard deviations in standardized units.
        """

    def describe_fit(self, values_description: str) -> str:
        """Complete the sentence "It was fitted to ..." of the report, given the preprocessed values."""
        return f"{values_description}, with the {self.name} likelihood"


@dataclass(frozen=True)
class ContinuousLikelihood(Likelihood):
    """Additive noise with scale ``sqrt(dispersion)``, on transformed and standardized values."""

    is_discrete = False
    supports_preprocessing = True
    initial_dispersion = 1.0
    samples_during_warmup = True

    def get_default_config(
        self, transform_name: TransformName, scaling_groups: ScalingGroups
    ) -> PreprocessingConfig:
        return PreprocessingConfig(transform_name).with_scaling_groups(scaling_groups)

    def fit_transformer(
        self,
        values: CellValues,
        config: PreprocessingConfig,
        observations: Observations,
        profile: DataProfile,
    ) -> TargetTransformer:
        index = observations.observed_index
        return fit_transformer(values, config.transform, config.scaling_groups, profile, index)

    def build_training_data(
        self,
        observations: Observations,
        values: CellValues,
        transformer: TargetTransformer,
        noise_modes: Sequence[int],
        mixed_scale_mode: int | None = None,
    ) -> TrainingData:
        standardized_values = transformer.broadcast_to_cells(observations.observed_index).transform(values)
        return TrainingData.from_values(
            observations.scatter_observed(standardized_values),
            noise_modes,
            observations.index,
            modes=observations.modes,
            mixed_scale_mode=mixed_scale_mode,
        )

    def get_link_offset(self, transformer: TargetTransformer) -> float:
        return 0.0

    def transform_observations(self, values: FloatArray, transformer: TargetTransformer) -> FloatArray:
        return transformer.transform(values)

    def inverse_transform_observations(
        self, values: FloatArray, transformer: TargetTransformer
    ) -> FloatArray:
        return transformer.clip_to_bounds(transformer.inverse_transform(values))

    def compute_log_jacobian(self, values: FloatArray, transformer: TargetTransformer) -> FloatArray:
        return transformer.log_abs_det_jacobian(values)

    def compute_precision(self, weights: FloatArray, dispersion: FloatArray) -> FloatArray:
        return weights / dispersion

    def initialize_signal(
        self, values: FloatArray, compute_prior_mean: Callable[[], FloatArray]
    ) -> FloatArray:
        # Zero residuals give equal weights. About a poor initial signal, every cell would be an outlier.
        return values

    def is_noise_learned(self, is_mcmc: bool) -> bool:
        return True

    def build_posterior_scalars(
        self,
        parameters: Mapping[str, ScalarDraws],
        scale_names: Collection[str],
        noise_variance: ScalarDraws,
        noise_multipliers: Sequence[Float[np.ndarray, "chain draw _size"]],
        transformer: TargetTransformer,
        observations: Observations,
    ) -> dict[str, ScalarDraws]:
        """Add `noise_sd`, and convert all standard deviations to the data's unit.

        Where the unit or the noise varies between cells, use its geometric mean over the observed cells.
        """
        storage_indices = np.flatnonzero(observations.observed_mask)
        storage_indices = storage_indices[:: 1 + len(storage_indices) // _JACOBIAN_SAMPLE_SIZE]
        flat_indices = observations.index.to_flat_indices(storage_indices)
        multi_index = observations.index.to_multi_index(storage_indices)

        cell_transformer = transformer.select_cells(flat_indices, observations.shape)
        log_jacobian = cell_transformer.log_abs_det_jacobian(observations.values.ravel()[storage_indices])
        data_unit = np.exp(-log_jacobian.mean())
        mean_log_multiplier = sum(
            np.log(multiplier[..., slice_indices]).mean(-1)
            for multiplier, slice_indices in zip(noise_multipliers, multi_index, strict=True)
        )
        noise_sd = np.sqrt(noise_variance * np.exp(mean_log_multiplier, dtype=float))

        scalars = {"noise_sd": noise_sd * data_unit}
        for name, draws in parameters.items():
            scalars[name] = draws.astype(float) * data_unit if name in scale_names else draws.astype(float)
        return scalars


@dataclass(frozen=True)
class DiscreteLikelihood(Likelihood):
    """A distribution over integers whose mean depends on the signal through a link function.

    The values are fitted as they are. The transformer maps the signal to the mean, and its center is the
    link offset.

    Attributes
    ----------
    link_name : str
        The transform whose inverse maps the signal to the mean.
    marginal_class : type
        The distribution of an observation with the signal integrated out.
    """

    link_name: ClassVar[TransformName]
    marginal_class: ClassVar[type[DiscreteMarginal]]

    is_discrete = True
    supports_preprocessing = False
    initial_dispersion = 0.05
    # Polya-Gamma variables mix slowly for large counts, so the warm-up takes Newton steps.
    samples_during_warmup = False

    def get_default_config(
        self, transform_name: TransformName, scaling_groups: ScalingGroups
    ) -> PreprocessingConfig:
        return PreprocessingConfig(self.link_name)

    def build_link_transformer(
        self, center: FloatArray, upper: float, linear_threshold: FloatArray | None = None
    ) -> TargetTransformer:
        """Return the transformer for a mean in [0, `upper`]. `center` has one axis per mode."""
        shape = (1,) * center.ndim
        return TargetTransformer(
            transform_name=self.link_name,
            transformed_mask=np.ones(shape, bool),
            offset=np.zeros(shape),
            linear_threshold=np.ones(shape) if linear_threshold is None else linear_threshold,
            center=center,
            scale=np.ones(shape),
            lower=np.zeros(shape),
            upper=np.full(shape, upper, float),
        )

    def build_training_data(
        self,
        observations: Observations,
        values: CellValues,
        transformer: TargetTransformer,
        noise_modes: Sequence[int],
        mixed_scale_mode: int | None = None,
    ) -> TrainingData:
        return TrainingData.from_values(
            observations.scatter_observed(values),
            (),
            observations.index,
            modes=observations.modes,
            link_offset=self.get_link_offset(transformer),
        )

    def get_link_offset(self, transformer: TargetTransformer) -> FloatArray:
        return transformer.center

    def transform_observations(self, values: FloatArray, transformer: TargetTransformer) -> FloatArray:
        return values

    def inverse_transform_observations(
        self, values: FloatArray, transformer: TargetTransformer
    ) -> FloatArray:
        return values

    def compute_log_jacobian(self, values: FloatArray, transformer: TargetTransformer) -> float:
        return 0.0

    def compute_precision(self, weights: FloatArray, dispersion: FloatArray) -> FloatArray:
        return weights

    def initialize_signal(
        self, values: FloatArray, compute_prior_mean: Callable[[], FloatArray]
    ) -> FloatArray:
        return compute_prior_mean()

    def is_noise_learned(self, is_mcmc: bool) -> bool:
        # The marginal likelihood identifies a dispersion as it does a noise variance; in-sample fit does not.
        return self.has_dispersion and not is_mcmc

    def build_posterior_scalars(
        self,
        parameters: Mapping[str, ScalarDraws],
        scale_names: Collection[str],
        noise_variance: ScalarDraws,
        noise_multipliers: Sequence[Float[np.ndarray, "chain draw _size"]],
        transformer: TargetTransformer,
        observations: Observations,
    ) -> dict[str, ScalarDraws]:
        """Add `dispersion` if the likelihood has one. Standard deviations stay on the scale of the link."""
        scalars = {name: draws.astype(float) for name, draws in parameters.items()}
        if self.has_dispersion:
            scalars["dispersion"] = np.asarray(noise_variance, float)
        return scalars
