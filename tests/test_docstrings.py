"""Public objects have NumPy-style docstrings, and the examples in all docstrings run."""

import doctest
import inspect
import re
import warnings
from importlib import import_module
from pathlib import Path

import pytest

import bayestc
from bayestc.results.accessor import CompletionAccessor
from bayestc.results.plots import Plots
from bayestc.tables import write_table

PACKAGE_DIRECTORY = Path(bayestc.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>>" in path.read_text()
]


def list_public_objects():
    objects = {name: getattr(bayestc, name) for name in [*bayestc.__all__, "TensorImputer"]}
    objects["write_table"] = write_table
    for owner in (CompletionAccessor, Plots):
        members = {name: member for name, member in vars(owner).items() if not name.startswith("_")}
        objects |= {f"{owner.__name__}.{name}": member for name, member in members.items()}
    return [pytest.param(public_object, id=name) for name, public_object in objects.items()]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_give_documented_output(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
        results = doctest.testmod(import_module(module_name), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("public_object", list_public_objects())
def test_public_docstring_has_example_and_describes_every_parameter(public_object):
    docstring = inspect.getdoc(public_object)
    assert "Examples\n--------" in docstring
    if inspect.isfunction(public_object) or hasattr(public_object, "__dataclass_fields__"):
        documented_names = re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]+) : ", docstring, re.M)))
        assert set(inspect.signature(public_object).parameters) - {"self"} <= set(documented_names)
