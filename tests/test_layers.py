"""Imports run one way, between packages and between files, wherever in a file they stand."""

import ast
import graphlib
from pathlib import Path

import pytest

import mcmc_infer

PACKAGE = Path(mcmc_infer.__file__).parent
LAYERS = [
    "compiler",
    "distributions",
    "model",
    "target",
    "optimize",
    "explore",
    "samplers",
    "summary",
    "storage",
    "run",
    "exact",
    "workflow",
    "plot",
]


def rank(module):
    """The package's own small top-level modules come before every layer."""
    layer = module.split(".")[0]
    return LAYERS.index(layer) if layer in LAYERS else -1


def import_graph(package):
    """Each module but the top one, and those of the package that it imports, for types and inside functions too."""
    paths = {".".join(path.relative_to(package).with_suffix("").parts): path for path in package.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items() if name != "__init__"}
    graph = {}
    for name, path in paths.items():
        named = []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                named += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                named += [alias.name for alias in node.names]
        own = [full.partition(".")[2] for full in named if full.split(".")[0] == "mcmc_infer"]
        graph[name] = {one if one in paths else one.rpartition(".")[0] for one in own}
        assert graph[name] <= paths.keys(), f"{path} imports the whole package"
    return graph


def require_no_cycle(graph):
    graphlib.TopologicalSorter(graph).prepare()


GRAPH = import_graph(PACKAGE)


def test_no_layer_imports_a_later_one():
    """The compiler is the first, so it imports only the base modules."""
    assert [f"{name} imports {other}" for name in GRAPH for other in GRAPH[name] if rank(other) > rank(name)] == []


def test_no_files_import_each_other():
    require_no_cycle(GRAPH)


def test_a_cycle_through_an_import_for_types_is_seen(tmp_path):
    (tmp_path / "a.py").write_text("if TYPE_CHECKING:\n    from mcmc_infer.b import B")
    (tmp_path / "b.py").write_text("def f():\n    from mcmc_infer import a")
    with pytest.raises(graphlib.CycleError):
        require_no_cycle(import_graph(tmp_path))


def test_every_subpackage_is_a_layer():
    assert sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")) == sorted(LAYERS)
