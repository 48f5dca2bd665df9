"""Everything public is in the API reference, with its parameters, and its examples run."""

import doctest
import inspect
import pkgutil
import re

import pytest
from helpers import ROOT
from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator

import mtlsim
from mtlsim.search.api import Search

REFERENCE = re.findall(r"~(mtlsim\S+)", (ROOT / "docs/api.rst").read_text(encoding="utf-8"))


def members(kind):
    """The public methods and properties that mtlsim gives a class. scikit-learn adds the set_…_request methods."""
    names = {
        name
        for base in kind.__mro__
        if base.__module__.startswith("mtlsim")
        for name, member in vars(base).items()
        if hasattr(member, "__get__") and not re.match(r"_|set_\w+_request", name)
    }
    return {name: getattr(kind, name) for name in names}


def faults(item):
    text = inspect.getdoc(item)
    if not text:
        return ["has no docstring"]
    if not callable(item) or item in (mtlsim.UnseenTaskWarning, mtlsim.FittedCell, Search):  # users never make these
        return []
    sections = NumpyDocString(text)
    names = {
        section: {name.strip(" *") for entry in sections[section] for name in (entry.name or entry.type).split(",")}
        for section in ("Parameters", "Attributes")
    }
    parameters = set(inspect.signature(item).parameters) - {"self"}
    if item.__qualname__.startswith("Task."):  # the class's docstring describes the points once
        names["Attributes"].add("X")
    missing = parameters - names["Parameters"] - names["Attributes"]
    return [f"lacks {name}" for name in missing] + [f"takes no {name}" for name in names["Parameters"] - parameters]


def test_the_reference_lists_all_that_is_exported_or_taught():
    sources = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").glob("*.py")]
    text = "".join(source.read_text(encoding="utf-8") for source in sources)
    imports = re.findall(r"from (mtlsim\S*) import ([\w, ]+)", text)
    taught = {f"{module}.{name.strip()}" for module, names in imports for name in names.split(",")}
    assert (taught | {f"mtlsim.{name}" for name in mtlsim.__all__}) - set(REFERENCE) == set()


@pytest.mark.parametrize("path", REFERENCE)
def test_docstrings_give_the_parameters(path):
    item = pkgutil.resolve_name(path)
    parts = {path: item} | (members(item) if inspect.isclass(item) else {})
    assert {name: found for name, part in parts.items() if (found := faults(part))} == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", mtlsim.__all__)
def test_docstring_examples_run(name):
    item, runner = getattr(mtlsim, name), doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(item, globs={}):
        runner.run(example)
    assert runner.failures == 0
    assert runner.tries or not (inspect.isclass(item) and issubclass(item, BaseEstimator))
