"""Every class in the source says what it is. Ruff's D101 would pass over the private ones."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ("gateway", "spark_apps", "plugins", "dags")


def undocumented_classes(source):
    classes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef))
    return [node.name for node in classes if not ast.get_docstring(node)]


def test_a_private_or_nested_class_needs_one_too():
    assert undocumented_classes('class A:\n    """Said."""\n    class _B:\n        x = 1') == ["_B"]


def test_every_source_class_has_a_docstring():
    paths = [path.relative_to(ROOT) for folder in SOURCE for path in (ROOT / folder).rglob("*.py")]
    assert paths
    assert [f"{path}: {name}" for path in paths for name in undocumented_classes((ROOT / path).read_bytes())] == []
