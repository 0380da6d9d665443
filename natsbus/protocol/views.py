"""How an operation is offered as a command and as an MCP tool."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Panel = Literal[
    "Start", "Rooms", "Talk", "Teams", "For the person", "Agent hosts", "Machines and sites", "The hub"
]
Effect = Literal["reads", "adds", "removes"]  # the most that a call may do: `removes` ends or gives up


class AsCommand(NamedTuple):
    name: str
    panel: Panel  # its heading in `natsbus --help`
    example: str
    arguments: str = "room"  # the operation's fields that are positional
    options: str = ""  # and those that are options. `field:flag` spells one another way
    text: str = ""  # the field that may come from a file or stdin
    textless: str = ""  # an option with which no such text is needed
    team: bool = False  # it takes `--chatroom-id`
    paged: bool = False  # it prints one page of entries, since hosts cut long output
    asks: bool = False  # it takes `--yes`, since it may ask before it acts
    help: str = ""  # in place of the operation's docstring
    fixed: Mapping[str, Any] = {}  # fields that the command's name settles
    defaults: Mapping[str, Any] = {}  # where they differ from the operation's


class AsTool(NamedTuple):
    name: str
    fields: str = ""  # of the operation. `name!` is required, whatever was declared
    effect: Effect = "adds"
    needs_directory: bool = False  # it waits until this machine's agents are listed
    help: Mapping[str, str] = {}  # by field: a shorter description, since each costs a model's context
