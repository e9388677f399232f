"""The modules of the Python package import each other in one direction only."""

import ast
import graphlib
import importlib.util

import pytest

from harness import ROOT


def lineage(name):
    """Returns a dotted name and the names of all the packages around it."""
    parts = name.split(".")
    return {".".join(parts[: count + 1]) for count in range(len(parts))}


def imported_names(path, package, modules):
    """Yields what the file imports anywhere: also in functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))


def import_graph(folder):
    """Maps each module of the package in `folder` to those of its modules that it needs."""
    paths = {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts): path
        for path in folder.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    graph = {}
    for name, path in paths.items():
        package = name.rpartition(".")[0]
        named = set(imported_names(path, package, modules))
        # Importing a module also runs the packages around it, unless they are running already.
        implied = set().union(*map(lineage, named)) - lineage(package)
        graph[name.removesuffix(".__init__")] = (named | implied) & modules
    return graph


def find_circle(graph):
    """Returns the modules of one import circle, or an empty set if there is none."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_the_package_has_no_import_circle():
    graph = import_graph(ROOT / "client/python/feedline")
    assert "feedline.pipeline" in graph["feedline"]
    assert find_circle(graph) == set()


@pytest.mark.parametrize(
    ("source", "circle"),
    [
        ("import os", set()),
        ("import toy.high", {"toy.low", "toy.high"}),
        ("from . import high", {"toy.low", "toy.high"}),
        ("def late():\n    from toy.high import name", {"toy.low", "toy.high"}),
        ("if TYPE_CHECKING:\n    from toy import high", {"toy.low", "toy.high"}),
        ("importlib.import_module('toy.high')", {"toy.low", "toy.high"}),
        ("import toy", {"toy", "toy.low", "toy.high"}),
        ("from toy.inner import leaf", {"toy.low", "toy.inner"}),
    ],
)
def test_a_circle_is_found_however_the_import_is_written(tmp_path, source, circle):
    (tmp_path / "toy/inner").mkdir(parents=True)
    files = {
        "__init__": "from toy import high",
        "high": "from toy import low",
        "low": source,
        "inner/__init__": "from toy import low",
        "inner/leaf": "",
    }
    for name, text in files.items():
        (tmp_path / f"toy/{name}.py").write_text(text)
    assert find_circle(import_graph(tmp_path / "toy")) == circle
