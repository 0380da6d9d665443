"""The calls that `next` suggests, spelled for the view that asked. Nothing else spells one."""

import shlex
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct, json

from natsbus.protocol.wire import View


class Spelling(NamedTuple):
    """How a command is called outside the command line. A view that lacks it is told the command."""

    tool: str = ""  # with the argument that selects it, where one tool serves several commands
    method: str = ""  # of `Bus`, in the same form
    word: str = ""  # the name of the command's positional argument, besides the room


def _everywhere(call: str, word: str = "") -> Spelling:
    return Spelling(call, call, word)


SPELLINGS = {
    "open": Spelling("open_room", "open", "subject"),
    "join": Spelling("join_room", "join"),
    "list": Spelling("status", "rooms"),
    "status": _everywhere("status", "room"),
    "send": _everywhere("send", "body"),
    "ask": _everywhere("ask"),
    "agents": Spelling("status", "agents"),
    "wait": _everywhere("wait"),
    "recap": _everywhere("recap"),
    "fetch": _everywhere("fetch", "seq"),
    "inbox": _everywhere("inbox"),
    "close": _everywhere('vote motion="close"'),
    "extend": _everywhere('vote motion="extend"'),
    "signal": _everywhere("signal"),
    "wake": _everywhere('signal type="wake"'),
    "say": Spelling(method="say", word="body"),
    "task": Spelling(method="task", word="body"),
    "board": Spelling(method="board"),
    "get-next-task": _everywhere("next_task"),
    "delegate": _everywhere("delegate"),
    "handoff": _everywhere("handoff"),
    "reassign": Spelling('delegate action="reassign"', "reassign", "task_id"),
    "backlog promote": _everywhere('backlog action="promote"'),
    "claim": _everywhere("claim", "globs"),
    "packet ack": Spelling('packet action="ack"', "ack_packet", "packet_id"),
    "packet pending": Spelling('packet action="pending"', "pending_packets"),
    "packet sync": Spelling('packet action="sync"'),
    "packet audit": Spelling('packet action="audit"'),
    "packet import": Spelling('packet action="import"'),
}


class Hints(Struct, frozen=True):
    view: View | Literal["packets"] = "python"  # `packets` is the Python class of that name
    room: str = ""
    name: str = ""  # the command line's `--as`; the other views keep their name

    def __call__(self, command: str, word: str | int = "", /, **options: object) -> str:
        """Spell a command. `word` is its positional argument, often a placeholder such as BODY."""
        spelling = SPELLINGS.get(command, Spelling())
        if self.view == "packets":
            method = command.removeprefix("packet ").replace("import", "import_all")
            return _call(method, {spelling.word: word} | options if word else options, _python)
        call = {"mcp": spelling.tool, "python": spelling.method}.get(self.view)
        if not call:
            return self._command_line(command, str(word), options)
        arguments: dict[str, object] = {"room": self.room} if self.room else {}
        if word:
            name = "id" if (self.view, spelling.word) == ("mcp", "packet_id") else spelling.word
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
