import logging
import re
from pathlib import Path

import pytest

from bayestc.cli import commands
from bayestc.cli.arguments import FIT_KEYWORDS, TABLE_KEYWORDS, build_parser
from bayestc.cli.messages import rewrite_keywords_as_flags
from tests.cli.helpers import TABLE_ARGUMENTS, run_cli


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("List the column in `as_text`.", "List the column in --as-text."),
        ("Pass combine='sum'.", "Pass --combine 'sum'."),
        ("It was fitted with validation=0.", "It was fitted with --validation 0."),
        ("Change `calibrate` or `add_steps`.", "Change --no-calibrate or --no-add-steps."),
        ("Pass calibrate=False or add_steps=False.", "Pass --no-calibrate or --no-add-steps."),
        ("The cell [model=A, level=3] is negative.", "The cell [model=A, level=3] is negative."),
    ],
)
def test_rewrite_keywords_as_flags_changes_keywords_but_not_labels(text, expected):
    assert rewrite_keywords_as_flags(text) == expected


def test_rewritten_keywords_are_flags_of_complete_command(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["complete", "--help"])
    documented_flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    flags = {rewrite_keywords_as_flags(f"`{keyword}`") for keyword in (*FIT_KEYWORDS, *TABLE_KEYWORDS)}
    assert flags <= documented_flags


@pytest.fixture
def logging_stub(monkeypatch):
    """Replaces `complete` with a stub that logs two records and aborts the command."""

    def log_and_abort(*args, **kwargs):
        logger = logging.getLogger("bayestc.pipeline")
        logger.debug("debug record")
        logger.info("fitting %s", "a\nb\x1b[31m")
        raise ValueError("aborted by the stub")

    monkeypatch.setattr(commands, "complete", log_and_abort)


@pytest.mark.usefixtures("logging_stub")
@pytest.mark.parametrize("flag", ["-v", "--verbose"])
def test_verbose_prints_info_records_as_sanitized_lines(flag, capsys):
    assert run_cli(f"check {TABLE_ARGUMENTS} {flag}") == 1
    captured = capsys.readouterr()
    lines = captured.err.splitlines()
    assert "bayestc: Reading in.csv from line 2 with delimiter ','" in lines
    assert lines.count("bayestc: fitting a b [31m") == 1
    assert "debug record" not in captured.err
    assert not captured.out


@pytest.mark.usefixtures("logging_stub")
def test_info_records_are_not_printed_by_default(capsys):
    assert run_cli(f"check {TABLE_ARGUMENTS}") == 1
    assert "fitting" not in capsys.readouterr().err


@pytest.mark.usefixtures("logging_stub")
@pytest.mark.parametrize("level", [logging.NOTSET, logging.ERROR])
def test_verbose_restores_logger_after_error(level, caplog):
    logger = logging.getLogger("bayestc")
    caplog.set_level(level, logger=logger.name)
    original_handlers = list(logger.handlers)
    assert run_cli(f"check {TABLE_ARGUMENTS} -v") == 1
    assert logger.level == level
    assert logger.handlers == original_handlers
    assert logger.propagate


def test_duplicate_key_error_keeps_columns_that_are_named_like_keywords(capsys):
    Path("runs.csv").write_text("model,seed,y\nA,[x],1\nA,[x],2\nB,z,3\nB,[x],3\n")
    assert run_cli("check runs.csv --dims seed,model --value y") == 1
    message = capsys.readouterr().err
    assert "The key [seed='[x]', model='A'] is repeated" in message
    assert "--combine 'mean'" in message
