"""The tools that operations declare for themselves."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from natsbus.client.bus import Bus
from natsbus.mcp.native import offer
from natsbus.protocol.fields import Field, build, fields_of
from natsbus.protocol.ops import Op, Result, all_operations
from natsbus.protocol.views import AsTool

# Every word of the list costs each conversation context. The instructions and the errors explain these.
_UNDESCRIBED = dict.fromkeys(("room", "role", "task_id", "allow_secret"), "")
_SHORTENED = {"seen": "From your last result there."}


def _fields(op: type[Op[Result]], declared: AsTool) -> Iterator[Field]:
    described = _UNDESCRIBED | _SHORTENED | dict(declared.help)
    for name in declared.fields.split():
        field = fields_of(op)[name.rstrip("!")]
        required = field.required or name.endswith("!")
        yield field._replace(help=described.get(field.name, field.help), required=required)


async def _call(op: type[Op[Result]], bus: Bus, /, **given: Any) -> Result:
    return await bus.call(build(op, given))


for op in all_operations():
    if op.tool:
        offer(op.tool, op.__doc__, _fields(op, op.tool), partial(_call, op))
