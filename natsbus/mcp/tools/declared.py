"""The tools that operations declare for themselves."""

from functools import partial
from typing import Any

from natsbus.client.bus import Bus
from natsbus.mcp.native import pick, tool
from natsbus.protocol.fields import build
from natsbus.protocol.ops import Op, Result, all_operations


async def _call(op: type[Op[Result]], bus: Bus, given: dict[str, Any]) -> Result:
    return await bus.call(build(op, given))


for op in all_operations():
    if op.tool:
        tool(op.tool, *pick(op, op.tool.fields), description=op.__doc__ or "")(partial(_call, op))
