"""Coding agents on different machines talk, hand off work and agree that they are done."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# These names and the result types are exported. Type checkers read them in `__init__.pyi`.
_MODULES = {
    "Bus": "client.bus",
    "connect": "client.bus",
    "ServedEntry": "client.bus",
    "BusError": "protocol.errors",
    "Packets": "packets",
    "ready": "checks.readiness",
    "Readiness": "checks.readiness",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `natsbus --help` does not wait for the NATS client."""
    if name in _MODULES:
        return getattr(import_module(f"natsbus.{_MODULES[name]}"), name)
    if name == "__all__":
        return sorted([*_MODULES, *_types()])
    if name[:1].isupper() and name in _types():  # `from natsbus import settings` asks here too
        return _types()[name]
    raise AttributeError(f"module 'natsbus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]


def _types() -> Any:
    return import_module("natsbus.client.methods").exported_types()
