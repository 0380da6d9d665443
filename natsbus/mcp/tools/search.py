"""The tool that finds what was said."""

from typing import Any

from natsbus.client.bus import Bus
from natsbus.mcp.native import pick, tool
from natsbus.protocol.fields import build
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.search import Search
from natsbus.protocol.views import AsTool

_FORMS = {"since": "ISO date", "until": "ISO date"}  # the other fields' names say enough
_FIELDS = pick(Search, "query room sender type since until mode")


@tool(AsTool("search", effect="reads"), *(each._replace(help=_FORMS.get(each.name, "")) for each in _FIELDS))
async def _search(bus: Bus, given: dict[str, Any]) -> Result:
    """Find what was said in any room, best first. Text is literal; every word or "phrase" must occur."""
    return await bus.call(build(Search, given))
