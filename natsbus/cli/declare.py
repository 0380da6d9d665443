"""Making commands: `expose` what an operation declares, with an `action` if need be, or write a `command`."""

import inspect
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import typer

from natsbus.cli.session import Session, read_text
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import Field, build, fields_of
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.views import AsCommand, Panel

PANELS = get_args(Panel)

F = TypeVar("F", bound=Callable[..., Any])
Action = Callable[[Session, Any], Awaitable[Result | None]]

RoomArgument = Annotated[str, typer.Argument(metavar="ROOM", help="A room's id, or an open topic's name.")]
ChatroomId = Annotated[str | None, typer.Option("--chatroom-id", hidden=True)]  # Chatroom's spelling
Model = Annotated[str, typer.Option(metavar="LABEL", help="A label for your model, which `status` shows.")]


@dataclass(frozen=True)
class CliCommand:
    words: list[str]
    panel: Panel
    help: str
    example: str
    member: bool
    function: Callable[..., Any]  # takes a Session, and the parameters by name
    parameters: Callable[[], list[Parameter]]
    asks: bool  # it takes --yes
    hidden: bool = False

    def callback(self) -> Callable[..., int]:
        """Make the function that typer calls, with the options that every command takes.

        Agents pass --as and --model to every command, so one with no use for them only hides them.
        """
        hidden = not self.member
        parameters = self.parameters()
        if self.asks:
            parameters.append(_option("yes", bool, False, "--yes", "-y", help="Do not ask first."))
        parameters += [
            _option("name", str, "", "--as", help="The name to act under.", metavar="NAME", hidden=hidden),
            _option("as_json", bool, False, "--json", help="Print one JSON object."),
        ]
        if not any(parameter.name == "model" for parameter in parameters):
            parameters.append(_option("unused_model", str, "", "--model", hidden=True))
        if "_NATSBUS_COMPLETE" in os.environ:  # the shell is asking
            from natsbus.cli.completion import add_completion

            add_completion(parameters)

        def call(
            name: str, as_json: bool, yes: bool = False, unused_model: str = "", **arguments: Any
        ) -> int:
            return Session(name, as_json, yes).run(self.function, arguments)

        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call


COMMANDS: list[CliCommand] = []
GROUPS: dict[str, str] = {}  # the help for the first word of two-word commands
ACTIONS: dict[str, Action] = {}  # by command: what it does in place of the plain call


def command(
    name: str, panel: Panel, example: str, *, member: bool = False, asks: bool = False, hidden: bool = False
) -> Callable[[F], F]:
    """A function, sync or async, of a Session and typer parameters. A Result that it returns is printed."""

    def register(function: F) -> F:
        def parameters() -> list[Parameter]:
            _, *rest = inspect.signature(function).parameters.values()
            return [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in rest]

        text = inspect.getdoc(function) or ""
        COMMANDS.append(
            CliCommand(name.split(), panel, text, example, member, function, parameters, asks, hidden)
        )
        return function

    return register


def action(*names: str) -> Callable[[Action], None]:
    """A function of a Session and the operation, which these exposed commands run in place of the call."""
    return lambda function: ACTIONS.update(dict.fromkeys(names, function))


def expose(op: type[Op[Any]], declared: AsCommand) -> None:
    """A command from an operation's declaration."""
    arguments, text, example = declared.arguments.split(), declared.text, declared.example

    def parameters() -> list[Parameter]:
        fields = dict(fields_of(op))
        for key, value in declared.defaults.items():
            fields[key] = fields[key]._replace(default=value)
        if text:
            fields[text] = fields[text]._replace(required=False)
        if declared.team:  # with --chatroom-id, each argument stands one place earlier
            fields |= {key: fields[key]._replace(required=False) for key in arguments}
        made = [_parameter(fields[key]) for key in arguments]
        for option in declared.options.split():
            key, _, flag = option.partition(":")
            made.append(_parameter(fields[key], flag or key))
        if text:
            meaning = f"Read the {text} from this file; - is stdin."
            made.append(_option("file", Path | None, None, "--file", help=meaning))
        if "model" in fields:
            made.append(_keyword("model", Model, ""))
        if declared.team:
            made.append(_keyword("chatroom_id", ChatroomId, None))
        return made

    async def function(session: Session, **given: Any) -> Result | None:
        if declared.team:
            _settle_room(given, op, arguments)
        if given.get(declared.textless) and not given["file"]:
            del given["file"]
        elif text:
            where = f"as in `natsbus {example}`" if text in arguments else f"with --{text}"
            given[text] = read_text(given[text], given.pop("file"), text, where, attaches="files" in given)
        for key in arguments:  # typer cannot require them of a team command
            if given[key] is None and fields_of(op)[key].required:
                raise BusError(
                    "invalid", f"Missing argument {key.upper()!r}.", f"Such as `natsbus {example}`."
                )
        values = {key: value for key, value in given.items() if value != []} | dict(declared.fixed)
        if declared.paged:
            session.bus.page = session.settings.page_bytes
        return await ACTIONS.get(declared.name, Session.call)(session, build(op, values))

    member = not (op.access in ("person", "owner") or op.local_only)
    words, summary = declared.name.split(), declared.help or op.__doc__ or ""
    COMMANDS.append(
        CliCommand(words, declared.panel, summary, example, member, function, parameters, declared.asks)
    )


def team_room(first: str | None, option: str | None) -> tuple[str, list[str]]:
    """The room, and any argument that `--chatroom-id` has left standing in the room's place."""
    room = option or first
    if not room:
        raise BusError("invalid", "No room was given.", "Name it first, after the command.")
    return room, [first] if first and first != room else []


def _settle_room(given: dict[str, Any], op: type[Op[Any]], arguments: list[str]) -> None:
    given["room"], displaced = team_room(given["room"], given.pop("chatroom_id"))
    if not displaced:
        return
    following = arguments[1] if len(arguments) > 1 else ""
    if following and fields_of(op)[following].type == list[str]:
        given[following] = [*displaced, *(given[following] or ())]
    elif following and given[following] is None:
        given[following] = displaced[0]
    else:
        raise BusError("invalid", "Two rooms were given.", "Name just one.")


def _parameter(field: Field, flag: str = "") -> Parameter:
    """An option, or with no flag an argument. The operation itself checks the value."""
    text = f"{field.help} One of {', '.join(field.choices)}.".strip() if field.choices else field.help
    kind: Any
    default: Any
    if field.seconds:
        field = field._replace(type=float)
    if field.required:
        kind, default = field.type, Parameter.empty
    elif field.type is bool:
        kind, default = bool, bool(field.default)
    else:
        kind, default = field.type | None, field.default or None
    if flag:
        return _option(field.name, kind, default, f"--{flag.replace('_', '-')}", help=text)
    argument = typer.Argument(help=text, metavar=field.name.upper())
    return _keyword(field.name, Annotated[kind, argument], default)


def _option(name: str, kind: Any, default: Any, *flags: str, **details: Any) -> Parameter:
    return _keyword(name, Annotated[kind, typer.Option(*flags, **details)], default)


def _keyword(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
