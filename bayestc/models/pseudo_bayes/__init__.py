"""Chen and Song's pseudo-Bayesian completion: MAP estimates of the mode covariances."""

from bayestc.models.pseudo_bayes.cost import pseudo_bayes_cost
from bayestc.models.pseudo_bayes.model import PseudoBayes

__all__ = ["PseudoBayes", "pseudo_bayes_cost"]
