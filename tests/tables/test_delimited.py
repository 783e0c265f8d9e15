import re
import unicodedata

import pytest
import xarray as xr

from tests.tables.helpers import CLEAN_CSV, EXPECTED_ARRAY

SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "no final newline": CLEAN_CSV.rstrip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "decimal commas": SEMICOLON_CSV.replace(".", ","),
    "thousands points": SEMICOLON_CSV.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLON_CSV.replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": CLEAN_CSV.replace("1234.5", '"1,234.5"'),
    "empty rows": CLEAN_CSV.replace("BR\n", "BR\n\n,,,\n  \n"),
    "title": 'Rain, by city\n"Exported\ntoday"\n\n' + CLEAN_CSV,
    "title with crlf": ("Rain\n\n" + CLEAN_CSV).replace("\n", "\r\n"),
    "header case and spaces": CLEAN_CSV.replace("date,city,value", "DATE , City,Value "),
    "padded and quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN_CSV).replace(",", ", "),
    "surrounding spaces": CLEAN_CSV.replace("Windhoek,0,", " Windhoek\xa0, 0 ,"),
    "n/a": CLEAN_CSV.replace(",,", ",n/a,"),
    "NA": CLEAN_CSV.replace(",,", ",NA,"),
    "spreadsheet error": CLEAN_CSV.replace(",,", ",#DIV/0!,"),
    "one decomposed accent": CLEAN_CSV.replace("São", unicodedata.normalize("NFD", "São"), 1),
    "typographic minus": CLEAN_CSV.replace("-2.25", "\u22122.25"),
    "trailing separator": CLEAN_CSV.replace("\n", ",\n"),
}


@pytest.mark.parametrize("variant_name", CSV_VARIANTS)
def test_csv_variants_produce_identical_arrays(file_reader, variant_name):
    xr.testing.assert_identical(file_reader(CSV_VARIANTS[variant_name]), EXPECTED_ARRAY)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN_CSV.replace("-2.25", "about 2"), r"line 3 of table.csv, column 'value': 'about 2'.*`missing`"),
        ("Title\n\n" + CLEAN_CSV.replace("BR\n", "BR\n\n \n", 1).replace("-2.25", "-"), r"line 7 .*'-'"),
        (CLEAN_CSV.replace("-2.25", "inf"), r"line 3 .*not finite"),
        (CLEAN_CSV.replace("-2.25", '"-2,25"'), r"line 3 .*'-2,25'.*decimal separator '\.'"),
        (CLEAN_CSV.replace("-2.25", "-2,25"), r"line 3 .*5 field.*header has 4"),
        (CLEAN_CSV.replace("Windhoek,0,", "0,"), r"line 5 .*3 field"),
        (CLEAN_CSV.replace("-2.25,BR", '-2.25,"BR'), r"line 3 .*quote"),
        (CLEAN_CSV + "Total,,1232,\n", r"line 7 .*no label in column 'city'"),
        (CLEAN_CSV + "Total,Windhoek,1,NA\n", r"line 7 .*'Total' is not a time"),
        (CLEAN_CSV.replace("city", "town"), r"no column 'city'.*'date', 'town', 'value', 'country'"),
        (CLEAN_CSV.replace("country", "value"), "2 columns named 'value'"),
        (CLEAN_CSV.encode("cp1252"), r"line 2 .*encoding='cp1252'"),
        ((CLEAN_CSV.replace("ã", "a") + "\n" * 9000 + "2024-01-31,é,1,a\n").encode("cp1252"), "line 9007 "),
        ("date,city,value\n", "no rows"),
        ("date,city,value\n1,a,\n", "no number in 'value'"),
        ("\n", "is empty"),
    ],
    ids=lambda parameter: ascii(parameter[-24:]),
)
def test_invalid_csv_raises_one_line_error_with_location(file_reader, contents, message):
    with pytest.raises(ValueError, match=message) as error:
        file_reader(contents)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_decodes_file(file_reader, encoding):
    xr.testing.assert_identical(file_reader(CLEAN_CSV.encode(encoding), encoding=encoding), EXPECTED_ARRAY)


def test_quoted_line_breaks_are_preserved_across_parser_blocks(file_reader):
    rows = "".join(f'{index // 10},1,"a\n5,1,b{index % 10}{"-" * 90}"\n' for index in range(30_000))
    assert file_reader("i,v,s\n" + rows, ["i", "s"], "v").count() == 30_000
