"""`complete`, the entry point of the library."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import xarray as xr
from threadpoolctl import threadpool_limits

from bayestc.data.input_checks import validate_observations
from bayestc.data.sentinels import Sentinels, mask_sentinels
from bayestc.inference.memory import check_input_memory
from bayestc.inference.settings import Settings
from bayestc.model_selection.storage_format import select_storage_format
from bayestc.models.base import Term
from bayestc.models.registry import resolve_models
from bayestc.pipeline import run_pipeline
from bayestc.preprocessing.profile import Bounds
from bayestc.preprocessing.search_space import ScaleSpec
from bayestc.results.accessor import CompletionAccessor
from bayestc.results.diagnostics import CompletionWarning
from bayestc.results.tree import build_tree
from bayestc.runtime.compilation_cache import enable_compilation_cache
from bayestc.runtime.parallel import serial_execution


def complete(
    data: Any,
    model: str | Term = "auto",
    *,
    mask: Any = None,
    exclude: Any = None,
    detect_sentinels: bool = True,
    time: int | str | None = None,
    likelihood: str = "auto",
    exposure: Any = None,
    transform: str = "auto",
    scale: ScaleSpec = "auto",
    bounds: Bounds | None = None,
    validation: float = 0.1,
    calibrate: bool = True,
    seed: int = 0,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    split_over: Sequence[jax.Device] | None = None,
) -> xr.DataTree:
    """Impute the missing cells of a tensor, with a predictive distribution for every cell.

    Parameters
    ----------
    data : array_like, xarray.DataArray, SparseTensor or sparse array
        A tensor of order 2 or more. NaN and masked entries are missing; 0 is a value. The stored entries of
        a sparse array are its observed cells. `data` is not modified.
    model : {"auto", "kronecker", "tucker", "ibp", "pseudo_bayes"} or model instance, default "auto"
        The model, such as ``Tucker(ranks=3)``. "auto" selects one by its validation loss.
    mask : array_like of bool, optional
        True where a cell is observed. Values at the other cells are ignored.
    exclude : array_like of bool, optional
        True where a cell does not exist. Such cells are neither imputed nor included in totals.
    detect_sentinels : bool, default True
        Whether to treat sentinel values as missing, with a warning: netCDF fill values, values outside the
        attribute ``valid_range``, and a repeated value far outside its variable, such as -999.
    time : str or int, optional
        The dimension or axis along which series run. If its labels are text, their order is the order in
        time. By default it is inferred from the names and labels of the dimensions, and the summary names it.
    likelihood : {"auto", "gaussian", "student_t", "count", "binary"}, default "auto"
        The distribution of a measurement given the signal.
    exposure : array_like, optional
        For counts, a positive factor in the expected count of each cell, such as the observation time.
    transform : {"auto", "none", "sqrt", "log"}, default "auto"
        The transform that is applied to the values before fitting.
    scale : {"auto", "overall", "slice", "series"}, mode or sequence of modes, default "auto"
        The groups of cells that are centered and scaled separately. A mode is a dimension name or an axis.
    bounds : tuple of (float or None), optional
        The ``(lower, upper)`` limits of the values, with None for no limit. By default, non-negative data
        has a lower bound of 0.
    validation : float, default 0.1
        The fraction of observed cells, from 0 to 0.5, that is held out for model selection and calibration.
        The final draws use all cells. 0 requires an explicit `model`.
    calibrate : bool, default True
        Whether to calibrate the predictive distribution on the validation cells.
    seed : int, default 0
        The random seed. Results are reproducible on the same machine and library versions.
    chains, warmup, draws : int, optional
        The number of chains, of warm-up steps and of draws per chain. The defaults depend on the model.
    progress : bool, optional
        Whether to show progress bars. By default they are shown in terminals and notebooks.
    checkpoint : str or path-like, optional
        A file to which the fit is saved as it runs. Repeating the call resumes from it.
    split_over : sequence of jax.Device, optional
        The devices over which the observed cells are sharded, such as ``jax.devices()``.

    Returns
    -------
    xarray.DataTree
        A result that ArviZ can read. The group ``completion`` holds the ``mean`` and ``sd`` of every cell.
        The accessor ``bayestc`` provides ``filled``, ``interval``, ``region`` and the other queries.

    Raises
    ------
    TypeError
        If `data` is not a numeric array.
    ValueError
        If an argument is invalid, or incompatible with the data or with another argument.
    MemoryError
        If the fit would exceed the available memory.
    FloatingPointError
        If a draw is not finite.

    Warns
    -----
    CompletionWarning
        If part of the result is unreliable, such as a slice with no observations or chains that disagree.

    Notes
    -----
    The stages and decisions of a fit are logged at the INFO level of the ``bayestc`` logger.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2, 3, 1] = np.nan
    >>> idata = bayestc.complete(data, model="kronecker", validation=0)
    >>> round(float(idata.bayestc.filled()[2, 3, 1]))
    24
    """
    settings = Settings(
        seed=seed,
        chain_count=chains,
        warmup_count=warmup,
        draw_count=draws,
        progress=progress,
        transform=transform,
        scale=scale,
        bounds=bounds,
        validation_fraction=validation,
        calibrate=calibrate,
        likelihood=likelihood,
        checkpoint_path=checkpoint,
        devices=split_over,
    )
    terms = resolve_models(model)
    if validation == 0 and len(terms) > 1:
        raise ValueError(
            "model='auto' requires `validation` > 0 to select a model; got 0. Hold out some cells, or name a "
            "model, as in model='tucker'."
        )
    input_observations = validate_observations(data, mask, exclude, exposure, time)
    check_input_memory(input_observations)
    sentinels = Sentinels()
    if detect_sentinels:
        input_observations, sentinels = mask_sentinels(input_observations)
    terms = [term.align_to_labels(input_observations.array) for term in terms]
    observations, terms = select_storage_format(input_observations, terms, settings)

    enable_compilation_cache()
    # The pipeline runs one thread per core, with which the threads of BLAS would compete.
    with threadpool_limits(1, "blas"), serial_execution(split_over is not None):
        fit = run_pipeline(observations, terms, settings)
    tree = build_tree(fit, input_observations, model if isinstance(model, str) else model.name, sentinels)
    for message in CompletionAccessor(tree).cautions:
        warnings.warn(message, CompletionWarning, stacklevel=2)
    return tree
