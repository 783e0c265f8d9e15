"""The Tucker decomposition of the posterior mean."""

import numpy as np
from tensorly.decomposition import tucker
from tensorly.tucker_tensor import TuckerTensor

from bayestc.results.reader import DenseResultReader

_MAX_ITERATION_COUNT = 3


def decompose_posterior_mean(reader: DenseResultReader) -> TuckerTensor:
    """Decompose the posterior mean at the fitted ranks. Factors are not identified, so cannot be averaged.

    The intercept and each stage of scaling may add one to every rank. The ranks are increased only until the
    approximation error is within the posterior standard deviation.
    """
    settings = reader.settings
    fitted_ranks = reader.structure.ranks
    if fitted_ranks is None:
        raise ValueError(f"model={settings.model_name!r} has no Tucker ranks. Fit with model='tucker'.")
    if settings.transform_name != "none":
        raise ValueError(
            f"This fit has low rank only after transform={settings.transform_name!r}. "
            "Fit with transform='none'."
        )

    mean = reader.distribution.compute_signal_quantile(0.5)  # without a transform, the signal is symmetric
    signal_sd = reader.distribution.compute_moments().signal_sd
    max_extra_rank = 1 + len(settings.scaling_groups)
    for extra_rank in range(max_extra_rank + 1):
        ranks = np.minimum(np.add(fitted_ranks, extra_rank), mean.shape).tolist()
        decomposition = tucker(mean, ranks, n_iter_max=_MAX_ITERATION_COUNT, random_state=0)
        if np.linalg.norm(decomposition.to_tensor() - mean) <= np.linalg.norm(signal_sd):
            break
    return decomposition
