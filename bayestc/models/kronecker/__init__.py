"""The Gaussian process with one estimated covariance per mode."""

from bayestc.models.kronecker.model import Kronecker

__all__ = ["Kronecker"]
