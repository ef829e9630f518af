import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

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
