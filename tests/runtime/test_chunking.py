import numpy as np
import pytest

from bayestc.runtime.chunking import map_chunks
from tests.datasets import add_labels, make_rank_three_tensor
from tests.helpers import complete_quietly


@pytest.mark.parametrize("chunk_size", [1, 12, 1000])
def test_map_chunks_assembles_outputs_with_their_dtypes(monkeypatch, chunk_size):
    monkeypatch.setattr("bayestc.runtime.chunking.CHUNK_SIZE", chunk_size)
    values = np.arange(28.0).reshape(7, 4)
    squares, mask = map_chunks(lambda rows: (values[rows] ** 2, values[rows] > 9), values.shape)
    np.testing.assert_array_equal(squares, values**2, strict=True)
    np.testing.assert_array_equal(mask, values > 9, strict=True)


def test_completion_is_independent_of_chunk_size(monkeypatch):
    _, _, log_values = make_rank_three_tensor()
    # The noise increases with the value, so the calibration has features to fit.
    log_noise = 0.3 * np.random.default_rng(0).standard_normal(log_values.shape)
    data = add_labels(np.exp(log_values + log_noise))
    options = {
        "model": "kronecker",
        "transform": "sqrt",
        "scale": "day",
        "likelihood": "gaussian",
        "draws": 4,
    }
    expected = complete_quietly(data, **options)
    expected_interval = expected.bayestc.interval()

    monkeypatch.setattr("bayestc.runtime.chunking.CHUNK_SIZE", 500)
    chunked = complete_quietly(data, **options)
    assert chunked["completion"].equals(expected["completion"])
    assert chunked.bayestc.interval().equals(expected_interval)
