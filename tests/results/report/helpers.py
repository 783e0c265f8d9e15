"""Inspection of summaries and reports, and results with modified validation data."""

from html.parser import HTMLParser

import numpy as np

from tests.results.example_fits import get_example_result


class ParsedPage(HTMLParser):
    """The tag names, the URLs and the text of an HTML document."""

    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.urls = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def get_section(result, key):
    return next(section for section in result.bayestc.summary().sections if section.key == key)


def replace_validation_variables(**variables):
    """Return a copy of the Kronecker result with `variables` replaced. By default, no cells are grouped."""
    result = get_example_result("kronecker").copy()
    validation = result["validation"].to_dataset()
    variables.setdefault("block", np.arange(validation.sizes["held_out"]))
    result["validation"] = validation.assign(
        {name: ("held_out", values) for name, values in variables.items()}
    )
    return result
