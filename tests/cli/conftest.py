import numpy as np
import pandas as pd
import pytest

from bayestc.cli import commands
from tests.cli.helpers import SITES


@pytest.fixture(autouse=True)
def input_frame(tmp_path, monkeypatch):
    """The contents of in.csv, in a temporary working directory. A fifth of its column y is missing."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    quarters = [f"{year} Q{quarter}" for year in range(1998, 2004) for quarter in range(1, 5)]
    index = pd.MultiIndex.from_product([quarters, SITES, ["w", "x", "z"]], names=["quarter", "site", "kind"])
    signal = np.einsum("i,j,k->ijk", 3 + np.sin(np.arange(24) / 3), np.arange(4, 10), [1, 1.5, 2]).ravel()
    frame = index.to_frame(index=False).assign(signal=signal, y=signal + rng.normal(0, 0.1, len(signal)))
    frame.loc[rng.random(len(frame)) < 0.2, "y"] = np.nan
    frame["zone"] = np.where(frame["site"].isin(["007", "d"]), "north", "south")
    frame.to_csv("in.csv", index=False)
    return frame


@pytest.fixture
def complete_calls(monkeypatch):
    """The arguments of each call of `complete`, which is replaced by a stub that aborts the command."""
    calls = []

    def record_call(data, **keywords):
        calls.append(keywords | {"data": data})
        raise RuntimeError("aborted by the stub")

    monkeypatch.setattr(commands, "complete", record_call)
    return calls
