"""Importing modules for what they register."""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def import_all(package: str) -> list[ModuleType]:
    """Import each module of a package whose modules register what they declare."""
    folder = Path(import_module(package).__path__[0])
    return [import_module(f"{package}.{file.stem}") for file in sorted(folder.glob("[a-z]*.py"))]
