import numpy as np
import pandas as pd
import pytest

from bayestc.tables import from_table
from tests.tables.helpers import STATES_BY_REGION


@pytest.fixture
def file_reader(tmp_path):
    """A function that writes its contents to a file and reads that file with `from_table`."""

    def read_file(contents, dims=("date", "city"), value="value", file_name="table.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return from_table(path, dims, value, **options)

    return read_file


@pytest.fixture
def tourism_frame():
    """A long table with three label columns, two value columns, and a state that depends on the region."""
    levels = [["1998 Q1", "1998 Q2", "1998 Q4"], list(STATES_BY_REGION), ["Business", "Holiday"]]
    frame = pd.MultiIndex.from_product(levels, names=["quarter", "region", "purpose"]).to_frame(index=False)
    trips, nights = np.random.default_rng(0).normal(size=(2, len(frame)))
    return frame.assign(state=frame["region"].map(STATES_BY_REGION), trips=trips, nights=nights)
