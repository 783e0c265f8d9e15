import numpy as np
import pytest

from tests.helpers import MODEL_NAMES, get_rank_three_result
from tests.results.rank_three import DATA, MISSING_MASK, get_signal_draws


@pytest.fixture
def result():
    return get_rank_three_result("tucker")


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_cells_reconstructs_the_stored_draws_after_thinning(model_name):
    thinned = get_rank_three_result(model_name).sel(chain=[1], draw=slice(5, None, 3))
    stored_draws = get_signal_draws(thinned)
    reconstructed_draws = get_signal_draws(thinned.bayestc.cells(np.argwhere(MISSING_MASK)))
    np.testing.assert_allclose(reconstructed_draws.sel(cell=stored_draws["cell"]), stored_draws, atol=1e-3)


def test_imputations_keep_observed_values_and_have_the_predictive_sd(result):
    imputations = result.bayestc.imputations(80)
    completion = result["completion"]
    assert imputations.dims == ("imputation", *DATA.dims)
    assert ((imputations == DATA) | DATA.isnull()).all()
    scores = (imputations.values - completion["mean"].values) / completion["predictive_sd"].values
    assert scores[:, MISSING_MASK].std() == pytest.approx(1, abs=0.05)


def test_imputations_are_determined_by_the_seed(result):
    assert result.bayestc.imputations(2).equals(result.bayestc.imputations(2))
    assert not result.bayestc.imputations(2).equals(result.bayestc.imputations(2, seed=1))


@pytest.mark.parametrize("count", [0, 2.5])
def test_imputations_rejects_invalid_count(result, count):
    with pytest.raises(ValueError, match="integer from 1 to"):
        result.bayestc.imputations(count)


@pytest.mark.parametrize(
    ("where", "reduce", "message"), [({"gene": []}, "sum", "holds no cell"), (None, "max", "Unknown reduce")]
)
def test_region_rejects_invalid_arguments(result, where, reduce, message):
    with pytest.raises(ValueError, match=message):
        result.bayestc.region(where, reduce)
