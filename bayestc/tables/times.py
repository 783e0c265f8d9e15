"""Parsing of temporal labels: dates, durations, times of day, fiscal years, and month and weekday names."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayestc.tables.dates import (
    ABBREVIATION_LENGTH,
    MONTH_NAMES,
    WEEKDAY_NAMES,
    YEAR_PATTERN,
    infer_date_formats,
    parse_dates,
    parse_iso_dates,
)
from bayestc.tables.errors import CellError
from bayestc.tables.labels import ParsedLabels

_DURATION_PATTERN = (
    r"(?i)^(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<hours>\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)?)?$"
)
_MAX_SAMPLED_LABELS = 50
_MAX_ABBREVIATION_LENGTH = 4  # as in "Sept" and "Jan."
_NAME_PREFIXES = {name[:ABBREVIATION_LENGTH] for name in MONTH_NAMES + WEEKDAY_NAMES}
_YEAR_LENGTH = 4


def parse_times(text: pd.Series, date_format: str | None) -> ParsedLabels | None:
    """Parse `text` as times, or return None if no interpretation matches a majority of the labels.

    Raise a `CellError` if only some labels match, or if labels such as 01/02/2024 are ambiguous.
    """
    if date_format and (specified := parse_dates(text, date_format)).matches_majority:
        candidates = [specified]
    else:
        candidates = [candidate for candidate in _generate_candidates(text) if candidate.matches_majority]
    if not candidates:
        return None

    best = max(candidates, key=lambda candidate: candidate.match_count)
    if best.values.hasnans:
        expected_form = f"in the format {best.date_format!r}" if best.date_format else "like the other labels"
        raise CellError(
            best.values.isna(),
            text,
            f"is not a time {expected_form}. Correct or remove the row, pass `date_format`, "
            "or list the column in `as_text` if it contains no times.",
        )
    for candidate in candidates:
        if not candidate.values.hasnans and not candidate.values.equals(best.values):
            raise CellError(
                candidate.values != best.values,
                text,
                f"can be parsed as two dates. Pass date_format={best.date_format!r} or "
                f"date_format={candidate.date_format!r}, or list the column in `as_text` if it contains no "
                "dates.",
            )
    return best


def _generate_candidates(text: pd.Series) -> Iterator[ParsedLabels]:
    """Yield every interpretation that a sample of the labels suggests."""
    sample = text.iloc[:: 1 + len(text) // _MAX_SAMPLED_LABELS].tolist()
    may_be_fiscal_years = all(re.fullmatch(rf"{YEAR_PATTERN}[-/\d]{{3,5}}", label) for label in sample)
    if may_be_fiscal_years and (fiscal_years := _parse_fiscal_years(text)):
        yield fiscal_years
        return

    if any(label[:ABBREVIATION_LENGTH].lower() in _NAME_PREFIXES for label in sample):
        yield _parse_names(text, MONTH_NAMES, allow_inserted_steps=True)
        # Saturday and Sunday are not missing from a working week.
        yield _parse_names(text, WEEKDAY_NAMES, allow_inserted_steps=False)

    # A template is a label with every digit replaced by 0. One label represents all that share a template.
    labels_by_template = {re.sub(r"\d", "0", label): label for label in sample if re.search(r"\d", label)}
    if any(re.match(r"00?:0|-?0+ day", template) for template in labels_by_template):
        yield _parse_durations(text)
    date_formats = dict.fromkeys(
        date_format for label in labels_by_template.values() for date_format in infer_date_formats(label)
    )
    for date_format in date_formats:
        dates = parse_dates(text, date_format)
        yield dates
        if date_format.startswith("%Y-%m-%d") and dates.values.hasnans:
            yield parse_iso_dates(text)


def _parse_durations(text: pd.Series) -> ParsedLabels:
    """Parse durations, and times of day as durations since midnight."""
    fields = text.str.extract(_DURATION_PATTERN)
    days, hours, minutes, seconds = (
        fields[unit].astype("Float64").fillna(0) for unit in ("days", "hours", "minutes", "seconds")
    )
    meridiem = fields["meridiem"].str.lower()
    hours = hours.where(meridiem.isna(), hours % 12 + 12 * meridiem.isin(["pm"]))
    total_seconds = (((days * 24 + hours) * 60 + minutes) * 60 + seconds).where(fields.notna().any(axis=1))
    durations = pd.to_timedelta(total_seconds.to_numpy(float, na_value=np.nan), unit="s").round("us")
    if fields["days"].notna().any():
        return ParsedLabels(durations, str)

    seconds_format = ":%S" if fields["seconds"].notna().any() else ""
    time_format = f"%I:%M{seconds_format} %p" if meridiem.notna().any() else f"%H:%M{seconds_format}"
    return ParsedLabels(durations, lambda duration: (pd.Timestamp(0) + duration).strftime(time_format))


def _parse_names(text: pd.Series, names: tuple[str, ...], allow_inserted_steps: bool) -> ParsedLabels:
    """Parse `names` and their abbreviations as ordinals from 1."""
    ordinals = {
        name[:length]: ordinal
        for ordinal, name in enumerate(names, start=1)
        for length in range(ABBREVIATION_LENGTH, len(name) + 1)
    }
    labels = text.tolist()
    values = pd.Index([ordinals.get(label.lower().rstrip("."), np.nan) for label in labels])
    is_abbreviated = all(len(label) <= _MAX_ABBREVIATION_LENGTH for label in labels)

    def format_name(ordinal: int) -> str:
        name = names[ordinal - 1].title()
        return name[:ABBREVIATION_LENGTH] if is_abbreviated else name

    return ParsedLabels(values, format_name if allow_inserted_steps else None)


def _parse_fiscal_years(text: pd.Series) -> ParsedLabels | None:
    """Parse fiscal or academic years such as 2019/20 as their first year. Return None for other labels."""
    if len(text) < 2 or not text.str.match(YEAR_PATTERN).all():
        return None
    first_label = text.iloc[0]
    separator = first_label[_YEAR_LENGTH]
    end_year_length = len(first_label) - _YEAR_LENGTH - 1

    def format_fiscal_year(year: int) -> str:
        return f"{year}{separator}{str(year + 1)[-end_year_length:]}"

    years = pd.Index([int(label[:_YEAR_LENGTH]) for label in text])
    if [format_fiscal_year(year) for year in years] != list(text):
        return None
    return ParsedLabels(years, format_fiscal_year)
