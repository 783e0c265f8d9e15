"""The IBP Tucker-1 model, in which the slices of one mode are sums of shared binary features."""

from bayestc.models.ibp.model import IBPTucker

__all__ = ["IBPTucker"]
