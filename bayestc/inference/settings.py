"""The keyword arguments of `complete` that configure a fit, validated before any computation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import jax

from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm, SamplerConfig
from bayestc.likelihoods.registry import check_likelihood_name
from bayestc.preprocessing.profile import Bounds
from bayestc.preprocessing.search_space import ScaleSpec

MAX_VALIDATION_FRACTION = 0.5


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `bayestc.complete`. Error messages use its parameter names."""

    seed: int = 0
    chain_count: int | None = None
    warmup_count: int | None = None
    draw_count: int | None = None
    progress: bool | None = None
    transform: str = "auto"
    scale: ScaleSpec = "auto"
    bounds: Bounds | None = None
    validation_fraction: float = 0.1
    calibrate: bool = True
    likelihood: str = "auto"
    checkpoint_path: str | os.PathLike[str] | None = None
    devices: Sequence[jax.Device] | None = None

    def __post_init__(self) -> None:
        check_likelihood_name(self.likelihood)
        _check_integer("seed", self.seed, minimum=0)
        for name, count, minimum in (
            ("chains", self.chain_count, 1),
            ("warmup", self.warmup_count, 1),
            ("draws", self.draw_count, 2),
        ):
            if count is not None:
                _check_integer(name, count, minimum)
        fraction = self.validation_fraction
        if not (isinstance(fraction, Real) and 0 <= fraction <= MAX_VALIDATION_FRACTION):
            raise ValueError(
                f"`validation` is {fraction!r}. Pass the fraction of observed cells to hold out, from 0 to "
                f"{MAX_VALIDATION_FRACTION}."
            )
        if self.devices is not None:
            self._check_devices()

    def _check_devices(self) -> None:
        is_device_list = isinstance(self.devices, Sequence) and all(
            isinstance(device, jax.Device) for device in self.devices
        )
        if not (is_device_list and self.devices):
            raise ValueError(
                f"`split_over` is {self.devices!r}. Pass a non-empty list of devices, such as jax.devices()."
            )
        if self.checkpoint_path is not None:
            raise ValueError("`checkpoint` cannot be combined with `split_over`. Omit one of them.")

    def get_reproducibility_settings(self) -> dict[str, Any]:
        """Return the settings that affect the result, by their parameter names in `complete`."""
        return {
            "seed": self.seed,
            "chains": self.chain_count,
            "warmup": self.warmup_count,
            "draws": self.draw_count,
            "transform": self.transform,
            "scale": self.scale,
            "bounds": self.bounds,
            "validation": self.validation_fraction,
            "calibrate": self.calibrate,
            "likelihood": self.likelihood,
        }

    def get_sampler_config(self, algorithm: Algorithm, data: TrainingData) -> SamplerConfig:
        """Return the requested counts, with the defaults of `algorithm` for those not specified."""
        default = algorithm.get_default_sampler_config(data)
        return SamplerConfig(
            chain_count=self.chain_count or default.chain_count,
            warmup_count=self.warmup_count or default.warmup_count,
            draw_count=self.draw_count or default.draw_count,
        )


def _check_integer(name: str, value: Any, minimum: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise ValueError(f"`{name}` is {value!r}. Pass an integer of at least {minimum}.")
