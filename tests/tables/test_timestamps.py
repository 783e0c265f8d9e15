import numpy as np
import pandas as pd
import pytest

from tests.tables.helpers import get_label_text, read_labels


@pytest.mark.parametrize(
    ("labels", "missing_index"),
    [
        (["2020 Jan", "2020 Feb", "2020 Mar", "2020 Apr"], 2),
        (["2020-01-31", "2020-02-29", "2020-03-31", "2020-04-30"], 1),
        (["1998 Q3", "1998 Q4", "1999 Q1", "1999 Q2"], 2),
        (["28/02/2024", "29/02/2024", "01/03/2024", "02/03/2024"], 1),
        (["2020-W52", "2020-W53", "2021-W01", "2021-W02"], 1),
        (["1990", "1995", "2000", "2005"], 2),
        (["08:00", "08:30", "09:00", "09:30"], 2),
        (["Jan", "Feb", "Mar", "Apr"], 2),
    ],
)
def test_skipped_time_step_is_inserted_as_missing(labels, missing_index):
    input_labels = labels[:missing_index] + labels[missing_index + 1 :]
    array = read_labels(input_labels)
    assert get_label_text(array) == labels
    assert np.flatnonzero(array.isnull()).tolist() == [missing_index]
    assert get_label_text(read_labels(input_labels, add_steps=False)) == input_labels


def test_no_steps_are_inserted_into_irregular_series():
    assert read_labels(["2024-01-01", "2024-01-03", "2024-01-06"]).size == 3
    assert read_labels(["2024-01-01", "2024-01-02", "2024-01-03", "2024-02-01"]).size == 4


def test_nights_and_weekends_are_not_inserted():
    times = pd.date_range("2024-01-01", "2024-01-20", freq="h")
    business_hours = times[(times.day_of_week < 5) & (times.hour >= 8) & (times.hour < 17)]
    array = read_labels(business_hours[business_hours.day != 10])
    assert array["x"].to_index().tolist() == business_hours.tolist()
    assert array.isnull().sum() == 9
