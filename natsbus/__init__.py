"""Coding agents on different machines talk, hand off work and agree that they are done."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from natsbus.client.bus import Bus, connect
    from natsbus.protocol.entries import Entry
    from natsbus.protocol.errors import BusError
    from natsbus.workflows.packets import Packets
    from natsbus.workflows.readiness import ready

__version__ = "0.3.0.dev0"
__all__ = ["Bus", "BusError", "Entry", "Packets", "connect", "ready"]

_MODULES = {
    "Bus": "client.bus",
    "connect": "client.bus",
    "Entry": "protocol.entries",
    "BusError": "protocol.errors",
    "Packets": "workflows.packets",
    "ready": "workflows.readiness",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `natsbus --help` does not wait for the NATS client."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"natsbus.{_MODULES[name]}"), name)
