"""The rules of the package's shape that import-linter cannot see."""

import ast
from collections import defaultdict
from pathlib import Path

import natsbus

PACKAGE = Path(natsbus.__file__).parent


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(file)
    assert "Bus" in files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


def test_handlers_reach_neither_the_registry_nor_anything_private():
    files = [*PACKAGE.glob("*/handlers/*.py"), *PACKAGE.glob("coordinator/replies/*.py")]
    reached = [
        f"{file}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute) and _is_past_the_gate(ast.unparse(node.value), node.attr)
    ]
    assert files
    assert reached == []


def _is_past_the_gate(owner, name):
    is_private = name.startswith("_") and owner != "self" and name != "_asdict"  # a named tuple's
    return is_private or (name == "rooms" and owner.endswith("call"))
