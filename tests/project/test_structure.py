import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from scalable_kpca.kernels import Kernel
from scalable_kpca.operators.features import Features
from scalable_kpca.solvers import Solver

from .manual import ROOT

PACKAGE = ROOT / "scalable_kpca"
COSTS = "scalable_kpca.parallel.costs"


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


def family(base):
    return {base.__name__}.union(*map(family, base.__subclasses__()))


def asked_classes(node):
    """The names that a test of type mentions: in isinstance, issubclass or a comparison."""
    is_call = isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass")
    if is_call or isinstance(node, ast.Compare | ast.MatchClass):
        return {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node)}
    return set()


def test_nothing_asks_which_solver_or_kernel_it_has():
    """It may ask whether a user's argument is a `Solver` or a `Kernel` at all."""
    kinds = (family(Solver) | family(Kernel) | family(Features)) - {"Solver", "Kernel"}
    assert {"Distance", "CdistDistance", "LinearPCA", "Nystrom"} <= kinds
    places = {str(place) for place, node in nodes() if kinds & asked_classes(node)}
    # Kernels know each other: these files name them for a model file, and combine them.
    assert places <= {"kernels/names.py", "kernels/base.py"}


def test_only_the_planner_knows_what_work_costs():
    readers = {name for name, targets in imports().items() if COSTS in targets}
    in_solvers = {name for name in readers if name.startswith("scalable_kpca.solvers")}
    assert in_solvers == {"scalable_kpca.solvers.planning.forecasts"}
    # `Problem` passes these on to users' solvers, and `registry.py` words the refusal.
    questions = {"pass_cost", "value_cost", "value_ns", "spare_memory", "budget"}
    for place, node in nodes():
        is_mathematics = place.parts[0] == "solvers" and place.parts[1] != "planning"
        if is_mathematics and place.name not in ("problem.py", "registry.py"):
            assert getattr(node, "attr", None) not in questions, place


def test_a_folder_can_be_taken_in_at_a_glance():
    for folder in PACKAGE.rglob("__init__.py"):
        assert len(list(folder.parent.glob("[!_]*.py"))) <= 14, folder.parent


def test_the_tests_mirror_the_folders():
    tested = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert tested == {path.parent.name for path in PACKAGE.glob("*/__init__.py")} | {"project"}


def test_a_frozen_object_has_no_cache():
    for place, node in nodes():
        if isinstance(node, ast.ClassDef) and "frozen=True" in (text := ast.unparse(node)):
            assert "cached_property" not in text, f"{place}: {node.name}"
