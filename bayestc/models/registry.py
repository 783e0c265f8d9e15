"""Lookup of models by name."""

from collections.abc import Sequence

from bayestc.models.base import TERM_CLASSES, Term
from bayestc.models.ibp import IBPTucker
from bayestc.models.kronecker import Kronecker
from bayestc.models.pseudo_bayes import PseudoBayes
from bayestc.models.tucker import Tucker

BUILTIN_MODELS: tuple[type[Term], ...] = (IBPTucker, PseudoBayes, Tucker, Kronecker)
# In the order of the search: the first selects the preprocessing, and the others challenge it.
_AUTO_MODELS: tuple[type[Term], ...] = (Kronecker, Tucker)


def resolve_models(model: str | Term) -> Sequence[Term]:
    """Return the terms that the `model` argument of `complete` specifies."""
    if isinstance(model, Term):
        if not isinstance(model, TERM_CLASSES.get(getattr(model, "name", ""), ())):
            raise ValueError(
                f"`model` is {model!r}, whose class has no `name` or shares it with another class. "
                "Set the class attribute `name` to a unique string."
            )
        model.check_numpyro_model()
        return [model]
    if model == "auto":
        return [term_class() for term_class in _AUTO_MODELS]
    if isinstance(model, str) and model in TERM_CLASSES:
        return resolve_models(TERM_CLASSES[model]())
    raise ValueError(
        f"Unknown model {model!r}. Use 'auto', one of {[term_class.name for term_class in BUILTIN_MODELS]}, "
        "or an instance such as Tucker()."
    )


def get_term_class(name: str) -> type[Term]:
    """Return the class of the model that a result names."""
    if name not in TERM_CLASSES:
        raise ValueError(
            f"This result was fitted with the user-defined model {name!r}, which is not defined in this "
            "process. Import or define its class first."
        )
    return TERM_CLASSES[name]
