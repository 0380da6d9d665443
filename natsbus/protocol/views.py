"""How an operation is offered as an MCP tool."""

from typing import Literal, NamedTuple

Effect = Literal["reads", "adds", "removes"]  # the most that a call may do: `removes` ends or gives up


class AsTool(NamedTuple):
    name: str
    fields: str = ""  # of the operation. `name!` is required and `name?` is not, whatever was declared
    effect: Effect = "adds"
    keeps_name: bool = False  # an `as` that worked stays the agent's name in that room
    by_role: bool = False  # an agent with no name of its own goes by its role
    needs_directory: bool = False  # it waits until this machine's agents are listed
