"""The Bayesian Tucker model, which is sampled by blocked Gibbs."""

from bayestc.models.tucker.model import Tucker

__all__ = ["Tucker"]
