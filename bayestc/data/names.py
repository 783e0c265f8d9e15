"""What the name of a dimension implies about its integer labels: a time, an identifier, or neither."""

import re
from collections.abc import Hashable

import pandas as pd

_TIME_UNITS = "year|yr|quarter|month|week|day|date|hour|minute|time|step|period"
# These are ordered in time, but a number that the labels skip need not exist.
_OCCASIONS = "visit|wave|session|round|cycle|epoch|frame|occasion|timepoint|timestep|second|clock|t"
_ENTITIES = (
    "patient|pat|subject|subj|participant|respondent|person|individual|student|pupil|teacher|lecturer|rater"
    "|user|customer|client|member|employee|household|account|donor|animal|specimen|gene|player|team"
    "|store|shop|outlet|branch|warehouse|supplier|vendor|firm|company|dept|department|school|hospital|clinic"
    "|site|station|sensor|device|machine|meter|vehicle|farm|region|zone|district|county|city|state|country"
    "|item|product|article|movie"
)
_CODES = "id|identifier|code|key|sku|zip|zipcode|postcode|fips|usubjid|(?!mid)[a-z]id"
_COUNTERS = "no|nr|num|number|index|idx"

_WORD_PATTERN = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_TIME_UNIT_PATTERN = re.compile(rf"(?:{_TIME_UNITS})s?")
_TIME_PATTERN = re.compile(rf"(?:{_TIME_UNITS}|{_OCCASIONS})(?:s|id|{_COUNTERS})?")
_IDENTIFIER_PATTERN = re.compile(rf"(?:{_ENTITIES})(?:s|id|code|{_COUNTERS})?|(?:{_CODES})s?")
_COUNTER_PATTERN = re.compile(_COUNTERS)
_MIN_YEAR = 1900
_MAX_YEAR = 2100


def is_identifier_name(name: Hashable) -> bool:
    """Return whether `name` is like ``patient`` or ``store_id``, and not ``patient_age`` or ``day_id``."""
    words = [word for word in _split_words(name) if not _COUNTER_PATTERN.fullmatch(word)]
    if not words or any(map(_TIME_PATTERN.fullmatch, words)):
        return False
    return words[0] == "id" or bool(_IDENTIFIER_PATTERN.fullmatch(words[-1]))


def has_identifier_labels(name: Hashable, labels: pd.Index) -> bool:
    """Return whether `labels` are integers that identify entities, so that their order has no meaning."""
    return is_identifier_name(name) and _is_integer_valued(labels)


def has_time_step_labels(name: Hashable, labels: pd.Index) -> bool:
    """Return whether `labels` are integers in a unit of time, so that the steps between them exist."""
    if is_identifier_name(name) or not _is_integer_valued(labels):
        return False
    has_time_unit = any(map(_TIME_UNIT_PATTERN.fullmatch, _split_words(name)))
    return has_time_unit or bool(labels.min() >= _MIN_YEAR and labels.max() <= _MAX_YEAR)


def is_time_name(name: Hashable) -> bool:
    """Return whether `name` contains a unit of time, or an occasion such as ``visit``."""
    return any(map(_TIME_PATTERN.fullmatch, _split_words(name)))


def _split_words(name: Hashable) -> list[str]:
    """Split `name` into lowercase words at punctuation, at digits and at changes of case."""
    return [word.lower() for word in _WORD_PATTERN.findall(str(name))]


def _is_integer_valued(labels: pd.Index) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(labels) and bool((labels % 1 == 0).all())
