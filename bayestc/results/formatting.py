"""Formatting of numbers and lists in the text of the summary and the plots."""

from collections.abc import Sequence

import numpy as np

MAX_LISTED_COUNT = 3


def format_number(value: float) -> str:
    """Format with three significant digits, or with every integer digit from 100 to 1e9."""
    if np.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def format_percent(fraction: float) -> str:
    """Format with one decimal, or with two significant digits below 1%."""
    if np.isnan(fraction):
        return "n/a"
    return f"{100 * fraction:.2g}%" if 0 < fraction < 0.01 else f"{fraction:.1%}"


def format_count(count: int, noun: str) -> str:
    """Format `count`, followed by the singular or the regular plural of `noun`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_names(names: Sequence[str], total_count: int) -> str:
    """Join the first `MAX_LISTED_COUNT` of `names`, and state how many of `total_count` are omitted."""
    listed_names = names[:MAX_LISTED_COUNT]
    text = "; ".join(listed_names)
    omitted_count = total_count - len(listed_names)
    return f"{text}; and {omitted_count:,} more" if omitted_count > 0 else text
