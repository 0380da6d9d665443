"""The calls that `next` suggests, spelled for the view that asked. Nothing else spells one."""

import shlex
from collections.abc import Callable
from functools import cache
from typing import Literal

from msgspec import Struct, json

from natsbus.protocol.ops import all_operations
from natsbus.protocol.wire import View

# A command calls the operation of its own name, except these. An argument may select what that does.
_OPERATIONS = {
    "list": "rooms",
    "close": 'vote motion="close"',
    "extend": 'vote motion="extend"',
    "wake": 'signal type="wake"',
    "get-next-task": "next_task",
    "backlog promote": 'backlog action="promote"',
    "packet ack": "ack_packet",
    "packet pending": "pending_packets",
}
# An operation declares its tool, except where one in `mcp/tools/` serves several.
_SHARED_TOOLS = {
    **dict.fromkeys(("status", "rooms", "agents"), "status"),
    **{verb: verb for verb in ("next_task", "delegate", "claim")},
    "reassign": 'delegate action="reassign"',
}


class Hints(Struct, frozen=True):
    view: View | Literal["packets"] = "python"  # `packets` is the Python class of that name
    room: str = ""
    name: str = ""  # the command line's `--as`; the other views keep their name

    def __call__(self, command: str, word: str | int = "", /, **options: object) -> str:
        """Spell a command. `word` is its positional argument, often a placeholder such as BODY."""
        tool, method, word_name = _spellings(command)
        if self.view == "packets":
            method = command.removeprefix("packet ").replace("import", "import_all")
            return _call(method, {word_name: word} | options if word else options, _python)
        call = {"mcp": tool, "python": method}.get(self.view)
        if not call:
            return self._command_line(command, str(word), options)
        arguments: dict[str, object] = {"room": self.room} if self.room else {}
        if word:
            name = "id" if (self.view, word_name) == ("mcp", "packet_id") else word_name
            arguments[name] = [word] if name == "globs" else word
        return _call(call, arguments | options, _json if self.view == "mcp" else _python)

    def ask(self, to: str, **options: object) -> str:
        """Spell `ask`, whose command takes the agent first and the room as an option."""
        if self.view != "cli":
            return self("ask", to=to, body="BODY", **options)
        room = {"room": self.room} if self.room else {}
        return Hints("cli", to, self.name)("ask", "BODY", **room, **options)

    def ask_person(self) -> str:
        """Spell the signal that puts a question to the person, whose command has its own name for `text`."""
        text = "question" if self.view == "cli" else "text"
        return self("signal", type="waiting_user", **{text: "QUESTION"})

    def for_person(self) -> "Hints":
        """For a step that only a person may take in that form. A person has no MCP tools."""
        return Hints("cli", self.room) if self.view == "mcp" else self

    def option(self, name: str, value: object = None) -> str:
        """Spell one argument, with or without its value."""
        if self.view == "cli":
            return _flag(name) if value is None else f"{_flag(name)} {value}"
        return f"`{name}`" if value is None else f"{name}={value}"

    def _command_line(self, command: str, word: str, options: dict[str, object]) -> str:
        line = ["natsbus", *command.split()]
        if self.room:
            line += ["--room", self.room] if command.startswith("packet ") else [self.room]
        if self.name:
            options = {"as": self.name, **options}
        for name, value in options.items():
            line += [_flag(name)] if value is True else [_flag(name), str(value)]
        return f"`{shlex.join([*line, word] if word else line)}`"


@cache
def _spellings(command: str) -> tuple[str, str, str]:
    """A command's tool, its method, and the name of its positional argument. What it lacks is empty."""
    method = _OPERATIONS.get(command, command)
    verb, _, selector = method.partition(" ")
    tool = f'packet action="{command.split()[1]}"' if command.startswith("packet ") else ""
    if not (op := next((op for op in all_operations() if op.verb == verb), None)):
        return tool, "", ""
    if offered := op.tool.name if op.tool else _SHARED_TOOLS.get(verb):
        tool = f"{offered} {selector}"
    return tool, method, next((name for name in op.__struct_fields__ if name != "room"), "room")


def _call(call: str, arguments: dict[str, object], literal: Callable[[object], str]) -> str:
    function, *selector = call.split()
    written = [f"{name}={literal(value)}" for name, value in arguments.items()]
    return f"{function}({', '.join(selector + written)})"


def _json(value: object) -> str:
    return json.encode(value).decode()


def _python(value: object) -> str:
    return str(value) if isinstance(value, bool) else _json(value)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
