"""Bayesian tensor completion: impute the missing cells of multi-way data, with calibrated intervals.

Importing the package registers the ``bayestc`` accessor of `xarray.DataTree`. Every other module, and JAX
with it, is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import xarray as xr

if TYPE_CHECKING:
    from bayestc.api import complete
    from bayestc.data.sparse import SparseTensor
    from bayestc.imputer import TensorImputer as TensorImputer
    from bayestc.models.gibbs import GibbsTerm
    from bayestc.models.ibp import IBPTucker
    from bayestc.models.kronecker import Kronecker
    from bayestc.models.pseudo_bayes import PseudoBayes, pseudo_bayes_cost
    from bayestc.models.tucker import Tucker
    from bayestc.pooling import pool
    from bayestc.results.accessor import CompletionAccessor
    from bayestc.results.comparison import compare
    from bayestc.results.diagnostics import CompletionWarning
    from bayestc.tables import from_table

# TensorImputer is omitted so that `import *` works without the optional scikit-learn.
__all__ = [
    "CompletionWarning",
    "GibbsTerm",
    "IBPTucker",
    "Kronecker",
    "PseudoBayes",
    "SparseTensor",
    "Tucker",
    "compare",
    "complete",
    "from_table",
    "pool",
    "pseudo_bayes_cost",
]

_DEFINING_MODULES = {
    "CompletionWarning": "results.diagnostics",
    "GibbsTerm": "models.gibbs",
    "IBPTucker": "models.ibp",
    "Kronecker": "models.kronecker",
    "PseudoBayes": "models.pseudo_bayes",
    "SparseTensor": "data.sparse",
    "TensorImputer": "imputer",
    "Tucker": "models.tucker",
    "compare": "results.comparison",
    "complete": "api",
    "from_table": "tables",
    "pool": "pooling",
    "pseudo_bayes_cost": "models.pseudo_bayes",
}


def __getattr__(name: str) -> Any:
    if name == "tables":
        return import_module("bayestc.tables")
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'bayestc' has no attribute {name!r}")
    return getattr(import_module(f"bayestc.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


@xr.register_datatree_accessor("bayestc")
def _create_accessor(tree: xr.DataTree) -> CompletionAccessor:
    from bayestc.results.accessor import CompletionAccessor

    return CompletionAccessor(tree)
