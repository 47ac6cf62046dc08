"""Every class in the source says what it is. Ruff's D101 would pass over the private ones."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ("gateway", "spark_apps", "plugins", "dags")
# Folders and files that still have classes without a docstring. Remove each once it has none.
EXEMPT = (
    "gateway/cli/reports.py",
    "gateway/cluster",
    "gateway/delivery",
    "gateway/ingress",
    "gateway/kafka",
    "gateway/model",
    "gateway/node",
    "gateway/operations/configure.py",
    "gateway/operations/messages.py",
    "gateway/providers",
    "gateway/queues",
    "gateway/registry",
    "gateway/reports/pricing.py",
    "gateway/routing",
    "gateway/tracking/tracker.py",
)


def undocumented_classes(source):
    classes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef))
    return [node.name for node in classes if not ast.get_docstring(node)]


def test_a_private_or_nested_class_needs_one_too():
    assert undocumented_classes('class A:\n    """Said."""\n    class _B:\n        x = 1') == ["_B"]


def test_every_source_class_has_a_docstring():
    paths = [path.relative_to(ROOT) for folder in SOURCE for path in (ROOT / folder).rglob("*.py")]
    checked = [path for path in paths if not any(path.is_relative_to(exempt) for exempt in EXEMPT)]
    assert checked
    assert [f"{path}: {name}" for path in checked for name in undocumented_classes((ROOT / path).read_bytes())] == []
