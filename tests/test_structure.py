"""What keeps the code easy to find one's way in. .importlinter holds the layers."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

PACKAGES = sorted(Path(__file__).resolve().parents[1].glob("*/tocsin_*"))


def test_there_is_no_import_circle_even_inside_functions():
    graph = grimp.build_graph(*(package.name for package in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_two_classes_share_a_name():
    """A ledger version's own folder repeats the names of the others."""
    names = Counter(
        node.name
        for package in PACKAGES
        for path in package.rglob("*.py")
        if not re.fullmatch(r"v\d+", path.parent.name)
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert names and [name for name, count in names.items() if count > 1] == []
