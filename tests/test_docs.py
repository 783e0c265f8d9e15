import re
import warnings
from pathlib import Path

import pytest

import bayestc
from bayestc.results.accessor import CompletionAccessor

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")])


def find_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
        exec(compile("\n".join(find_examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    accessor_members = [name for name in vars(CompletionAccessor) if not name.startswith("_")]
    keywords = bayestc.complete.__kwdefaults__
    for name in [*bayestc.__all__, *keywords, *accessor_members]:
        assert re.search(rf"`(bayestc\.)?{name}\b", text), name
