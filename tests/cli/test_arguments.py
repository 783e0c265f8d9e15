import inspect

import pytest

import bayestc
from bayestc.cli.arguments import FIT_KEYWORDS, TABLE_KEYWORDS
from tests.cli.helpers import TABLE_ARGUMENTS, run_cli


def test_unspecified_flags_are_not_passed_to_complete(complete_calls):
    run_cli(f"check {TABLE_ARGUMENTS}")
    (call,) = complete_calls
    assert set(call) == {"data", "exclude", "progress"}


def test_specified_flags_are_passed_to_complete(complete_calls):
    flags = "--likelihood count --exposure signal --bounds 0.. --no-calibrate --seed 0 --scale site,kind"
    run_cli(f"check {TABLE_ARGUMENTS} {flags}")
    (call,) = complete_calls
    expected = {
        "likelihood": "count",
        "bounds": (0, None),
        "calibrate": False,
        "seed": 0,
        "scale": ["site", "kind"],
    }
    assert {name: call[name] for name in expected} == expected
    assert call["exposure"].name == "signal"


def test_every_library_keyword_has_a_flag():
    assert set(inspect.getfullargspec(bayestc.from_table).kwonlyargs) == set(TABLE_KEYWORDS)
    exempt_keywords = {"mask", "exclude", "exposure", "progress", "split_over"}
    assert set(inspect.getfullargspec(bayestc.complete).kwonlyargs) - exempt_keywords <= set(FIT_KEYWORDS)


@pytest.mark.parametrize(
    ("flags", "message"), [("--level 95", "between 0 and 1"), ("-q -v", "not allowed with argument -q")]
)
def test_usage_error_is_one_line_with_exit_status_2(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_cli(f"complete {TABLE_ARGUMENTS} -o out.csv {flags}")
    (error_line,) = capsys.readouterr().err.splitlines()
    assert message in error_line
