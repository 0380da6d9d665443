"""The tool that proves that two agents reach each other."""

from typing import Annotated

from msgspec import Meta

from natsbus.checks import readiness
from natsbus.client.bus import Bus
from natsbus.mcp.native import tool
from natsbus.protocol.ops import Result


@tool()
async def ready(
    bus: Bus,
    with_: Annotated[str, Meta(description="The peer's name.")],
    room: str = readiness.TOPIC,
    path: Annotated[str, Meta(description="A repository path to cite.")] = "",
    timeout: float = 50,
) -> Result:
    """Prove that you and a peer reach each other. It calls this too, before or after you."""
    return await readiness.ready(bus, with_, room, path, timeout)
