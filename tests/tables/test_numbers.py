import pytest


@pytest.mark.parametrize(
    ("contents", "expected_with_point", "expected_with_comma"),
    [("x;v\na;7\nb;1.234\n", 1.234, 1234), ('x,v\na,7\nb,"1,234"\n', 1234, 1.234)],
)
def test_ambiguous_separator_requires_decimal(
    file_reader, contents, expected_with_point, expected_with_comma
):
    with pytest.raises(ValueError, match=r"line 3 .*'1.234'.*decimal="):
        file_reader(contents, "x", "v")
    assert file_reader(contents, "x", "v", decimal=".").values.tolist() == [7, expected_with_point]
    assert file_reader(contents, "x", "v", decimal=",").values.tolist() == [7, expected_with_comma]


def test_any_value_cell_determines_decimal_separator(file_reader):
    rows = "".join(f"{index};1.234;\n" for index in range(300))
    assert file_reader(f"x;v;w\n{rows}300;;0,5\n", "x", ["v", "w"])[0, 0] == 1234


def test_comma_delimiter_implies_decimal_point(file_reader):
    assert file_reader("x,v\na,1.234\n", "x", "v").item() == 1.234
