"""The command line."""

import gc
import os
import signal
import sys
from contextlib import suppress
from types import FrameType

from natsbus.offers.launch import revive
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings, default_home, load

ENDED_BY_CTRL_C = {"web", "watch"}
STARTED_BY_HOSTS = {"mcp", "hook"}  # a host's SIGTERM ends these at once


def main() -> None:
    gc.disable()  # nothing that the imports make is garbage; `Session.run` turns it on again
    received = [] if STARTED_BY_HOSTS.intersection(sys.argv[1:2]) else _unwind_on_termination()
    try:
        status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 1
    except OSError as fault:  # even the error could not be printed
        print(f"Error: the output cannot be written: {fault.strerror}.", file=sys.stderr)
        status = 1
    if status == 130 and not received and not ENDED_BY_CTRL_C.intersection(sys.argv[1:2]):
        print("Interrupted.", file=sys.stderr)
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    if received:  # the command has cleaned up, and its parent should still see which signal ended it
        signal.signal(received[0], signal.SIG_DFL)
        signal.raise_signal(received[0])
    os._exit(status)  # taking the interpreter apart would add a tenth to every command


def _unwind_on_termination() -> list[int]:
    """Have SIGTERM and SIGHUP do what Ctrl-C does, so that drafts are removed. Gives those that come."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        handler = signal.getsignal(signal.SIGINT)  # asyncio's cancels the main task
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    return received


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
            from natsbus.hosts.runtime import hook_client

            if event in hook_client.EVENTS:
                return hook_client.run(event, host, name)
    from natsbus.cli.app import run

    revive(default_home().expanduser().absolute())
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
        from natsbus.hosts.runtime.starting import StartingFile

        StartingFile(settings.home).make()  # before the slow import
    revive(settings.home)
    from natsbus.mcp.server import serve

    gc.freeze()
    gc.enable()
    serve(settings, dialect)
