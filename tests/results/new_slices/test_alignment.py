import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.helpers import complete_quietly
from tests.predictive.new_slices.helpers import (
    NO_SEARCH_OPTIONS,
    TRAINING_COUNT,
    get_patient_fit,
    make_new_patients,
    make_patient_measurements,
    mask_cells,
)


def test_other_dimensions_are_aligned_by_label():
    accessor = get_patient_fit("kronecker").bayestc
    new_data = mask_cells(make_new_patients())
    expected = accessor.predict(new_data.where(new_data.gene != "a")).bayestc.filled()

    reordered_data = new_data.isel(gene=slice(None, 0, -1)).transpose("organ", "patient", "gene")
    xr.testing.assert_identical(accessor.predict(reordered_data).bayestc.filled(), expected)

    single_slice = accessor.predict(new_data[3]).bayestc.filled()
    assert single_slice.patient.values.tolist() == ["p33"]
    np.testing.assert_allclose(single_slice[0], expected[3], atol=0.25)


@pytest.mark.parametrize(
    "coords",
    [
        {"patient": pd.date_range("2020", periods=50, tz="Europe/Paris")},
        xr.Coordinates.from_pandas_multiindex(
            pd.MultiIndex.from_product([range(25), ["x", "y"]], names=["ward", "bed"]), "patient"
        ),
    ],
    ids=["timezone", "multi_index"],
)
def test_single_slice_keeps_its_label(coords):
    data = make_patient_measurements().drop_vars("patient").assign_coords(coords)
    idata = complete_quietly(
        data[:TRAINING_COUNT], "kronecker", validation=0, warmup=4, draws=2, **NO_SEARCH_OPTIONS
    )
    filled = idata.bayestc.predict(data[TRAINING_COUNT]).bayestc.filled()
    assert filled.get_index("patient").equals(data.get_index("patient")[[TRAINING_COUNT]])


@pytest.mark.parametrize(
    ("modify_data", "options", "message"),
    [
        (lambda data: np.zeros((TRAINING_COUNT, 10, 8)), {}, "Name it with `mode=`"),
        (lambda data: data.assign_coords(gene=list("ABCDEFGHIJ")), {}, r"any of \['patient', 'gene'\]"),
        (lambda data: data.assign_coords(gene=list("Abcdefghij")), {"mode": 0}, "gene=A is not in the fit"),
        (lambda data: make_patient_measurements()[29:], {}, "p29 is in the fit already"),
        (lambda data: data.rename(gene="protein"), {}, "same names"),
        (lambda data: data.values[:, 1:], {"mode": "patient"}, "9 slices along 'gene'"),
        (lambda data: data[:0], {"mode": "patient"}, "no slice"),
        (lambda data: data * np.inf, {}, "Use NaN"),
        (lambda data: data, {"mode": "day"}, "Unknown mode"),
        (lambda data: data, {"features": np.ones(20)}, "no features"),
        (lambda data: data, {"features": np.ones(3)}, "Pass 20 row"),
    ],
)
def test_invalid_input_raises_error_with_cause(modify_data, options, message):
    with pytest.raises(ValueError, match=message):
        get_patient_fit("kronecker").bayestc.predict(modify_data(make_new_patients()), **options)
