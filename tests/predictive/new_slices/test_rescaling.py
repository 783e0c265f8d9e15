import numpy as np
import pytest
import xarray as xr

import bayestc
from tests.datasets import make_product_tensor
from tests.helpers import complete_quietly
from tests.predictive.new_slices.helpers import mask_cells, save_and_reopen


@pytest.mark.parametrize("options", [{}, {"model": "kronecker", "scale": 0, "transform": "none"}])
def test_reopened_fit_predicts_slice_on_larger_scale(options, tmp_path):
    values = make_product_tensor(missing_value=None)
    idata = save_and_reopen(complete_quietly(values[:5], **options), tmp_path)
    original_idata = idata.copy(deep=True)
    new_data = mask_cells(values[5])
    new_data[3, 1] = np.nan

    result = idata.bayestc.predict(new_data, mode=0)
    interval = result.bayestc.interval(0.99).isel(dim_0=0, dim_1=3, dim_2=1)
    assert result["completion"]["mean"][0, 3, 1] == pytest.approx(48, abs=0.5)
    assert 44 < interval.lower < 48 < interval.upper < 52
    xr.testing.assert_identical(idata, original_idata)


@pytest.mark.parametrize("scale", ["auto", 0])
def test_features_predict_empty_slice_without_double_counting_its_scale(scale):
    model = bayestc.Kronecker(features={0: [1, 2, 4, 5, 6]})
    idata = complete_quietly(make_product_tensor(missing_value=None)[[0, 1, 3, 4, 5]], model, scale=scale)
    empty_slice = np.full((5, 4), np.nan)

    result = idata.bayestc.predict(empty_slice, mode=0, features=3)
    interval = result.bayestc.interval(0.9).isel(dim_0=0, dim_1=3, dim_2=1)
    assert result["completion"]["mean"][0, 3, 1] == pytest.approx(24, abs=1.5)
    assert interval.lower < 24 < interval.upper
    with pytest.raises(ValueError, match="the fit had 1"):
        idata.bayestc.predict(empty_slice, mode=0, features=[3, 4])
