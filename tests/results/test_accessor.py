import inspect

import arviz as az
import numpy as np
import pytest
import xarray as xr

from bayestc.results.accessor import CompletionAccessor
from tests.datasets import make_product_tensor
from tests.helpers import FAST_OPTIONS, MODEL_NAMES, complete_quietly, get_rank_three_result
from tests.results.rank_three import DATA

QUERIES = [
    lambda accessor: accessor.data(),
    lambda accessor: accessor.filled(),
    lambda accessor: accessor.interval(0.8),
    lambda accessor: accessor.interval(0.8, "signal"),
    lambda accessor: accessor.cdf(0),
    lambda accessor: accessor.to_frame(),
    lambda accessor: accessor.cells([[0, 1, 2]]),
    lambda accessor: accessor.region({"gene": "a"}, by="study arm"),
    lambda accessor: accessor.imputations(2),
    lambda accessor: accessor.outliers(2),
    lambda accessor: accessor.candidates(),
    lambda accessor: accessor.posterior_predictive()["posterior_predictive"].dataset,
]


@pytest.fixture
def accessor():
    return get_rank_three_result("tucker").bayestc


def test_every_member_has_a_docstring_with_an_example():
    for name, member in vars(CompletionAccessor).items():
        if not name.startswith("_"):
            assert "Examples\n--------" in inspect.getdoc(member), name


def test_outputs_keep_labels_name_and_attributes(accessor):
    xr.testing.assert_identical(accessor.data(), DATA)
    xr.testing.assert_identical(accessor.filled().where(DATA.notnull()), DATA)
    assert accessor.interval().upper.attrs == DATA.attrs


def test_cdf_inverts_interval(accessor):
    np.testing.assert_allclose(accessor.cdf(accessor.interval(0.8).upper).to_dataarray(), 0.9, atol=1e-5)


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_reopened_result_gives_identical_outputs(model_name, tmp_path):
    result = get_rank_three_result(model_name)
    fresh = result.bayestc
    path = tmp_path / "fit.nc"
    result.to_netcdf(path)
    with xr.open_datatree(path) as tree:
        reopened = tree.bayestc
        for query in QUERIES:
            assert query(reopened).equals(query(fresh))
        assert reopened.settings == fresh.settings
        assert reopened.cautions == fresh.cautions
        assert str(reopened.summary()) == str(fresh.summary())
        reopened.save(path)
    assert xr.load_datatree(path).bayestc.filled().identical(fresh.filled())


@pytest.mark.parametrize(
    "dims",
    [
        ("sample", "chain", "draw"),
        ("mean", "a/b", "score"),
        ("lower", "imputation", "below"),
        (0, "obs", "cell"),
    ],
)
def test_queries_accept_reserved_dimension_names(dims, tmp_path):
    data = xr.DataArray(make_product_tensor(), dims=dims).assign_coords({dims[1]: list("abcde")})
    complete_quietly(data, **FAST_OPTIONS).to_netcdf(tmp_path / "fit.nc")
    result = xr.load_datatree(tmp_path / "fit.nc").sel(draw=slice(10))
    assert len(az.summary(result)) == 1  # the signal at the missing cell
    accessor = result.bayestc
    xr.testing.assert_equal(accessor.filled().where(data.notnull()), data)
    assert accessor.interval()["lower"].shape == accessor.cdf(0)["below"].shape == data.shape
    assert accessor.imputations(2).shape == (2, *data.shape)
    assert accessor.to_frame().shape == (data.size, 12)
    assert accessor.outliers(0.5).shape[1] == 6
    assert accessor.region({dims[1]: "d"}, by=dims[0])["posterior"].sizes["region"] == 6
