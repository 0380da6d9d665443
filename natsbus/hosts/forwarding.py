"""The variables that say which bus to use and how to reach it, which some hosts keep from an MCP server.

Without them a job's agent would start a hub of its own, and be alone there.
"""

import os

from natsbus.network import NETWORK_VARIABLES

BUS_VARIABLES = (
    "NATSBUS_TOKEN",
    "NATSBUS_SITE",
    "NATSBUS_URL",
    "NATSBUS_CREDS",
    "NATSBUS_CA",
    "NATSBUS_MACHINE",
    "XDG_DATA_HOME",  # under which the natsbus home is
    *NETWORK_VARIABLES,
    *(name.lower() for name in NETWORK_VARIABLES if name.endswith("_PROXY")),
)
PREFIX = "FORWARDED_"


def forwarded() -> dict[str, str]:
    """Settings for a host that expands variables. One that is not set becomes empty, so they are renamed."""
    return {PREFIX + name: f"${{{name}:-}}" for name in BUS_VARIABLES}


def restore_forwarded() -> None:
    """Give those that were set their own names back."""
    for name in BUS_VARIABLES:
        value = os.environ.pop(PREFIX + name, "")
        if value and not value.startswith("${"):  # which the host has not expanded
            os.environ.setdefault(name, value)
