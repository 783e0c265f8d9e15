import numpy as np

from tests.tables.helpers import read_labels


def test_spreadsheet_serial_dates_are_parsed_only_in_date_columns():
    assert read_labels([45322, 45323], dim="Date")["Date"][0] == np.datetime64("2024-01-31")
    assert read_labels([45322, 45323], dim="candidate")["candidate"][0] == 45322
