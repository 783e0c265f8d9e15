"""Predictive distributions with known parameters."""

import numpy as np

from bayestc.likelihoods.registry import get_likelihood
from bayestc.predictive.factory import create_distribution
from bayestc.preprocessing.transforms import TargetTransformer


def make_distribution(likelihood_name, transformer, location, signal_sd, noise_sd):
    location = np.atleast_1d(location).astype(float)
    return create_distribution(
        get_likelihood(likelihood_name),
        transformer,
        location=location,
        signal_sd=np.full_like(location, signal_sd),
        noise_sd=np.full_like(location, noise_sd),
    )


def make_count_distribution(log_rates, signal_sd, dispersion):
    transformer = get_likelihood("count").build_link_transformer(np.zeros(1), np.inf, np.full(1, 2e6))
    return make_distribution("count", transformer, log_rates, signal_sd, np.sqrt(dispersion))


def make_binary_distribution(logits, signal_sd):
    transformer = get_likelihood("binary").build_link_transformer(np.zeros(1), upper=1)
    return make_distribution("binary", transformer, logits, signal_sd, noise_sd=1)


def make_identity_transformer(lower=-np.inf):
    return TargetTransformer(
        transform_name="none",
        transformed_mask=np.ones(1, bool),
        offset=np.zeros(1),
        linear_threshold=np.ones(1),
        center=np.zeros(1),
        scale=np.ones(1),
        lower=np.full(1, lower),
        upper=np.full(1, np.inf),
    )
