import json

import numpy as np
import pytest

from bayestc.results import reader
from bayestc.results.reader import DenseResultReader, PredictedSlicesReader, SparseResultReader, open_result
from tests.helpers import get_rank_three_result
from tests.results.saved_results import load_saved_result


@pytest.mark.parametrize(
    ("name", "expected_class"),
    [
        ("tucker", DenseResultReader),
        ("dense-as-sparse", DenseResultReader),
        ("sparse", SparseResultReader),
        ("prediction", PredictedSlicesReader),
    ],
)
def test_open_result_selects_the_reader_by_layout(name, expected_class):
    assert type(open_result(load_saved_result(name))) is expected_class


@pytest.mark.parametrize(
    ("name", "is_sparse"), [("tucker", False), ("dense-as-sparse", True), ("sparse", True)]
)
def test_training_data_has_the_storage_format_of_the_fit(name, is_sparse):
    assert open_result(load_saved_result(name)).training_data.is_sparse == is_sparse


def test_training_data_omits_gross_outliers():
    result_reader = open_result(load_saved_result("student_t"))
    assert result_reader.outlier_mask.any()
    expected_mask = result_reader.observations.observed_mask & ~result_reader.outlier_mask
    np.testing.assert_array_equal(result_reader.training_data.observations.weights > 0, expected_mask)


def test_only_draws_require_the_class_of_the_model():
    tree = load_saved_result("tucker")
    tree.attrs["settings"] = json.dumps(json.loads(tree.attrs["settings"]) | {"model": "undefined"})
    expected = load_saved_result("tucker").bayestc
    assert tree.bayestc.filled().identical(expected.filled())
    assert tree.bayestc.interval().identical(expected.interval())
    with pytest.raises(ValueError, match="user-defined model 'undefined'"):
        tree.bayestc.cells([[0, 0, 0]])


def test_predicted_slices_reject_queries_about_the_fit():
    with pytest.raises(ValueError, match="Ask the fit"):
        load_saved_result("prediction").bayestc.outliers()


def test_sample_signal_rejects_a_query_above_the_size_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_SIGNAL_SIZE", 10)
    with pytest.raises(ValueError, match=r"8 draws of 2 cells exceed the limit.*thin the draws"):
        open_result(load_saved_result("tucker")).sample_signal(np.arange(2))


@pytest.mark.parametrize(
    ("indexers", "message"),
    [
        ({"gene": [0, 1]}, "cut"),
        ({"gene": slice(None, None, -1)}, "reordered"),
        ({"chain": 0}, r"chain=\[0\]"),
    ],
)
def test_subset_of_a_result_is_rejected(indexers, message):
    with pytest.raises(ValueError, match=message):
        get_rank_three_result("kronecker").isel(indexers).bayestc.filled()
