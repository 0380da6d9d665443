"""One word means one thing."""

import ast
from collections import defaultdict
from pathlib import Path

import natsbus


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in Path(natsbus.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(file)
    assert "Bus" in files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
