"""Rejects a fit that would exceed the available memory, before it allocates any."""

import jax

from bayestc.data.observations import Observations
from bayestc.data.training import TrainingData
from bayestc.inference.base import Algorithm
from bayestc.inference.settings import Settings
from bayestc.runtime.memory import get_free_memory, require_memory
from bayestc.runtime.parallel import count_workers

_HOST_BYTES_PER_CELL = 110  # copies for the candidates, the moments, and the result
_NOISE_BYTES_PER_SLICE = 4


def check_input_memory(observations: Observations) -> None:
    """Raise MemoryError if the cells alone exceed the host memory, whichever model is fitted."""
    remedy = "Complete the data in parts, or pass only the observed cells, as a table or a sparse array."
    require_memory(_HOST_BYTES_PER_CELL * observations.values.size, get_free_memory(), "memory", remedy)


def check_algorithm_memory(algorithm: Algorithm, data: TrainingData, settings: Settings) -> None:
    """Raise MemoryError if the chains and their draws exceed the host or device memory."""
    chain_count, _, draw_count = settings.get_sampler_config(algorithm, data)
    estimate = algorithm.estimate_memory(data)
    running_chain_bytes = estimate.chain_bytes * count_workers(chain_count)
    working_bytes = _HOST_BYTES_PER_CELL * data.observations.values.size
    if device_stats := jax.local_devices()[0].memory_stats():
        device_count = len(settings.devices or jax.local_devices())
        remedy = "Distribute the cells over more devices with `split_over`, or run on the CPU."
        require_memory(
            running_chain_bytes / device_count, device_stats["bytes_limit"], "device memory", remedy
        )
    else:
        working_bytes += running_chain_bytes

    bytes_per_draw = estimate.draw_bytes + _NOISE_BYTES_PER_SLICE * sum(data.shape)
    stored_bytes = 2 * chain_count * draw_count * bytes_per_draw  # stacking the draws copies them
    if stored_bytes > working_bytes:
        remedy = f"Request fewer than {chain_count:,} `chains` of {draw_count:,} `draws`."
    else:
        remedy = (
            f"Reduce the size of model={algorithm.term.name!r}, choose another `model`, or complete the "
            "data in parts."
        )
    require_memory(working_bytes + stored_bytes, get_free_memory(), "memory", remedy)
