"""The tool that proves that two agents reach each other."""

from typing import Any

from natsbus.client.bus import Bus
from natsbus.mcp.native import tool
from natsbus.protocol.fields import Field
from natsbus.protocol.ops import Result
from natsbus.protocol.views import AsTool
from natsbus.workflows.readiness import ready


@tool(
    AsTool("ready"),
    Field("with", help="The peer's name.", required=True),
    Field("room"),
    Field("path", help="A repository path to cite."),
    Field("timeout", float, default=50),
)
async def _ready(bus: Bus, given: dict[str, Any]) -> Result:
    """Prove that you and a peer reach each other. It calls this too, before or after you."""
    return await ready(bus, given.pop("with"), **given)
