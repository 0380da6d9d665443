"""Finding the repository whose packets are meant."""

from pathlib import Path

from natsbus.client.names import repository
from natsbus.protocol.errors import BusError


def root_of(given: Path | str) -> Path:
    """The folder that was given, or else the repository around this directory."""
    root = Path(given).expanduser().resolve() if given else repository(Path.cwd().resolve())
    if not root.is_dir():
        raise BusError("invalid", f"{root} is not a folder.", "Give the repository's root.")
    return root
