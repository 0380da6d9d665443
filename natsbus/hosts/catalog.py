"""The hosts that natsbus knows."""

from natsbus.hosts.claude import Claude
from natsbus.hosts.codex import Codex
from natsbus.hosts.copilot import Copilot
from natsbus.hosts.cursor import CursorHost
from natsbus.hosts.gemini import Gemini
from natsbus.hosts.host import Host
from natsbus.hosts.opencode import OpenCode
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import slug

HOSTS: dict[str, Host] = {
    host.name: host for host in (Claude(), Codex(), Gemini(), CursorHost(), OpenCode(), Copilot())
}


def recognised(label: str) -> Host | None:
    """From a name as people or MCP clients spell it, such as "Claude Code" or "codex-mcp-client"."""
    return HOSTS.get(slug(label).removeprefix("github-").partition("-")[0])


def named(label: str) -> Host:
    if not (host := recognised(label)):
        raise BusError("invalid", f"There is no host called {label[:60]!r}.", f"Use {', '.join(HOSTS)}.")
    return host
