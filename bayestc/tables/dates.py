"""Inference of strptime formats from labels, and parsing of dates, months, quarters and ISO weeks.

Formats may contain ``%q``, the quarter from 1 to 4, which strptime lacks.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestc.tables.labels import ParsedLabels

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ABBREVIATION_LENGTH = 3
YEAR_PATTERN = r"(?:1[5-9]|2[0-2])\d\d"

_ISO_FORMAT = "ISO8601"  # the name that `pandas.to_datetime` uses
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_SEPT_PATTERN = r"(?i)sept\b"  # the only common abbreviation that strptime lacks
_LEAP_YEAR = 2000  # assumed for dates without a year, so that 29 February is valid
_YEARS_PER_CENTURY = 100

# The strptime directives that each sequence of token types may represent. The token types are Y (four-digit
# year), n (number of one or two digits), b (month name), q (quarter) and w (ISO week).
_DIRECTIVES_BY_TOKEN_TYPES = {
    "Ynn": ["Ymd"],
    "nnY": ["dmY", "mdY"],
    "nnn": ["dmy", "mdy"],
    "Ybn": ["Ybd"],
    "nbY": ["dbY"],
    "bnY": ["bdY"],
    "nbn": ["dby"],
    "Yn": ["Ym"],
    "nY": ["mY"],
    "Yb": ["Yb"],
    "bY": ["bY"],
    "bn": ["by", "bd"],
    "nb": ["db", "yb"],
    "Yq": ["Yq"],
    "qY": ["qY"],
    "Yw": ["GV"],
}


def _build_name_pattern(names: tuple[str, ...]) -> str:
    return "|".join([*names, *(name[:ABBREVIATION_LENGTH] for name in names)])


# Each group name is a token type. The type a is a weekday name, of which a date may have one.
_TOKEN_PATTERN = re.compile(
    rf"(?P<Y>{YEAR_PATTERN}(?!\d))|(?P<q>(?<=Q)[1-4](?!\d))|(?P<w>(?<=W)\d\d?(?!\d))|(?P<n>\d\d?(?!\d))"
    rf"|(?P<b>{_build_name_pattern(MONTH_NAMES)})"
    rf"|(?P<a>{_build_name_pattern(WEEKDAY_NAMES)})"
    r"|(?P<literal>[-/., 年月日]|[QWM](?=\d))|(?P<other>.)",
    re.IGNORECASE | re.DOTALL,
)
_TIME_OF_DAY_PATTERN = re.compile(
    r"(?P<prefix>T|,? +)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?"
    r"(?P<meridiem> ?[AP]M)?(?P<timezone> ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?$",
    re.IGNORECASE,
)


class _Token(NamedTuple):
    type: str
    text: str


def infer_date_formats(label: str) -> list[str]:
    """Return every format that `label` may have."""
    time_format = ""
    if time_match := _TIME_OF_DAY_PATTERN.search(label):
        label = label[: time_match.start()]
        time_format = _build_time_format(time_match)
    matches = _TOKEN_PATTERN.finditer(re.sub(_SEPT_PATTERN, "Sep", label))
    tokens = [_Token(str(match.lastgroup), match.group()) for match in matches]
    token_types = "".join(token.type for token in tokens if token.type != "literal").replace("a", "", 1)
    return [
        _build_date_format(tokens, directives) + time_format
        for directives in _DIRECTIVES_BY_TOKEN_TYPES.get(token_types, [])
    ]


def _build_time_format(time_match: re.Match[str]) -> str:
    time_format = time_match["prefix"] + ("%I:%M" if time_match["meridiem"] else "%H:%M")
    if time_match["seconds"]:
        time_format += ":%S"
    if time_match["fraction"]:
        time_format += ".%f"
    if time_match["meridiem"]:
        time_format += re.sub(r"\S+", "%p", time_match["meridiem"])
    if time_match["timezone"]:
        time_format += re.sub(r"Z|[+-].*", "%z", time_match["timezone"])
    return time_format


def _build_date_format(tokens: list[_Token], directives: str) -> str:
    remaining_directives = iter(directives)
    parts = []
    for token in tokens:
        if token.type == "literal":
            parts.append(token.text)
            continue
        directive = "a" if token.type == "a" else next(remaining_directives)
        is_full_name = token.type in ("a", "b") and len(token.text) > ABBREVIATION_LENGTH
        parts.append(f"%{directive.upper() if is_full_name else directive}")
    return "".join(parts)


def parse_dates(text: pd.Series, date_format: str) -> ParsedLabels:
    """Parse `text` as naive UTC times, with NaT where a label does not match `date_format`."""
    strptime_text, strptime_format = _adapt_to_strptime(text, date_format)
    dates = pd.DatetimeIndex(
        pd.to_datetime(strptime_text, format=strptime_format, errors="coerce", utc=True, cache=False)
    )
    dates = dates.tz_localize(None).where(~text.isin(["today", "now"]))  # pandas accepts these in any format
    if "%y" in date_format and not dates.hasnans:
        dates = _resolve_centuries(dates)
    return ParsedLabels(dates, partial(_format_date, date_format), date_format)


def parse_iso_dates(text: pd.Series) -> ParsedLabels:
    """Parse ISO 8601 dates of which only some have a time of day, fractional seconds or a UTC offset."""
    return parse_dates(text.where(text.str.match(r"\d{4}-\d\d-\d\d"), ""), _ISO_FORMAT)


def parse_numeric_dates(column_name: str, text: pd.Series, date_format: str | None) -> ParsedLabels | None:
    """Parse numeric labels as dates if all of them are valid, and return None otherwise.

    The recognized forms are `date_format`, 20240131, 202401 (if there are more than 12 labels), and
    spreadsheet serial dates such as 45322 (if `column_name` contains the word "date").
    """
    if "date" in column_name.casefold().replace("_", " ").split() and text.str.fullmatch(r"[34]\d{4}").all():
        dates = _SPREADSHEET_EPOCH + pd.to_timedelta(text.to_numpy(int), unit="D")
        return ParsedLabels(dates, lambda date: str((date - _SPREADSHEET_EPOCH).days))
    candidate_formats = [date_format] if date_format else []
    if text.str.fullmatch(r"(?:19|20)\d{6}").all():
        candidate_formats.append("%Y%m%d")
    if len(text) > len(MONTH_NAMES) and text.str.fullmatch(r"(?:19|20)\d{4}").all():
        candidate_formats.append("%Y%m")
    candidates = (parse_dates(text, candidate_format) for candidate_format in candidate_formats)
    return next((candidate for candidate in candidates if not candidate.values.hasnans), None)


def _adapt_to_strptime(text: pd.Series, date_format: str) -> tuple[pd.Series, str]:
    """Rewrite the labels and their format so that strptime can parse them and they determine a day."""
    if "%q" in date_format:
        month_text = text.str.replace(r"(?i)(?<=Q)\d", _convert_quarter_to_first_month, regex=True)
        return month_text, date_format.replace("%q", "%m")
    if "%b" in date_format:
        text = text.str.replace(_SEPT_PATTERN, "Sep", regex=True)
    if "%V" in date_format and "%u" not in date_format:
        return text + " 1", date_format + " %u"  # the Monday of the ISO week
    if "%d" in date_format and not re.search("%[Yy]", date_format):
        return text + f" {_LEAP_YEAR}", date_format + " %Y"
    return text, date_format


def _convert_quarter_to_first_month(quarter_match: re.Match[str]) -> str:
    return str(3 * int(quarter_match.group()) - 2)


def _resolve_centuries(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Choose the centuries that minimize the range of two-digit years: strptime maps 68 to 2068."""
    years = np.unique(dates.year)
    last_year = years[np.argmax(np.diff(years, append=years[0] + _YEARS_PER_CENTURY))]
    return dates.where(dates.year <= last_year, dates - pd.DateOffset(years=_YEARS_PER_CENTURY))


def _format_date(date_format: str, date: pd.Timestamp) -> str:
    if date_format == _ISO_FORMAT:
        return date.isoformat()
    return date.tz_localize("UTC").strftime(date_format.replace("%q", str(date.quarter)))
