import numpy as np
import pytest

from tests.tables.helpers import get_label_text, read_labels

# Labels in increasing order of value, which is rarely their lexicographic order, and the first value.
ORDERED_LABELS = [
    (["2023-12-31", "2024-01-01"], np.datetime64("2023-12-31")),
    (["31/12/2023", "01/01/2024"], np.datetime64("2023-12-31")),
    (["12/31/2023", "1/1/2024"], np.datetime64("2023-12-31")),
    (["31.12.99", "01.01.00"], np.datetime64("1999-12-31")),
    (["31/12/68", "01/01/69"], np.datetime64("1968-12-31")),
    (["9 May 2024", "10 June 2024"], np.datetime64("2024-05-09")),
    (["Sept 9, 2024", "Oct 1, 2024"], np.datetime64("2024-09-09")),
    (["31-DEC-23", "01-JAN-24"], np.datetime64("2023-12-31")),
    (["Sun, 31 Dec 2023", "Mon, 01 Jan 2024"], np.datetime64("2023-12-31")),
    (["2024年9月30日", "2024年10月1日"], np.datetime64("2024-09-30")),
    (["20231231", "20240101"], np.datetime64("2023-12-31")),
    (["2024-01-01 9:00", "2024-01-01 10:00"], np.datetime64("2024-01-01T09:00")),
    (["2024-01-01", "2024-01-01T00:00:00.5"], np.datetime64("2024-01-01")),
    (["2024-01-01T02:00:00+02:00", "2024-01-01T01:00:00Z"], np.datetime64("2024-01-01")),
    (["1/13/2024 11:00 AM", "1/13/2024 1:00 PM"], np.datetime64("2024-01-13T11:00")),
    (["1976 Jul", "1976 Aug"], np.datetime64("1976-07-01")),
    (["Jul-76", "Aug-76"], np.datetime64("1976-07-01")),
    (["2020-01", "2020-02"], np.datetime64("2020-01-01")),
    (["2020M9", "2020M10"], np.datetime64("2020-09-01")),
    (["12/2019", "01/2020"], np.datetime64("2019-12-01")),
    (["1998 Q4", "1999 Q1"], np.datetime64("1998-10-01")),
    (["Q4-1998", "Q1-1999"], np.datetime64("1998-10-01")),
    (["2020-W53", "2021-W01"], np.datetime64("2020-12-28")),
    (["2011/12", "2012/13"], 2011),
    (["9:30", "10:00", "24:00"], np.timedelta64(570, "m")),
    (["12:30 AM", "11:00 AM", "12:00 PM", "1:00 PM"], np.timedelta64(30, "m")),
    (["March", "April", "May"], 3),
    (["Mon", "Tues", "Fri"], 1),
    (["-1", "2", "10"], -1),
    (["0.50", "2", "1e1"], 0.5),
    (["2,5", "10"], 2.5),
]


@pytest.mark.parametrize(
    ("labels", "first_value"), ORDERED_LABELS, ids=[labels[0] for labels, _ in ORDERED_LABELS]
)
def test_times_and_numbers_are_sorted_and_keep_original_text(labels, first_value):
    array = read_labels(labels[::-1])
    assert get_label_text(array) == labels
    assert array["x"].values[0] == first_value
    assert array.values.tolist() == list(range(len(labels)))[::-1]


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "010", "12"],
        ["S2", "S10"],
        ["NA", "None", "null"],
        ["1", "2", "A"],
        ["12345678901234567", "12345678901234568"],
        ["Bob", "Eve", "May"],
        ["0-4", "5-9", "10-14"],
    ],
)
def test_identifiers_remain_text(labels):
    array = read_labels(labels[::-1])
    assert array["x"].values.tolist() == labels
    assert "x_label" not in array.coords


@pytest.mark.parametrize(
    "labels",
    [
        ["2024-02-27", "2024-02-28", "2024-02-30"],
        ["2024-01-30", "2024-01-31", "01/02/2024"],
        ["2024-01-30", "2024-01-31", "today"],
        ["13/01/2024", "14/01/2024", "01/15/2024"],
        ["1999", "2000", "unknown"],
        ["1", "2", "Total"],
        ["1.2", "1.10", "1.1"],
    ],
)
def test_inconsistent_label_is_rejected_unless_column_is_text(labels):
    with pytest.raises(ValueError, match=rf"row 2 .*'{labels[2]}'.*`as_text`"):
        read_labels(labels)
    assert sorted(read_labels(labels, as_text="x")["x"].values) == sorted(labels)


def test_integer_steps_are_inserted_only_for_temporal_column_names():
    assert read_labels([1, 2, 4], dim="student").size == 3
    assert read_labels([1, 2, 4], dim="Week").size == 4
