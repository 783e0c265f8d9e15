import pickle
import sys
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayestc
from tests.helpers import compute_rms

pytestmark = pytest.mark.filterwarnings("ignore::bayestc.CompletionWarning")

TRAINING_ROWS = slice(40)
TEST_ROWS = slice(40, None)


class RegressionData(NamedTuple):
    complete_rows: np.ndarray
    incomplete_rows: np.ndarray
    target: np.ndarray


def make_regression_data():
    """Return 60 rows that each flatten 4 x 3 cells of a rank-2 tensor, with 30% missing, and a target."""
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((size, 2)) for size in (60, 4, 3)]
    signal = np.einsum("ir,jr,kr->ijk", *factors)
    rows = signal.reshape(60, 12) / signal.std() + 0.02 * rng.standard_normal((60, 12))
    return RegressionData(rows, np.where(rng.random(rows.shape) < 0.3, np.nan, rows), factors[0].sum(1))


def test_imputer_passes_scikit_learn_estimator_checks():
    imputer = bayestc.TensorImputer(model="kronecker", options={"validation": 0, "warmup": 6, "draws": 2})
    check_estimator(imputer, on_skip=None)


def test_imputer_in_pipeline_imputes_test_rows():
    complete_rows, incomplete_rows, target = make_regression_data()
    test_rows = incomplete_rows[TEST_ROWS]

    def compute_unexplained_variance(imputer):
        pipeline = make_pipeline(imputer, LinearRegression())
        pipeline.fit(incomplete_rows[TRAINING_ROWS], target[TRAINING_ROWS])
        return 1 - pipeline.score(test_rows, target[TEST_ROWS])

    imputer = bayestc.TensorImputer(shape=(4, 3), model="tucker")
    assert compute_unexplained_variance(imputer) < compute_unexplained_variance(SimpleImputer()) / 5

    imputed_rows = imputer.transform(test_rows)
    missing_mask = np.isnan(test_rows)
    assert compute_rms((imputed_rows - complete_rows[TEST_ROWS])[missing_mask]) < 0.05
    np.testing.assert_array_equal(imputed_rows[~missing_mask], complete_rows[TEST_ROWS][~missing_mask])
    assert np.isfinite(imputer.transform(np.full((1, 12), np.nan))).all()

    # The result for a row depends neither on pickling nor on the other rows of its batch.
    unpickled_imputer = pickle.loads(pickle.dumps(imputer))
    np.testing.assert_array_equal(unpickled_imputer.transform(test_rows[:4:-1]), imputed_rows[:4:-1])


def test_fit_rejects_shape_that_does_not_match_column_count():
    with pytest.raises(ValueError, match="12 columns"):
        bayestc.TensorImputer(shape=(5, 3)).fit(make_regression_data().incomplete_rows)


def test_import_without_scikit_learn_raises_error_with_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "bayestc.imputer", raising=False)
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        bayestc.TensorImputer()
