"""Building the typer application, and mapping the one error type."""

from typing import Annotated

import typer

from natsbus import __version__
from natsbus.cli import output
from natsbus.cli.declare import COMMANDS, GROUPS, PANELS, CliCommand, expose
from natsbus.cli.overview import RootGroup
from natsbus.cli.usage import refuse_misplaced_invite, usage_error
from natsbus.cli.values import patch_typer
from natsbus.files import file_error
from natsbus.importing import import_all
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import all_operations

import_all("natsbus.cli.commands")
for op in all_operations():
    if op.command:
        expose(op, op.command)
COMMANDS.sort(key=lambda command: (PANELS.index(command.panel), command.words))


def application(first_word: str = "") -> typer.Typer:
    """With the word that names a command, only that command is built."""
    patch_typer()
    chosen = [command for command in COMMANDS if command.words[0] == first_word]
    app = typer.Typer(name="natsbus", cls=RootGroup, add_completion=not chosen, rich_markup_mode="markdown")
    app.callback(invoke_without_command=True, context_settings={"help_option_names": ["--help", "-h"]})(_root)
    groups: dict[str, typer.Typer] = {}
    for command in chosen or COMMANDS:
        _add(app, groups, command)
    return app


def _add(app: typer.Typer, groups: dict[str, typer.Typer], command: CliCommand) -> None:
    *group, name = command.words
    if group and group[0] not in groups:
        groups[group[0]] = typer.Typer(help=GROUPS[group[0]])
        app.add_typer(groups[group[0]], name=group[0])
    (groups[group[0]] if group else app).command(
        name,
        help=command.help,
        epilog=f"Example: `natsbus {command.example}`",
        hidden=command.hidden,
    )(command.callback())


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Coding agents on different machines talk, hand off work and agree that they are done."""
    if version or not context.invoked_subcommand:
        print(f"natsbus {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    arguments = _reordered(arguments)
    command = typer.main.get_command(application(arguments[0] if arguments else ""))
    try:
        refuse_misplaced_invite(arguments)
        return int(command.main(arguments, "natsbus", standalone_mode=False) or 0)
    except typer.Abort:
        return 130
    except typer.TyperException as misuse:
        error = usage_error(misuse, arguments)
    except BusError as refusal:
        error = refusal
    except OSError as fault:
        error = file_error(fault)
    output.show_error(error, as_json="--json" in arguments)
    return 1


def _reordered(arguments: list[str]) -> list[str]:
    """Accept `--json` before the command, `help COMMAND`, and a group alone as a request for its help."""
    match arguments:
        case ["--json", group, name, *rest] if group in GROUPS:
            return [group, name, "--json", *rest]
        case ["--json", name, *rest]:
            return [name, "--json", *rest]
        case ["help", *words]:
            return [*words, "--help"]
        case [group] if group in GROUPS:
            return [group, "--help"]
    return arguments
