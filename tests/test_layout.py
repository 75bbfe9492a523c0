"""Imports run one way: shared tools, readers, numerical steps, entry points, then analysis and plots."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "atlas_notebooks"
FILES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("[!_]*.py")}

# What each part may import besides itself. Whatever those parts may import is allowed too.
USES = {
    "common": [],
    "numerics": ["common"],
    "course": ["common"],
    "simulate": ["numerics"],
    "atac.slots": ["numerics"],
    "atac.io": ["atac.slots"],
    "atac.quality": ["atac.io", "atac.integration"],
    "atac.integration": ["atac.io"],
    "atac.assessment": ["atac.quality"],
    "atac.biology": ["atac.quality"],
    "atac.pl": ["atac.assessment", "atac.biology"],
    "rna.io": ["numerics"],
    "rna.pool_streams": ["numerics"],
    "rna.pool_tables": ["common"],
    "rna.pooling": ["rna.pool_streams", "rna.pool_tables"],
    "rna.map": ["numerics"],
    "rna.labels": ["rna.map", "rna.pooling"],
    "rna.tree": ["rna.labels"],
    "rna.storage": ["rna.map"],
    "rna.expression": ["rna.io", "rna.map"],
    "rna.explorer": ["rna.io", "rna.tree"],
    "rna.atlas": ["rna.explorer", "rna.storage", "rna.pooling"],
    "rna.pl": ["rna.atlas"],
    "datasets": ["atac.io", "rna.atlas"],
    "bridging": ["atac.biology", "rna.atlas"],
    "naming": ["rna.atlas"],
    "workflows": ["atac.pl", "naming", "datasets"],
}


def part_of(module):
    return next(part for part in USES if f"{module}.".startswith(f"{part}."))


def below(part):
    return {part}.union(*map(below, USES[part]))


def own_imports(module, nodes):
    """The modules of the package that the statements `nodes` import."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            source = resolve_name(
                "." * node.level + (node.module or ""), f"atlas_notebooks.{module}".rpartition(".")[0]
            )
            if source.startswith("atlas_notebooks"):
                for name in (f"{source}.{alias.name}".removeprefix("atlas_notebooks.") for alias in node.names):
                    yield name if name in FILES else name.rpartition(".")[0]


TREES = {module: ast.parse(path.read_text("utf-8")) for module, path in FILES.items()}
IMPORTS = {module: set(own_imports(module, tree.body)) for module, tree in TREES.items()}


def test_each_part_imports_only_those_below_it():
    assert "rna.storage" in IMPORTS["rna.atlas"]
    edges = [(module, used) for module, imported in IMPORTS.items() for used in imported]
    assert [(module, used) for module, used in edges if part_of(used) not in below(part_of(module))] == []


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_no_function_hides_an_import_of_the_package():
    functions = [(name, f) for name, tree in TREES.items() for f in ast.walk(tree) if isinstance(f, ast.FunctionDef)]
    assert [(module, f.name) for module, f in functions if list(own_imports(module, ast.walk(f)))] == []


def test_no_folder_has_many_more_than_a_dozen_modules():
    assert max(Counter(path.parent for path in FILES.values()).values()) <= 14
