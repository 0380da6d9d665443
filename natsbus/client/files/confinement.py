"""Which files the MCP server may read or write for an agent. It runs outside the host's sandbox."""

import os
import re
import tempfile
from pathlib import Path

from natsbus.client.names import repository
from natsbus.protocol.errors import BusError

_HOME_MARKERS = ("default-site", "machine-id", "hub/keys")  # a natsbus home has one of these


def check_path(written: str) -> None:
    if "\0" in written:
        raise BusError("invalid", "A path holds a control character.", "Correct it.")


def confined(written: str, folder: Path, home: Path) -> Path:
    """Where a path leads, after links, if an agent working in `folder` may use it."""
    check_path(written)
    given = folder / os.path.expanduser(written)  # noqa: PTH111 - pathlib raises for a name such as ~$a.docx
    path = Path(os.path.realpath(given))
    if not any(path.is_relative_to(root) for root in _roots(folder)):
        problem = f"{written} is outside your repository and the temporary folder."
        raise BusError("forbidden", problem, "Give a path in one of them.")
    if path.is_relative_to(home.resolve()) or any(map(_is_home, (path, *path.parents))):
        raise BusError(
            "forbidden", f"{written} is in a natsbus home, which holds keys.", "Give another path."
        )
    if any(_is_env_file(name) for name in (given.name, path.name)):
        raise BusError("forbidden", f"{written} is an .env file, which holds secrets.", "Give another path.")
    return path


def _roots(folder: Path) -> list[Path]:
    """A host that starts its servers in the user's home, or above it, opens no folder by that."""
    folder = folder.resolve()
    own = [root for root in (repository(folder), folder) if not Path.home().resolve().is_relative_to(root)]
    return [*own, Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve()]


def _is_home(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in _HOME_MARKERS)


def _is_env_file(name: str) -> bool:
    return bool(re.search(r"^\.env(rc)?($|[^a-z])|\.env$", name, re.IGNORECASE))
