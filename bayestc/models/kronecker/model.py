"""The structure and priors of the Kronecker Gaussian process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import ArrayLike, Float

from bayestc.data.features import align_feature_rows, get_feature_names
from bayestc.data.modes import MIN_ORDERED_SIZE, Mode, find_axis
from bayestc.data.training import TrainingData, WeightedObservations
from bayestc.likelihoods.registry import DEFAULT_LIKELIHOOD
from bayestc.linalg.tensor import unfold_on_host
from bayestc.models.base import Term
from bayestc.models.kronecker.blocks import get_block_modes
from bayestc.models.kronecker.covariance import MAX_DENSE_SIZE, has_dense_covariance, init_covariance
from bayestc.models.kronecker.missingness import MissingnessPattern
from bayestc.models.kronecker.positions import detect_periods
from bayestc.models.kronecker.posterior import KroneckerPosterior
from bayestc.models.kronecker.state import HyperparameterState
from bayestc.models.posterior import Posterior

KERNEL_TYPES = ("auto", "smooth", "periodic", "unordered")
_MAX_SIZE_WITH_FEATURES = 4000
_PERIOD_TOLERANCE = 0.05  # relative difference within which a detected period duplicates a calendar period
# Beyond these limits, validation does not try independent blocks.
_MAX_BLOCK_COUNT = 12
_MAX_EIGENDECOMPOSITION_FLOPS = 5e8


@dataclass(frozen=True)
class Kronecker(Term):
    """A Gaussian process whose covariance is the Kronecker product of one estimated covariance per mode.

    Each covariance is shrunk toward a mixture of kernels. The covariances are estimated by empirical Bayes,
    and the draws are independent given those estimates. A mode is identified by its name or its index.

    Parameters
    ----------
    kernels : mapping of mode to str or float, optional
        ``"smooth"``, ``"periodic"``, ``"unordered"``, or a period in the unit of the labels (days, for
        dates). By default (``"auto"``), numbers and dates get smooth kernels and the periods of the calendar
        and of the data's autocorrelation, and identifiers and other labels are unordered.
    features : mapping of mode to array_like, optional
        Covariates with one row per slice, such as the coordinates of each station. A DataFrame, Series or
        DataArray is aligned with the mode by label, and an array by position. The mode may have at most
        4,000 slices.
    shrinkage : float, default 1.0
        The strength with which each covariance is shrunk toward its kernels, in fibres per slice of the mode.
    separate : bool, optional
        Whether slices in different units, such as the tests of a laboratory, are independent and each have
        their own covariances. By default validation decides.

    Raises
    ------
    ValueError
        If a kernel is unknown, or `shrinkage` is not a positive, finite number.

    Examples
    --------
    >>> import bayestc
    >>> model = bayestc.Kronecker(kernels={"station": "unordered", "day": 7}, shrinkage=2.0)
    >>> model.kernels["day"], model.shrinkage
    (7, 2.0)

    Pass an instance, or the name for the defaults, to `bayestc.complete`:

    >>> import numpy as np
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2, 3, 1] = np.nan
    >>> idata = bayestc.complete(data, model="kronecker", validation=0)
    >>> idata["factors"]["covariance_0"].shape
    (6, 6)
    """

    kernels: Mapping[str | int, str | float] = field(default_factory=dict)
    features: Mapping[str | int, Any] = field(default_factory=dict, compare=False)
    shrinkage: float = 1.0
    separate: bool | None = None

    name: ClassVar[str] = "kronecker"
    posterior_class: ClassVar[type[Posterior]] = KroneckerPosterior

    def __post_init__(self) -> None:
        for mode, kernel in self.kernels.items():
            if kernel not in KERNEL_TYPES and not _is_positive_finite(kernel):
                raise ValueError(
                    f"Unknown kernel {kernel!r} for mode {mode!r} in `kernels`. Use one of {KERNEL_TYPES}, "
                    "or a positive period."
                )
        if not _is_positive_finite(self.shrinkage):
            raise ValueError(f"`shrinkage` is {self.shrinkage!r}. Pass a positive, finite number, such as 1.")

    def numpyro_model(
        self,
        covariances: Sequence[Float[ArrayLike, "_size _size"]],
        data: Float[ArrayLike, "*shape"] | None = None,
        noise_variance: float = 1.0,
        likelihood: str = DEFAULT_LIKELIHOOD.name,
    ) -> None:
        """The NumPyro model with fixed covariances. Its sites are ``core``, ``signal`` and ``data``.

        Parameters
        ----------
        covariances : sequence of array_like
            One square covariance matrix per mode.
        data : array_like, optional
            The observations, with NaN at the missing cells. The site ``data`` is then the vector of the
            observed cells in row-major order. By default it is a sample of the whole tensor.
        noise_variance : float, default 1.0
            The variance, or squared scale, of a continuous likelihood.
        likelihood : str, optional
            The name of the likelihood. The default is the Gaussian one.

        Raises
        ------
        ValueError
            If `likelihood` is unknown.

        Examples
        --------
        >>> import numpy as np
        >>> from numpyro import handlers
        >>> import bayestc
        >>> model = handlers.seed(bayestc.Kronecker().numpyro_model, rng_seed=0)
        >>> trace = handlers.trace(model).get_trace([np.eye(3), np.eye(2)])
        >>> trace["data"]["value"].shape
        (3, 2)
        """
        from bayestc.models.kronecker.generative import sample_sites  # NumPyro is slow to import

        sample_sites(covariances, data, noise_variance, likelihood)

    @classmethod
    def get_title(cls) -> str:
        return "Kronecker Gaussian process"

    def get_config(self) -> dict[str, Any]:
        feature_names = self.get_feature_names()
        return {
            "kernels": dict(self.kernels),
            "features": dict(self.features),
            "shrinkage": self.shrinkage,
            "separate": self.separate,
            **({"feature_names": feature_names} if feature_names else {}),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        named_features = {
            dim: pd.DataFrame(config["features"][dim], columns=names)
            for dim, names in config.get("feature_names", {}).items()
        }
        return cls(
            kernels=config["kernels"],
            features={**config["features"], **named_features},
            shrinkage=config["shrinkage"],
            separate=config["separate"],
        )

    def align_to_labels(self, template: xr.DataArray) -> Self:
        dims = [str(dim) for dim in template.dims]
        aligned_features: dict[str | int, Any] = {}
        for mode, features in self.features.items():
            axis = find_axis(dims, mode)
            aligned_features[dims[axis]] = align_feature_rows(features, template, template.dims[axis])
        return replace(self, features=aligned_features)

    def get_feature_names(self) -> Mapping[str, Sequence[str]]:
        return {
            str(mode): names
            for mode, features in self.features.items()
            if (names := get_feature_names(features))
        }

    def list_candidates(self, data: TrainingData) -> Sequence[Self]:
        self._resolve_kernels(data)  # raises if a mode is unknown
        features = self._resolve_features(data)
        if data.mixed_scale_mode is None:
            if self.separate:
                raise ValueError(
                    "separate=True requires a mode whose slices are on different scales, and the data has "
                    "none. Omit `separate`."
                )
            return [self]

        mode = data.modes[data.mixed_scale_mode]
        has_features = data.mixed_scale_mode in features
        if self.separate and has_features:
            raise ValueError(
                f"separate=True cannot be combined with features for mode {mode.name!r}: separate=True "
                f"models the slices of that mode as independent. Set separate=False, or remove {mode.name!r} "
                "from `features`."
            )
        if self.separate is not None or has_features:
            return [self]

        flops = mode.size * sum(min(size, MAX_DENSE_SIZE) ** 3 for size in data.shape)
        is_affordable = mode.size <= _MAX_BLOCK_COUNT and flops <= _MAX_EIGENDECOMPOSITION_FLOPS
        if is_affordable and len(data.shape) > 2:
            return [self, replace(self, separate=True)]
        return [self]

    def get_independent_mode(self, data: TrainingData) -> int | None:
        """Return the mode whose slices are independent blocks, or None if the tensor is one block."""
        return data.mixed_scale_mode if self.separate else None

    def init_block_state(self, data: TrainingData, observations: WeightedObservations) -> HyperparameterState:
        """Return the initial hyperparameters of the block of `data` that has these `observations`."""
        modes = get_block_modes(data.modes, self.get_independent_mode(data))
        kernels = self._resolve_kernels(data)
        features = self._resolve_features(data)
        has_matrix_basis = [
            has_dense_covariance(mode.size, features.get(axis)) for axis, mode in enumerate(modes)
        ]
        missingness = MissingnessPattern.from_weights(np.asarray(observations.weights), has_matrix_basis)

        covariances = []
        for axis, mode in enumerate(modes):
            kernel = kernels.get(axis, "auto")
            positions = _select_positions(kernel, mode)
            periods = _select_periods(kernel, mode, positions, observations, axis)
            slice_weights = missingness.marginal_weights[axis].astype(float)
            covariances.append(init_covariance(slice_weights, positions, periods, features.get(axis)))
        return HyperparameterState.from_covariances(covariances, missingness, observations)

    def _resolve_kernels(self, data: TrainingData) -> dict[int, str | float]:
        return {data.get_axis(mode): kernel for mode, kernel in self.kernels.items()}

    def _resolve_features(self, data: TrainingData) -> dict[int, Float[np.ndarray, "_size _feature"]]:
        features_by_axis = {}
        for mode, features in self.features.items():
            axis = data.get_axis(mode)
            features_by_axis[axis] = _validate_features(features, data.modes[axis])
        return features_by_axis


def _is_positive_finite(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _validate_features(input_features: Any, mode: Mode) -> Float[np.ndarray, "size feature"]:
    features = np.asarray(input_features, float)
    if features.ndim not in (1, 2) or len(features) != mode.size:
        raise ValueError(
            f"`features` for mode {mode.name!r} has shape {features.shape}. Pass a vector or a matrix with "
            f"{mode.size} rows, in the order of the mode's labels."
        )
    if not np.isfinite(features).all():
        raise ValueError(f"`features` for mode {mode.name!r} contains NaN or infinity. Pass finite numbers.")
    if mode.size > _MAX_SIZE_WITH_FEATURES:
        raise ValueError(
            f"`features` supports modes of at most {_MAX_SIZE_WITH_FEATURES} slices, but mode {mode.name!r} "
            f"has {mode.size}. Remove it from `features`."
        )
    return features.reshape(mode.size, -1)


def _select_positions(kernel: str | float, mode: Mode) -> Float[np.ndarray, " size"] | None:
    """Return None for an unordered mode. An explicit kernel orders numbers by value, and text by index."""
    if kernel == "unordered" or mode.size < MIN_ORDERED_SIZE:
        return None
    if kernel != "auto" and mode.positions is None:
        has_numeric_labels = mode.identifier_positions is not None
        return mode.identifier_positions if has_numeric_labels else np.arange(mode.size, dtype=float)
    return mode.positions


def _select_periods(
    kernel: str | float,
    mode: Mode,
    positions: Float[np.ndarray, " size"] | None,
    observations: WeightedObservations,
    axis: int,
) -> list[float]:
    """Return an explicit period, or else the calendar periods followed by those detected in the data."""
    if not isinstance(kernel, str):
        return [float(kernel)]
    if positions is None or kernel == "smooth":
        return []
    values = unfold_on_host(observations.values, axis)
    weights = unfold_on_host(observations.weights, axis)
    additional_periods = [
        period
        for period in detect_periods(values, weights > 0, positions)
        if all(abs(period / calendar_period - 1) > _PERIOD_TOLERANCE for calendar_period in mode.periods)
    ]
    return [*mode.periods, *additional_periods]
