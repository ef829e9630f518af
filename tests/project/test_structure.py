import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from scalable_kpca.kernels.names import KERNELS
from scalable_kpca.solvers.table import SOLVERS

from .manual import ROOT

PACKAGE = ROOT / "scalable_kpca"


def imports():
    """For each module, those of the package that it imports, at any depth of nesting."""
    paths = {p.relative_to(ROOT).with_suffix(""): p for p in PACKAGE.rglob("*.py")}
    names = {".".join(name.parts).removesuffix(".__init__"): name for name in paths}
    graph = {name: set() for name in names}
    for name, place in names.items():
        for node in ast.walk(ast.parse(paths[place].read_text())):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name(
                    "." * node.level + (node.module or ""), ".".join(place.parent.parts)
                )
                inner = {f"{base}.{alias.name}" for alias in node.names} & names.keys()
                graph[name] |= inner or {base} & names.keys()
    # The top module only lends its version; its own imports are made on first use.
    del graph["scalable_kpca"], graph["scalable_kpca.__main__"]
    return {name: targets - {"scalable_kpca"} for name, targets in graph.items()}


def test_imports_follow_the_layers_of_the_manual():
    text = (ROOT / "docs" / "architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    layer = {name: n for n, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    graph = imports()
    assert {name.split(".")[1] for name in graph} == layer.keys()
    for name, targets in graph.items():
        for target in targets:
            here, there = name.split(".")[1], target.split(".")[1]
            assert here == there or layer[there] < layer[here], f"{name} imports {target}"


def test_no_import_cycle_within_a_layer():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def nodes(*outside):
    """Every node of the source, with its place, except in these folders."""
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] not in outside:
            tree = ast.parse(path.read_text())
            yield from ((path.relative_to(PACKAGE), node) for node in ast.walk(tree))


def test_no_module_uses_another_s_private_names():
    def is_private(name):
        return name.startswith("_") and not name.endswith("__")

    defined = {}
    for place, node in nodes():
        is_set = isinstance(getattr(node, "ctx", None), ast.Store)
        name = getattr(node, "attr", None) or getattr(node, "id", None)
        if name := name if is_set else isinstance(node, ast.FunctionDef) and node.name:
            defined.setdefault(name, set()).add(place)
    for place, node in nodes():
        if isinstance(node, ast.ImportFrom):
            assert not any(is_private(alias.name) for alias in node.names), place
        if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr in defined:
            assert place in defined[node.attr], f"{place} uses {node.attr}"


@pytest.mark.parametrize(
    ("folder", "kinds"), [("solvers", SOLVERS.values()), ("kernels", KERNELS.values())]
)
def test_no_one_outside_asks_for_the_class_of_a_solver_or_kernel(folder, kinds):
    names = {kind.__name__ for kind in kinds}
    for place, node in nodes(folder):
        is_call = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
        if is_call or isinstance(node, ast.Compare):
            assert not names & {getattr(each, "id", None) for each in ast.walk(node)}, place


def test_the_tests_mirror_the_folders():
    tested = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert tested == {path.parent.name for path in PACKAGE.glob("*/__init__.py")} | {"project"}


def test_a_frozen_object_has_no_cache():
    for place, node in nodes():
        if isinstance(node, ast.ClassDef) and "frozen=True" in (text := ast.unparse(node)):
            assert "cached_property" not in text, f"{place}: {node.name}"
