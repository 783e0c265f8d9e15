"""End-to-end tests of sparse input."""

import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.sparse import coo_array

import bayestc
from bayestc.cli import main
from bayestc.models.tucker.posterior import TuckerPosterior
from tests.datasets import (
    NOISE_SD,
    make_sparse_table,
)
from tests.helpers import (
    complete_quietly,
    run_in_subprocess,
)

DIMS = ["user", "item", "shop"]
TRAINING_ROWS = make_sparse_table()[:30_000]
TEST_ROWS = make_sparse_table()[30_000:]
SHORT_RUN = {"model": bayestc.Tucker(max_rank=4), "draws": 30}


@pytest.fixture(scope="module")
def tensor():
    return bayestc.from_table(TRAINING_ROWS, DIMS, "y")


@pytest.fixture(scope="module")
def result(tensor):
    return complete_quietly(tensor, **SHORT_RUN)


def compute_coverage(frame, expected):
    return np.mean((frame["lower"].values <= expected) & (expected <= frame["upper"].values))


def test_unobserved_cells_are_predicted_to_noise_level_and_covered(result):
    frame = result.bayestc.to_frame(TEST_ROWS)
    assert result["factors"]["rank"].values.tolist() == [2, 2, 2]
    assert np.std(frame["mean"] - TEST_ROWS["y"].values) < 1.1 * NOISE_SD
    assert 0.87 < compute_coverage(frame, TEST_ROWS["y"].values) < 0.93
    assert frame[DIMS].values.tolist() == TEST_ROWS[DIMS].values.tolist()
    assert set(frame["support"]) == {"interpolated"}
    np.testing.assert_array_equal(result.bayestc.to_frame(TRAINING_ROWS[:5])["value"], TRAINING_ROWS["y"][:5])


def test_reopened_sparse_result_gives_same_answers(result, tmp_path):
    result.bayestc.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 12e6
    reopened = xr.load_datatree(tmp_path / "fit.nc").bayestc
    frame = reopened.to_frame(TEST_ROWS[:9])
    pd.testing.assert_frame_equal(frame, result.bayestc.to_frame(TEST_ROWS[:9]))
    np.testing.assert_allclose(
        az.summary(reopened.cells(TEST_ROWS[:9]), round_to="none")["mean"], frame["mean"], atol=1e-4
    )
    reopened.report(tmp_path / "report.html")
    assert "7,170,000 gaps" in (tmp_path / "report.html").read_text()


def test_region_loo_and_outliers_need_no_dense_tensor(result):
    where = {"user": "user007", "item": "item003"}
    total = result.bayestc.region(where)["posterior"]["signal"]
    cells = result.bayestc.to_frame(where | {"shop": [f"shop{i:03}" for i in range(60)]})
    assert abs(total.mean() - cells["value"].sum()) < total.std() / 2
    assert az.loo(result).elpd / len(TRAINING_ROWS) == pytest.approx(
        -np.log(NOISE_SD * np.sqrt(2 * np.pi * np.e)), abs=0.1
    )
    assert len(result.bayestc.outliers()) < 3


def test_query_reconstructs_each_draw_once(result, monkeypatch):
    build_signal_sampler = TuckerPosterior.build_signal_sampler
    positions = []

    def build_recording_sampler(*args):
        sample_signal = build_signal_sampler(*args)
        return lambda *position: positions.append(position) or sample_signal(*position)

    monkeypatch.setattr(TuckerPosterior, "build_signal_sampler", build_recording_sampler)
    accessor = result.copy().bayestc
    draw_count = result["posterior"]["noise_sd"].size
    accessor.cells(TEST_ROWS[:9])
    assert len(positions) == draw_count
    accessor.region({"user": "user007", "item": "item003"})
    assert len(positions) == 2 * draw_count


@pytest.mark.parametrize("method", ["filled", "data", "interval", "imputations", "to_frame", "to_tensorly"])
def test_dense_query_raises_with_tensor_size(result, method):
    with pytest.raises(ValueError, match=r"7,200,000 cells.*0\.06 GB.*to_frame\(index\)"):
        getattr(result.bayestc, method)()


def test_mostly_missing_dense_array_is_fitted_as_sparse_and_returned_dense(tensor, result):
    dense_result = complete_quietly(tensor.to_dense(), **SHORT_RUN)
    assert dense_result.bayestc.settings["listed"]
    assert dense_result["completion"]["mean"].shape == tensor.shape
    pd.testing.assert_frame_equal(
        dense_result.bayestc.to_frame(TEST_ROWS), result.bayestc.to_frame(TEST_ROWS), rtol=0.05, atol=1e-3
    )


def test_sparse_fit_handles_mixed_scales_and_gross_outlier():
    def rescale_first_shops(rows):
        return rows.assign(y=rows["y"] * np.where(rows["shop"] < "shop010", 1e4, 1))

    training_rows, test_rows = rescale_first_shops(TRAINING_ROWS), rescale_first_shops(TEST_ROWS)
    training_rows.loc[training_rows["shop"].eq("shop030").idxmax(), "y"] = 1e6
    result = complete_quietly(bayestc.from_table(training_rows, DIMS, "y"), **SHORT_RUN).bayestc
    frame, is_unscaled = result.to_frame(test_rows), (test_rows["shop"] >= "shop010").values
    assert np.std((frame["mean"] - test_rows["y"].values)[is_unscaled]) < 1.3 * NOISE_SD
    assert 0.85 < compute_coverage(frame[~is_unscaled], test_rows["y"].values[~is_unscaled]) < 0.95
    assert result.outliers()["value"][0] == 1e6


def test_sparse_fit_supports_count_likelihood():
    def sample_counts(rows):
        return np.random.default_rng(0).poisson(np.exp(1 + np.clip(rows["signal"], -6, 6) / 2))

    result = complete_quietly(
        bayestc.from_table(TRAINING_ROWS.assign(y=sample_counts(TRAINING_ROWS)), DIMS, "y"),
        likelihood="count",
        **SHORT_RUN,
    )
    frame = result.bayestc.to_frame(TEST_ROWS)
    assert np.corrcoef(np.log(frame["mean"]), TEST_ROWS["signal"])[0, 1] > 0.9
    assert compute_coverage(frame, sample_counts(TEST_ROWS)) > 0.9


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_of_huge_shape_scales_with_observed_cells():
    """tensorly/tensorly#101"""
    code = """if True:
        import numpy as np, scipy.sparse, bayestc
        rng, shape = np.random.default_rng(0), (15000, 15000, 10000)
        index = rng.integers(shape, size=(5000, 3))
        data = scipy.sparse.coo_array((rng.standard_normal(5000), index.T), shape)
        result = bayestc.complete(data, bayestc.Tucker(max_rank=2), warmup=10, draws=10).bayestc
        print(len(result.to_frame(rng.integers(shape, size=(10, 3))).dropna()))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        try:
            result.filled()
        except ValueError as error:
            print(error)
    """
    rows, peak_kilobytes, error_message = run_in_subprocess(code).splitlines()
    assert rows == "10"
    assert int(peak_kilobytes) < 2e6
    assert "18,000.00 GB" in error_message


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 3], {"model": "kronecker"}, "requires a dense tensor"),
        ([1, 2, 3], {"scale": "series"}, "too few cells"),
        ([1, 2, 3], {"mask": True}, "takes no `mask`"),
        ([1, np.inf, 3], {}, r"dim_0=1, dim_1=5\] is inf"),
        ([np.nan] * 3, {}, "no observed cell"),
        ([1j, 2, 3], {}, "real numbers"),
    ],
)
def test_invalid_sparse_input_raises(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        complete_quietly(coo_array((values, ([0, 1, 2], [4, 5, 6])), (9000, 9000)), **options)


def test_duplicate_cell_raises():
    with pytest.raises(ValueError, match=r"cell \(1, 5\) more than once"):
        complete_quietly(coo_array(([1, 2], ([1, 1], [5, 5])), (9000, 9000)))


def test_command_line_imputes_requested_cells(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayestc.api.resolve_models", lambda _: [SHORT_RUN["model"]])
    TRAINING_ROWS.to_csv("training.csv", index=False)
    TEST_ROWS[:50][DIMS[::-1]].to_csv("requested.csv", index=False, sep=";")
    TEST_ROWS[:2].assign(item=["item001", "spoon"]).to_csv("invalid.csv", index=False)
    command = [
        "complete",
        "training.csv",
        "--dims",
        ",".join(DIMS),
        "--value",
        "y",
        "-o",
        "out.csv",
        "--draws",
        "30",
    ]
    assert main(command) == main([*command, "--cells", "invalid.csv"]) == 1
    errors = capsys.readouterr().err
    assert "give it as --cells" in errors
    assert "no item 'spoon'" in errors
    assert main([*command, "--cells", "requested.csv"]) == 0
    assert np.std(pd.read_csv("out.csv")["value"] - TEST_ROWS["y"][:50].values) < 1.5 * NOISE_SD
