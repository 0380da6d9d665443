"""The tools of agent-bus-mcp. A topic is a room, and an agent's name is a member's."""

from natsbus.importing import import_all
from natsbus.mcp.dialects.agent_bus.session import dialect

import_all(__name__)

TOOLSET = dialect.toolset
