"""Answering a mistyped command line with the way to write it."""

import re
from typing import Any

import typer

from natsbus.cli.declare import COMMANDS
from natsbus.protocol.errors import BusError

TEXT_OPTIONS = ("--message", "--content", "--summary", "--question", "--reason")
FOREIGN_COMMANDS = {  # commands that people bring from other tools
    "history": "`natsbus recap ROOM` prints all that was said.",
    "post": "`natsbus send ROOM BODY` posts a message.",
    "rooms": "`natsbus list` shows the rooms.",
    "start": "`natsbus up` starts the hub.",
    "stop": "`natsbus down` stops the hub.",
    "topics": "`natsbus list` shows the rooms.",
    "version": "`natsbus --version` shows it.",
}
INVITE = r"natsbus-invite-[\w-]{300,}"  # longer than any room's name


def refuse_misplaced_invite(arguments: list[str]) -> None:
    """`join` sounds like the command for an invite, and would take it for a room's name."""
    match arguments:
        case ["join", room, *_] if re.match(INVITE, room):
            raise BusError("invalid", "That is an invite, not a room.", "Give it to `natsbus enroll`.")


def usage_error(misuse: typer.TyperException, arguments: list[str]) -> BusError:
    """Turn typer's complaint into our error, with a remedy."""
    context = getattr(misuse, "ctx", None)
    if context and (suggested := getattr(misuse, "possibilities", None)):
        hidden = {flag for option in context.command.params if option.hidden for flag in option.opts}
        vars(misuse)["possibilities"] = [flag for flag in suggested if flag not in hidden]
    problem = getattr(misuse, "format_message", misuse.__str__)()
    unknown_option = getattr(misuse, "option_name", None)
    parameters = context.command.params if context else []
    path = context.command_path if context else "natsbus"
    remedy = _remedy(problem, unknown_option, parameters, arguments) or _example(path)
    return BusError("invalid", problem, f"{remedy} See `{path} --help`.".strip())


def _remedy(problem: str, unknown_option: str | None, parameters: list[Any], arguments: list[str]) -> str:
    """What to do about a common slip, or "" for any other."""
    command = arguments[0] if arguments else ""
    if command in FOREIGN_COMMANDS:
        return FOREIGN_COMMANDS[command]
    if arguments == ["status"]:
        return "`natsbus list` shows the rooms, `agents` the agents, and `doctor` whether all is well."
    has_extra_words = "unexpected extra argument" in problem
    if command == "enroll" and (has_extra_words or (unknown_option and not unknown_option.startswith("--"))):
        return "If the invite was broken into pieces, put all of it in quotes."
    if unknown_option and any(word.startswith(unknown_option) and " " in word for word in arguments):
        return "Put -- before a text that starts with a dash, after all options; or use --file."
    if command == "ask" and unknown_option in ("--write", "--host", "--model"):
        return f"{unknown_option} belongs to `natsbus offer`, on the agent's machine."
    if (command, unknown_option) == ("poll", "--timeout"):
        return "`natsbus wait --timeout` waits for a set time, and `poll` until something happens."
    if command == "offer" and unknown_option:
        return "If that is an option of the program that you offer, put -- before the program."
    if unknown_option == "--room" and any(parameter.name == "room" for parameter in parameters):
        return "Name the room first, with no flag."
    if has_extra_words and len(arguments) > 2:  # one word after the command is no such text
        flags = (flag for parameter in parameters for flag in parameter.opts)
        after = next((f", after {flag}" for flag in flags if flag in TEXT_OPTIONS), "")
        return f"Put a text of several words in quotes{after}."
    return ""


def _example(path: str) -> str:
    words = path.split()[1:]
    return next((f"For example: `natsbus {each.example}`." for each in COMMANDS if each.words == words), "")
