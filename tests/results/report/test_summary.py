import pytest

from tests.results.example_fits import SCRIPT_LABEL, get_example_result
from tests.results.report.helpers import ParsedPage, get_section


def test_notebook_summary_escapes_labels():
    page = ParsedPage(get_example_result("kronecker").bayestc.summary()._repr_html_())
    assert SCRIPT_LABEL in page.text
    assert not page.tags & {"script", "b", "i"}


@pytest.mark.parametrize("key", ["accuracy", "coverage"])
def test_section_is_unknown_without_validation_set(key):
    section = get_section(get_example_result("ibp"), key)
    assert section.answer.startswith("Unknown")
    assert section.has_warning
