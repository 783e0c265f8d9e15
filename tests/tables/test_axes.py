import numpy as np
import pytest

from tests.tables.helpers import read_labels


def test_labels_that_print_as_written_have_no_label_coordinate():
    years = read_labels(["1999", "2000"])
    dates = read_labels(["2020-01-01", "2020-01-02"])
    assert years["x"].dtype == np.int64
    assert list(years.coords) == list(dates.coords) == ["x"]


def test_value_columns_named_by_years_are_sorted(file_reader):
    array = file_reader("country,2001,2000\nNA,1,2\n", "country", ["2001", "2000"])
    assert array["variable"].values.tolist() == [2000, 2001]
    assert array.values.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    "labels", [[2001, 2002, 2005, 2006], [20240101, 20240102, 20240104], ["2024-01", "2024-02", "2024-04"]]
)
def test_identifiers_are_not_parsed_as_times_and_get_no_steps(labels):
    assert read_labels(labels, "store_id")["store_id"].values.tolist() == labels
    assert read_labels(labels, "x").size > len(labels)
