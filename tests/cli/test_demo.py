from functools import partial
from pathlib import Path

from bayestc.cli import commands, demo
from tests.cli.helpers import run_cli


def test_load_serology_returns_unique_sample_labels():
    data = demo.load_serology()
    assert data.shape == (438, 6, 11)
    assert data.get_index("sample").is_unique


def test_demo_prints_scores_and_saves_figure(monkeypatch, capsys):
    subset = demo.load_serology()[:408:17, :, :3]
    monkeypatch.setattr(demo, "load_serology", lambda: subset)
    monkeypatch.setattr(commands, "complete", partial(commands.complete, model="kronecker"))
    assert run_cli("demo") == 0
    assert "Coverage of the 90% intervals" in capsys.readouterr().out
    assert Path("bayestc-demo.png").read_bytes().startswith(b"\x89PNG")
