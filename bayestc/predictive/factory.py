"""Create the predictive distribution that matches a likelihood."""

from dataclasses import replace

from bayestc.likelihoods.base import Likelihood
from bayestc.predictive.continuous import ContinuousDistribution
from bayestc.predictive.discrete import DiscreteDistribution
from bayestc.predictive.distribution import PredictiveDistribution
from bayestc.predictive.residual_quantiles import ResidualQuantileMap
from bayestc.preprocessing.transforms import FloatArray, TargetTransformer


def create_distribution(
    likelihood: Likelihood,
    transformer: TargetTransformer,
    *,
    location: FloatArray,
    signal_sd: FloatArray,
    noise_sd: FloatArray,
    predictive_scale: FloatArray | None = None,
    residual_map: ResidualQuantileMap | None = None,
) -> PredictiveDistribution:
    """Create a distribution. `predictive_scale` and `residual_map` default to their uncalibrated values."""
    if residual_map is None:
        residual_map = ResidualQuantileMap.from_likelihood(likelihood)
    distribution_class: type[PredictiveDistribution] = (
        DiscreteDistribution if likelihood.is_discrete else ContinuousDistribution
    )
    distribution = distribution_class(
        likelihood=likelihood,
        transformer=transformer,
        location=location,
        signal_sd=signal_sd,
        noise_sd=noise_sd,
        predictive_scale=signal_sd,  # placeholder, since the default is a property of the instance
        residual_map=residual_map,
    )
    if predictive_scale is None:
        predictive_scale = distribution.uncalibrated_scale
    return replace(distribution, predictive_scale=predictive_scale)
