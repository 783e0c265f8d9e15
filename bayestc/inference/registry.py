"""The algorithm that fits each class of term."""

from bayestc.inference.base import Algorithm
from bayestc.inference.empirical_bayes.kronecker import KroneckerEmpiricalBayes
from bayestc.inference.empirical_bayes.pseudo_bayes import PseudoBayesMAP
from bayestc.inference.gibbs.base import Gibbs
from bayestc.inference.gibbs.ibp import IBPGibbs
from bayestc.inference.gibbs.tucker import TuckerGibbs
from bayestc.models.base import Term
from bayestc.models.gibbs import GibbsTerm
from bayestc.models.ibp import IBPTucker
from bayestc.models.kronecker import Kronecker
from bayestc.models.pseudo_bayes import PseudoBayes
from bayestc.models.tucker import Tucker

_ALGORITHMS: dict[type[Term], type[Algorithm]] = {
    GibbsTerm: Gibbs,
    IBPTucker: IBPGibbs,
    Kronecker: KroneckerEmpiricalBayes,
    PseudoBayes: PseudoBayesMAP,
    Tucker: TuckerGibbs,
}


def get_algorithm_class(term_class: type[Term]) -> type[Algorithm]:
    """Return the algorithm of `term_class`, or of its nearest base class that has one."""
    for base_class in term_class.__mro__:
        if base_class in _ALGORITHMS:
            return _ALGORITHMS[base_class]
    raise TypeError(
        f"`model` has the class {term_class.__name__}, which no algorithm can fit. "
        "Derive it from bayestc.GibbsTerm."
    )


def create_algorithm(term: Term) -> Algorithm:
    return get_algorithm_class(type(term))(term)
