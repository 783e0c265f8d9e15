import tracemalloc
from types import SimpleNamespace

import arviz as az
import numpy as np
import pytest

import bayestc
from tests.datasets import make_rank_three_tensor
from tests.helpers import complete_quietly


def test_excessive_draw_count_raises_memory_error():
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*fewer than 2 `chains` of 10,000,000,000"):
        complete_quietly(make_rank_three_tensor()[2], "tucker", draws=10**10)


def test_excessive_cell_count_raises_memory_error_with_size(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1e8))
    with pytest.raises(MemoryError, match=r"needs about 0\.4 GB of memory, and 0\.1 GB is free.*in parts"):
        complete_quietly(np.ones((2000, 2000)))


@pytest.mark.slow
def test_peak_memory_is_far_below_draws_times_cells(tmp_path):
    """arviz-devs/arviz#2307. Here a draws-by-cells array would take 2 GB."""
    rng = np.random.default_rng(0)
    data = np.einsum("i,j,k", *(rng.standard_normal(size) for size in (100, 100, 50)))
    data = np.where(rng.random(data.shape) < 0.5, np.nan, data + 0.1 * rng.standard_normal(data.shape))
    tracemalloc.start()
    result = complete_quietly(data, bayestc.Tucker(ranks=1), validation=0, warmup=20, draws=500)
    summary = az.summary(result)
    result.to_netcdf(tmp_path / "fit.nc")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert summary["ess_bulk"].min() > 100
    assert peak_bytes < 500e6
