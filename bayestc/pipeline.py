"""The stages of a fit: profile, split, select and calibrate, refit on all cells, and sample."""

import logging
from collections.abc import Sequence
from functools import partial

from bayestc.data.observations import Observations
from bayestc.fit import Fit
from bayestc.inference.chains import sample_chains
from bayestc.inference.checkpoint import Checkpoint
from bayestc.inference.settings import Settings
from bayestc.inference.streams import Stream
from bayestc.inference.traces import select_traced_cells
from bayestc.inference.warmup import Warmup
from bayestc.model_selection.candidates import SearchSpace
from bayestc.model_selection.selection import select_candidate
from bayestc.model_selection.validation import ValidationSet
from bayestc.models.base import Term
from bayestc.preprocessing.profile import profile_data
from bayestc.runtime.devices import use_full_precision
from bayestc.runtime.memory import release_memory
from bayestc.runtime.progress import create_progress_bar

logger = logging.getLogger(__name__)


@use_full_precision()
def run_pipeline(observations: Observations, terms: Sequence[Term], settings: Settings) -> Fit:
    # 1. Profile the data, and hold out validation cells in the pattern of the missing ones.
    profile = profile_data(observations, settings.bounds)
    space = SearchSpace.from_settings(terms, observations, profile, settings)
    validation = ValidationSet.from_observations(observations, profile, settings.validation_fraction)
    checkpoint = Checkpoint.from_inputs(observations, terms, settings)
    logger.info("Holding out %d validation cells of a %s tensor", validation.cell_count, observations.shape)

    # 2. Fit the candidates to the training cells, select one, and calibrate it on the validation cells.
    selection = select_candidate(space, validation, settings, checkpoint)
    candidate, _, validation_result = selection
    validation = validation.revise_outliers(candidate.preprocessing)
    logger.info("Selected %s", candidate.format_summary(observations.modes))
    release_memory()

    # 3. Adapt the chains to all observed cells.
    algorithm = candidate.create_algorithm()
    data, transformer = validation.build_training_data(candidate, include_validation=True)
    config = validation_result.config if validation_result else settings.get_sampler_config(algorithm, data)
    warmup = Warmup(algorithm, data, None, config, settings.seed)
    adapt = (
        partial(warmup.resume_chains, validation_result.states) if validation_result else warmup.run_chains
    )
    states = checkpoint.run_stage("warmup", partial(adapt, settings.progress))
    release_memory()

    # 4. Sample, keeping the moments of every cell and the draws of a few.
    logger.info("Sampling %d chain(s) of %d draws", config.chain_count, config.draw_count)
    total_draw_count = config.chain_count * config.draw_count
    traced_cells = select_traced_cells(observations, validation.split, total_draw_count)
    progress_bar = create_progress_bar("Sampling", total_draw_count, settings.progress)
    seed_path = (settings.seed, Stream.SAMPLING)
    samples = sample_chains(
        algorithm,
        data,
        states,
        config.draw_count,
        traced_cells.storage_indices,
        seed_path,
        progress_bar,
        checkpoint,
    )
    release_memory()
    posterior = algorithm.build_posterior(samples.states[0], samples.stored_variables, data)
    return Fit(
        settings, validation, selection, algorithm, data, transformer, traced_cells, samples, posterior
    )
