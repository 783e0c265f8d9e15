"""The base class of all models: structure and priors, with no inference logic."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bayestc.data.training import TrainingData
from bayestc.models.posterior import Posterior

type State = Any  # a pytree that only its own term or algorithm interprets

TERM_CLASSES: dict[str, type[Term]] = {}


class Term:
    """A model of the noise-free signal.

    A subclass is a frozen dataclass whose fields are its hyperparameters. Defining one that sets `name`
    registers it, so that a saved result can refer to it.

    Attributes
    ----------
    name : str
        Identifier that ``complete(model=...)`` accepts and that results store.
    posterior_class : type
        The `Posterior` subclass that represents a fit of this term.
    preserves_zero : bool
        Whether shifting the data changes the term's structure. If so, untransformed data that has one overall
        scale is not centered if its range includes 0.
    """

    name: ClassVar[str]
    posterior_class: ClassVar[type[Posterior]]
    preserves_zero: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            return
        # Rerunning a notebook cell replaces a user's class, but a built-in model is never replaced.
        registered = TERM_CLASSES.get(cls.name)
        if registered is None or not _is_builtin(registered):
            TERM_CLASSES[cls.name] = cls

    @classmethod
    def get_title(cls) -> str:
        """Return the name that the report shows."""
        return f"{cls.name} model"

    def align_to_labels(self, template: xr.DataArray) -> Self:
        """Return this term with any labeled hyperparameters in the order of the labels of `template`."""
        return self

    def get_feature_names(self) -> Mapping[str, Sequence[str]]:
        """Return the names of the features of each dimension that has named features."""
        return {}

    def list_candidates(self, data: TrainingData) -> Sequence[Self]:
        """Return one term for each value of the hyperparameters that validation selects.

        The first is used if there is no validation set. Raises ValueError if a hyperparameter is
        incompatible with `data`.
        """
        return [self]

    def check_numpyro_model(self) -> None:
        """Raise TypeError if `numpyro_model` overrides a built-in one, whose algorithm would ignore it."""
        defining_classes = [cls for cls in type(self).__mro__ if "numpyro_model" in vars(cls)]
        builtin_class = next(filter(_is_builtin, defining_classes), None)
        if builtin_class is not None and builtin_class is not defining_classes[0]:
            raise TypeError(
                f"{type(self).__name__} overrides `numpyro_model`, but kernel() and complete() fit only "
                f"{builtin_class.__name__}.numpyro_model. Sample the override with a NumPyro kernel such as "
                "NUTS or DiscreteHMCGibbs, or derive the model from bayestc.GibbsTerm. If it adds only "
                "deterministic sites, rename the method and pass it to numpyro.infer.Predictive."
            )

    def get_config(self) -> dict[str, Any]:
        """Return the constructor arguments under the keys that a result stores as JSON.

        Built-in models override this with literal keys, which are part of the file format.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Invert `get_config`. JSON has converted tuples and arrays to lists."""
        return cls(**config)

    def format_options(self) -> str:
        """Format the scalar hyperparameters that differ from their defaults as keyword arguments."""
        defaults = {field.name: field.default for field in fields(self)}  # type: ignore[arg-type]
        return ", ".join(
            f"{name}={value!s}"
            for name, value in self.get_config().items()
            if np.isscalar(value) and value != defaults.get(name)
        )


def _is_builtin(term_class: type) -> bool:
    return term_class.__module__.startswith("bayestc.")
