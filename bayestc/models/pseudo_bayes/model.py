"""The hyperparameters of the pseudo-Bayesian model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, ClassVar, Self

from bayestc.data.training import TrainingData
from bayestc.models.base import Term
from bayestc.models.posterior import Posterior
from bayestc.models.pseudo_bayes.posterior import PseudoBayesPosterior

_MAX_MODE_SIZE = 4096


@dataclass(frozen=True)
class PseudoBayes(Term):
    """Chen and Song's pseudo-Bayesian model, which minimizes their cost over one covariance per mode.

    The trade-off nu of the cost decreases at every iteration, until the validation loss stops improving. That
    loss also selects the ranks. Without a validation set, 10% of the observed cells are held out for these
    two decisions and restored before the final iterations. The noise is estimated independently of nu.

    The model supports dense data with a Gaussian likelihood and at most 4,096 slices per mode.

    Parameters
    ----------
    initial_nu : float, default 0.05
        The trade-off at the first iteration, for data that is standardized to a root mean square of 1.
    decay : float, default 0.97
        The factor by which each iteration multiplies nu, in (0, 1]. A value of 1 keeps nu fixed.

    Raises
    ------
    ValueError
        If `initial_nu` is not a positive finite number, or if `decay` is not in (0, 1].

    See Also
    --------
    pseudo_bayes_cost : The cost that this model minimizes.

    Examples
    --------
    Pass an instance as the `model` of `bayestc.complete`.

    >>> import bayestc
    >>> bayestc.PseudoBayes(decay=1)
    PseudoBayes(initial_nu=0.05, decay=1.0)
    """

    initial_nu: float = 0.05
    decay: float = 0.97

    name: ClassVar[str] = "pseudo_bayes"
    posterior_class: ClassVar[type[Posterior]] = PseudoBayesPosterior

    def __post_init__(self) -> None:
        if not (isinstance(self.initial_nu, Real) and 0 < self.initial_nu < inf):
            raise ValueError(f"`initial_nu` is {self.initial_nu!r}. Pass a finite number above 0.")
        if not (isinstance(self.decay, Real) and 0 < self.decay <= 1):
            raise ValueError(f"`decay` is {self.decay!r}. Pass a number above 0 and at most 1.")
        object.__setattr__(self, "initial_nu", float(self.initial_nu))
        object.__setattr__(self, "decay", float(self.decay))

    @classmethod
    def get_title(cls) -> str:
        return "pseudo-Bayesian model"

    def list_candidates(self, data: TrainingData) -> Sequence[Self]:
        for mode in data.modes:
            if mode.size > _MAX_MODE_SIZE:
                raise ValueError(
                    f"Mode {mode.name!r} has {mode.size} slices, but PseudoBayes supports at most "
                    f"{_MAX_MODE_SIZE}, because every iteration decomposes a full covariance for each mode. "
                    "Use another model."
                )
        return [self]

    def get_config(self) -> dict[str, Any]:
        return {"initial_nu": self.initial_nu, "decay": self.decay}
