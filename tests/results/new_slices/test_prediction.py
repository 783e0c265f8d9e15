from functools import partial

import pytest
import xarray as xr

from bayestc.results.new_slices import prediction
from tests.predictive.new_slices.helpers import (
    get_patient_fit,
    make_new_patients,
    make_patient_measurements,
    mask_cells,
    save_and_reopen,
)


def test_blocks_of_one_slice_match_separate_predictions(monkeypatch):
    monkeypatch.setattr(prediction, "_BLOCK_SIZE", 1)
    accessor = get_patient_fit("tucker").bayestc
    new_data = mask_cells(make_new_patients()[:2])
    intervals = [accessor.predict(new_slice).bayestc.interval() for new_slice in new_data]
    xr.testing.assert_allclose(accessor.predict(new_data).bayestc.interval(), xr.concat(intervals, "patient"))


def test_reopened_prediction_supports_cell_queries_and_rejects_fit_queries(tmp_path):
    new_data = mask_cells(make_new_patients())
    input_data = new_data.copy()
    accessor = save_and_reopen(get_patient_fit("kronecker").bayestc.predict(input_data), tmp_path).bayestc
    xr.testing.assert_identical(input_data, new_data)

    xr.testing.assert_equal(accessor.filled().where(new_data.notnull()), new_data)
    xr.testing.assert_equal(accessor.imputations(2)[1].where(new_data.notnull()), new_data)
    assert accessor.to_frame()["patient"].iloc[0] == "p30"
    cell_draws = accessor.cells([[0, 1, 2]])["posterior"]["signal"]
    assert cell_draws.mean() == pytest.approx(accessor.to_frame([[0, 1, 2]])["mean"].item(), abs=0.05)
    total_draws = accessor.region({"patient": "p31"})["posterior"]["signal"]
    assert abs(total_draws.mean() - make_patient_measurements()[31].sum()) < 3 * total_draws.std() < 6

    predict_again = partial(accessor.predict, new_data)
    for query in (accessor.loo, accessor.summary, accessor.candidates, accessor.outliers, predict_again):
        with pytest.raises(ValueError, match="Ask the fit"):
            query()


def test_unsupported_model_raises_error_with_supported_models():
    idata = get_patient_fit("tucker").copy()
    idata.attrs = idata.attrs | {"settings": idata.attrs["settings"].replace('"tucker"', '"ibp"')}
    with pytest.raises(ValueError, match=r"The ibp model cannot .* \['tucker', 'kronecker'\]"):
        idata.bayestc.predict(make_new_patients())
