import pytest
import xarray as xr

import bayestc
from bayestc.inference.checkpoint import Checkpoint
from tests.datasets import add_labels, make_product_tensor, make_rank_three_tensor
from tests.helpers import complete_quietly, get_rank_three_result, get_short_run_options

TINY_RUN = {"model": "tucker", "draws": 5, "warmup": 5, "validation": 0}


def record_checkpoints(monkeypatch, *args, **kwargs):
    """Return the result of `complete`, and the contents of the checkpoint file after every save."""
    snapshots = []
    write_file = Checkpoint._write_file

    def write_and_record(self, path):
        write_file(self, path)
        snapshots.append(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", True)
        patch.setattr(Checkpoint, "_write_file", write_and_record)
        return complete_quietly(*args, **kwargs), snapshots


@pytest.mark.parametrize(
    "model_name",
    [
        pytest.param("ibp", marks=pytest.mark.slow),
        pytest.param("pseudo_bayes", marks=pytest.mark.slow),
        "tucker",
        "kronecker",
    ],
)
def test_run_resumed_from_any_stage_gives_identical_result(model_name, tmp_path, monkeypatch):
    data = add_labels(make_rank_three_tensor()[2])
    path = tmp_path / "run.npz"
    options = {"checkpoint": path, **get_short_run_options(model_name)}
    result, snapshots = record_checkpoints(monkeypatch, data, **options)
    xr.testing.assert_identical(result, get_rank_three_result(model_name))
    assert len(snapshots) > 5
    for snapshot in snapshots[1:5] if model_name == "kronecker" else snapshots[2:5:2]:
        path.write_bytes(snapshot)
        xr.testing.assert_identical(complete_quietly(data, **options), result)


def test_finished_checkpoint_needs_no_further_sweep(tmp_path, monkeypatch):
    options = {**TINY_RUN, "likelihood": "student_t", "checkpoint": tmp_path / "run.npz"}
    result = complete_quietly(make_product_tensor(), **options)
    monkeypatch.setattr("bayestc.inference.gibbs.base._run_indexed_sweep", None)
    xr.testing.assert_identical(complete_quietly(make_product_tensor(), **options), result)


@pytest.mark.parametrize(
    ("data", "changed_options", "message"),
    [
        (make_product_tensor(0.06), {}, "its data"),
        (make_product_tensor(), {"seed": 1}, "its seed"),
        (make_product_tensor(), {"model": bayestc.Tucker(max_rank=3), "draws": 6}, "its model, draws"),
    ],
)
def test_checkpoint_of_another_run_is_rejected_and_preserved(data, changed_options, message, tmp_path):
    path = tmp_path / "run.npz"
    complete_quietly(make_product_tensor(), checkpoint=path, **TINY_RUN)
    contents = path.read_bytes()
    with pytest.raises(ValueError, match=f"run.npz belongs to another run.*{message}"):
        complete_quietly(data, checkpoint=path, **TINY_RUN | changed_options)
    assert path.read_bytes() == contents


def test_damaged_checkpoint_is_rejected_and_preserved(tmp_path):
    path = tmp_path / "run.npz"
    complete_quietly(make_product_tensor(), checkpoint=path, **TINY_RUN)
    contents = path.read_bytes()
    offset = len(contents) * 3 // 4
    for damaged in (
        b"",
        b"a,b\n1,2\n",
        contents[:offset],
        contents[:offset] + b"?!" + contents[offset + 2 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"run\.npz is damaged"):
            complete_quietly(make_product_tensor(), checkpoint=path, **TINY_RUN)
        assert path.read_bytes() == damaged
