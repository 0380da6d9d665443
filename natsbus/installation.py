"""Whether this installation of natsbus will last."""

import sys
from pathlib import Path

from natsbus.protocol.errors import BusError


def require_lasting(user: str) -> None:
    """Refuse to give `user` the path of an installation in a cache, such as `uvx` and `pipx run` make.

    Both mark their cache with the standard tag. A tag in the environment's own folder means nothing here,
    since uv and virtualenv put one in each.
    """
    for folder in Path(sys.prefix).resolve().parents:
        if (folder / "CACHEDIR.TAG").exists():
            problem = f"This natsbus runs from the cache {folder}, and {user} would fail once that is pruned."
            fix = "Install it with `uv tool install` or `pipx install`, and run this again from there."
            raise BusError("invalid", problem, fix)
