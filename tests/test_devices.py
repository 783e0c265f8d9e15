"""End-to-end tests of fits on several devices and processes."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bayestc
from tests.datasets import MISSING_INDEX, make_product_tensor, make_sparse_table
from tests.helpers import complete_quietly, run_in_subprocess

WORKER_CODE = """
import json, sys, jax
address, process_index = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, process_index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
import bayestc
from bayestc.inference.gibbs.tucker import TuckerGibbs
from tests.datasets import make_sparse_table
from tests.helpers import complete_quietly

local_fractions = []
build_posterior = TuckerGibbs.build_posterior

def record_local_fractions(self, state, draws, data):
    observations = data.observations
    for array in (observations.values, observations.weights, *observations.ops.columns):
        local_fractions.append(sum(shard.data.size for shard in array.addressable_shards) / array.size)
    return build_posterior(self, state, draws, data)

TuckerGibbs.build_posterior = record_local_fractions
rows = make_sparse_table()
data = bayestc.from_table(rows[:30_000], ["user", "item", "shop"], "y")
try:
    complete_quietly(data, "tucker", seed=process_index, split_over=jax.devices())
except ValueError as error:
    error_message = str(error)
result = complete_quietly(data, bayestc.Tucker(ranks=2), warmup=30, draws=20, split_over=jax.devices())
moments = result.bayestc.to_frame(rows[-500:])[["mean", "sd"]].to_dict("list")
print(json.dumps({"local_fractions": local_fractions, "error_message": error_message, **moments}))
"""


def test_two_processes_each_store_half_of_cells_and_match_one_process():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[1]}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER_CODE, address, str(index)], **options)
        for index in range(2)
    ]
    try:
        rows = make_sparse_table()
        data = bayestc.from_table(rows[:30_000], ["user", "item", "shop"], "y")
        result = complete_quietly(data, bayestc.Tucker(ranks=2), warmup=30, draws=20)
        expected = result.bayestc.to_frame(rows[-500:])
        first, second = (
            json.loads(worker.communicate(timeout=400)[0].splitlines()[-1]) for worker in workers
        )
    finally:
        for worker in workers:
            worker.kill()
    assert first == second
    assert set(first["local_fractions"]) == {0.5}
    assert "different data or settings" in first["error_message"]
    assert np.sqrt(np.mean(((first["mean"] - expected["mean"]) / expected["sd"]) ** 2)) < 0.5
    assert np.median(first["sd"] / expected["sd"]) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_chains_use_all_local_devices_and_match_one_device():
    code = """if True:
        import jax
        jax.config.update("jax_num_cpu_devices", 2)
        from bayestc.inference.gibbs.tucker import TuckerGibbs
        from tests.datasets import MISSING_INDEX, make_product_tensor
        from tests.helpers import complete_quietly

        device_ids = set()
        sample_step = TuckerGibbs.sample_step

        def record_device(*args):
            state, draw = sample_step(*args)
            device_ids.add(draw.signal.device.id)
            return state, draw

        TuckerGibbs.sample_step = record_device
        result = complete_quietly(make_product_tensor(), "tucker", validation=0, warmup=9, draws=9)
        print(sorted(device_ids), result["completion"]["mean"].values[MISSING_INDEX])
    """
    result = complete_quietly(make_product_tensor(), "tucker", validation=0, warmup=9, draws=9)
    device_ids, mean = run_in_subprocess(code).rsplit(" ", 1)
    assert device_ids == "[0, 1]"
    assert float(mean) == pytest.approx(result["completion"]["mean"].values[MISSING_INDEX], rel=1e-5)
