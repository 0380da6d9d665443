"""Comparing the versions of natsbus on a hub and on its machines."""

import re
from functools import lru_cache

from natsbus import __version__

OLDEST_CLIENT = "0.2.0"  # earlier ones refuse the kinds and statuses that they do not know


def release(version: str) -> list[int]:
    """A version's first three numbers, for comparing."""
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]


@lru_cache(maxsize=16)
def upgrade_notice(client: str) -> str:
    """What to add to a result for a machine that is older than this hub needs. 0.1 sends no version."""
    if client == __version__ or release(client) >= release(OLDEST_CLIENT):
        return ""
    problem = f"This machine's natsbus is older than its hub ({__version__}) needs"
    return f" {problem}: upgrade it. If that is done, restart this agent."
