import numpy as np
import pytest

from tests.tables.helpers import read_labels


def test_ambiguous_day_and_month_require_date_format():
    labels = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match=r"row 1 .*'01/02/2024'.*date_format='%d/%m/%Y'"):
        read_labels(labels)
    assert read_labels(labels, date_format="%d/%m/%Y")["x"][1] == np.datetime64("2024-02-01")
    assert read_labels(labels, date_format="%m/%d/%Y")["x"][1] == np.datetime64("2024-01-02")
