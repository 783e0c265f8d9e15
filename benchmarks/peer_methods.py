"""The completion methods of other libraries, which are imported on use.

Each `complete_with_*` function takes an array with NaN at the missing cells and one hyperparameter, and
returns the completed array.
"""

import warnings
from typing import NamedTuple

import numpy as np

CANDIDATE_RANKS = [2, 4, 8, 16, 32]
CANDIDATE_MODE_COUNT = 2  # IterativeImputer tries this many of the shortest modes
VALIDATION_FRACTION = 0.1


def _complete_with_tensorly(decompose, data, rank):
    observed_mask = ~np.isnan(data)
    scale = np.sqrt(np.nanmean(data**2))
    initial_values = np.where(observed_mask, data, np.nanmean(data)) / scale
    with warnings.catch_warnings(action="ignore"):
        decomposition = decompose(
            initial_values, rank, mask=observed_mask.astype(float), n_iter_max=300, tol=1e-7, random_state=0
        )
    return decomposition.to_tensor() * scale


def complete_with_tensorly_tucker(data, rank):
    from tensorly.decomposition import tucker

    return _complete_with_tensorly(tucker, data, np.minimum(rank, data.shape).tolist())


def complete_with_tensorly_cp(data, rank):
    from tensorly.decomposition import parafac

    return _complete_with_tensorly(parafac, data, rank)


def predict_with_smurff(train_indices, train_values, query_indices, shape, rank):
    """Return the posterior means at `query_indices`, with adaptive noise. Indices are (cell, mode) arrays."""
    import pandas as pd
    import smurff
    from scipy.sparse import coo_matrix

    def build_sparse_tensor(indices, values):
        if len(shape) == 2:  # SMURFF's implementation for matrices is faster
            return coo_matrix((values, indices.T), shape)
        frame = pd.DataFrame(indices.astype(np.int32)).assign(value=values)
        return smurff.SparseTensor(frame, shape=list(shape))

    session = smurff.TrainSession(
        ["normal"] * len(shape), num_latent=rank, burnin=200, nsamples=200, seed=0, verbose=0
    )
    center = train_values.mean()
    scale = train_values.std()
    train_tensor = build_sparse_tensor(train_indices, (train_values - center) / scale)
    query_tensor = build_sparse_tensor(query_indices, np.ones(len(query_indices)))
    session.addTrainAndTest(train_tensor, query_tensor, smurff.AdaptiveNoise(1.0, 1e6))
    session.init()
    while session.step():  # `session.run` would spend time on a progress bar
        pass
    means = {tuple(prediction.coords): prediction.pred_avg for prediction in session.getTestPredictions()}
    return center + scale * np.array([means[tuple(index)] for index in query_indices.tolist()])


def complete_with_smurff(data, rank):
    missing_mask = np.isnan(data)
    completed = data.copy()
    completed[missing_mask] = predict_with_smurff(
        np.argwhere(~missing_mask), data[~missing_mask], np.argwhere(missing_mask), data.shape, rank
    )
    return completed


def complete_with_iterative_imputer(data, feature_mode):
    """Impute the unfolding in which the slices of `feature_mode` are the features. There is no rank."""
    from sklearn.impute import IterativeImputer

    transposed = np.moveaxis(data, feature_mode, -1)
    imputer = IterativeImputer(random_state=0, keep_empty_features=True)
    with warnings.catch_warnings(action="ignore"):
        completed = imputer.fit_transform(transposed.reshape(-1, data.shape[feature_mode]))
    return np.moveaxis(completed.reshape(transposed.shape), -1, feature_mode)


def complete_with_nuts(data, rank):
    """Run NumPyro's NUTS on bayestc's Tucker model."""
    import jax
    from numpyro.infer import MCMC, NUTS

    from bayestc import Tucker

    scale = np.sqrt(np.nanmean(data**2))
    kernel = NUTS(Tucker(ranks=rank).numpyro_model)
    sampler = MCMC(kernel, num_warmup=100, num_samples=100, progress_bar=False)
    sampler.run(jax.random.key(0), data / scale)
    return scale * np.asarray(sampler.get_samples()["signal"]).mean(axis=0)


# The hyperparameter of these methods is tuned. NUTS is too slow for that.
TUNED_METHODS = {
    "TensorLy Tucker": complete_with_tensorly_tucker,
    "TensorLy CP": complete_with_tensorly_cp,
    "SMURFF": complete_with_smurff,
    "IterativeImputer": complete_with_iterative_imputer,
}
FIXED_RANK_METHODS = {
    "TensorLy Tucker": complete_with_tensorly_tucker,
    "TensorLy CP": complete_with_tensorly_cp,
    "SMURFF": complete_with_smurff,
    "NUTS": complete_with_nuts,
}


class TunedCompletion(NamedTuple):
    mean: np.ndarray
    hyperparameter: int
    validation_rmse: float


def tune_and_complete(method, data):
    """Try hyperparameters in order until the validation error increases, and fit all cells with the best."""
    rng = np.random.default_rng(1)
    validation_mask = ~np.isnan(data) & (rng.random(data.shape) < VALIDATION_FRACTION)
    if method is complete_with_iterative_imputer:
        candidates = np.argsort(data.shape)[:CANDIDATE_MODE_COUNT].tolist()
    else:
        candidates = CANDIDATE_RANKS
    errors = []
    for candidate in candidates:
        residuals = (method(np.where(validation_mask, np.nan, data), candidate) - data)[validation_mask]
        errors.append(np.sqrt(np.mean(residuals**2)))
        if not errors[-1] <= min(errors):  # also true for NaN
            break
    best_index = int(np.nanargmin(errors))
    return TunedCompletion(method(data, candidates[best_index]), candidates[best_index], errors[best_index])
