"""The command line."""

import gc
import os
import sys
from contextlib import suppress

from natsbus.protocol.errors import BusError
from natsbus.settings import Settings, load

ENDED_BY_CTRL_C = {"web", "watch"}


def main() -> None:
    gc.disable()  # nothing that the imports make is garbage; `Session.run` turns it on again
    try:
        status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 1
    except OSError as fault:  # even the error could not be printed
        print(f"Error: the output cannot be written: {fault.strerror}.", file=sys.stderr)
        status = 1
    if status == 130 and not ENDED_BY_CTRL_C.intersection(sys.argv[1:2]):
        print("Interrupted.", file=sys.stderr)
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    os._exit(status)  # taking the interpreter apart would add a tenth to every command


def _run(arguments: list[str]) -> int:
    """Run a command. What hosts start is recognised here, so that they need not wait for typer's import."""
    if arguments[:1] == ["mcp"]:
        from natsbus.hosts.forwarding import restore_forwarded

        restore_forwarded()  # before the settings are read
    match arguments:
        case ["mcp", *rest] if (name := _only_name(rest)) is not None:
            with suppress(BusError):  # a wrong setting is reported below
                serve_mcp(load(name=name))
                return 0
        case ["hook", event, "--host", host, *rest] if (name := _only_name(rest)) is not None:
            from natsbus.hosts import hook_client

            if event in hook_client.EVENTS:
                return hook_client.run(event, host, name)
    from natsbus.cli.app import run

    return run(arguments)


def _only_name(options: list[str]) -> str | None:
    """The value of `--as`, or "" with no options at all. None if there is anything else."""
    match options:
        case []:
            return ""
        case ["--as", name]:
            return name
        case [option] if option.startswith("--as="):
            return option.removeprefix("--as=")
    return None


def serve_mcp(settings: Settings, dialect: str = "") -> None:
    gc.disable()
    if settings.agent_host == "codex":
        from natsbus.hosts.starting import StartingFile

        StartingFile(settings.home).make()  # before the slow import
    from natsbus.mcp.server import serve

    gc.freeze()
    gc.enable()
    serve(settings, dialect)
