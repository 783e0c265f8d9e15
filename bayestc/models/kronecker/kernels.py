"""The kernels of one mode, as functions, so that they extend to slices outside the training data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist

_LENGTHSCALE_RATIO = 2.5  # approximate ratio of consecutive lengthscales
_MAX_LENGTHSCALE_COUNT = 9
_MAX_SHARPNESS = 100
_DECAY_MULTIPLIER = 3  # a periodic kernel decays over this many periods, or this many spans

type Distances = Float[np.ndarray, "*shape"]
type StationaryKernel = Callable[[Distances], Float[np.ndarray, "*shape"]]


@dataclass(frozen=True)
class ExponentialKernel:
    lengthscale: float

    def __call__(self, distances: Distances) -> Float[np.ndarray, "*shape"]:
        return np.exp(-distances / self.lengthscale)


@dataclass(frozen=True)
class SquaredExponentialKernel:
    lengthscale: float

    def __call__(self, distances: Distances) -> Float[np.ndarray, "*shape"]:
        return np.exp(-((distances / self.lengthscale) ** 2) / 2)


@dataclass(frozen=True)
class LocallyPeriodicKernel:
    """The product of a periodic kernel and an exponential kernel."""

    period: float
    sharpness: float
    decay_lengthscale: float

    def __call__(self, distances: Distances) -> Float[np.ndarray, "*shape"]:
        squared_sine = np.sin(np.pi * distances / self.period) ** 2
        return np.exp(-self.sharpness * squared_sine - distances / self.decay_lengthscale)


IDENTITY_KERNEL_NAME = "identity"
CONSTANT_KERNEL_NAME = "constant"
_LINEAR_KERNEL_NAME = "feature_linear"
_FEATURE_DISTANCE_KERNELS: dict[str, StationaryKernel] = {
    "feature_exponential": ExponentialKernel(1.0),
    **{
        f"feature_squared_exponential_{index}": SquaredExponentialKernel(lengthscale)
        for index, lengthscale in enumerate([0.15, 0.4, 1.0, 2.5, 6.0])
    },
}


@dataclass(frozen=True)
class KernelDictionary:
    """The kernels that a mode's covariance combines. An unordered mode has only the identity and constant."""

    positions: Float[np.ndarray, " size"] | None = None
    spacing: float = 1.0  # the shortest lengthscale
    span: float = 1.0  # the longest lengthscale
    periods: tuple[float, ...] = ()
    features: Float[np.ndarray, "size feature"] | None = None

    @property
    def kernel_names(self) -> list[str]:
        """The names in the order of the weights. That order is part of the file format."""
        names = [IDENTITY_KERNEL_NAME, CONSTANT_KERNEL_NAME, *self.stationary_kernels]
        if self.features is not None:
            names += [_LINEAR_KERNEL_NAME, *_FEATURE_DISTANCE_KERNELS]
        return names

    @property
    def stationary_kernels(self) -> dict[str, StationaryKernel]:
        """Rough and smooth kernels at every lengthscale, then periodic ones that decay quickly or slowly."""
        if self.positions is None:
            return {}
        kernels: dict[str, StationaryKernel] = {}
        interval_count = np.log(self.span / self.spacing) / np.log(_LENGTHSCALE_RATIO)
        lengthscale_count = int(np.clip(interval_count, 1, _MAX_LENGTHSCALE_COUNT - 1)) + 1
        for index, lengthscale in enumerate(np.geomspace(self.spacing, self.span, lengthscale_count)):
            kernels[f"exponential_{index}"] = ExponentialKernel(lengthscale)
            kernels[f"squared_exponential_{index}"] = SquaredExponentialKernel(lengthscale)
        for index, period in enumerate(self.periods):
            sharpnesses = {"smooth": 1.0, "sharp": min((period / self.spacing) ** 2 / 2, _MAX_SHARPNESS)}
            decays = {"local": _DECAY_MULTIPLIER * period, "global": _DECAY_MULTIPLIER * self.span}
            for sharpness_name, decay_name in product(sharpnesses, decays):
                kernels[f"periodic_{index}_{sharpness_name}_{decay_name}"] = LocallyPeriodicKernel(
                    period, sharpnesses[sharpness_name], decays[decay_name]
                )
        return kernels

    def evaluate_feature_kernels(
        self, features: Float[np.ndarray, "row feature"]
    ) -> Iterator[tuple[str, Float[np.ndarray, "row row"]]]:
        """Yield each kernel's name and matrix on `features`, standardized like the training features."""
        assert self.features is not None
        scale = self.features.std(axis=0) * np.sqrt(features.shape[1])
        standardized = (features - self.features.mean(axis=0)) / np.where(scale > 0, scale, np.inf)
        yield _LINEAR_KERNEL_NAME, standardized @ standardized.T
        distances = cdist(standardized, standardized)
        for name, kernel in _FEATURE_DISTANCE_KERNELS.items():
            yield name, kernel(distances)

    def stack_kernels(
        self, kernels: dict[str, Float[np.ndarray, "*shape"]]
    ) -> Float[np.ndarray, "kernel *shape"]:
        """Stack evaluated kernels in the order of the weights."""
        return np.array([kernels[name] for name in self.kernel_names])

    def label_weights(self, weights: Float[np.ndarray, " kernel"]) -> dict[str, float]:
        """Map each kernel's name to its weight."""
        return dict(zip(self.kernel_names, weights, strict=True))
