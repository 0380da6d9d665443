"""One run of one command: its settings, its bus, and printing as the proof of delivery."""

import gc
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer
from msgspec.structs import asdict, replace

from natsbus import settings
from natsbus.cli import output
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import BODY_BYTES
from natsbus.protocol.ops import ATTACH_IT, Op, Result
from natsbus.protocol.receipts import receipts_of

if TYPE_CHECKING:
    from natsbus.client.bus import Bus

R = TypeVar("R", bound=Result)


@dataclass
class Session:
    name: str
    as_json: bool
    yes: bool = False
    status: int = 0  # the exit status

    @cached_property
    def settings(self) -> settings.Settings:
        return settings.load(name=self.name)

    @cached_property
    def bus(self) -> "Bus":
        from natsbus.client.bus import Bus
        from natsbus.client.traits import command_traits

        bus = Bus(self.settings, view="cli", traits=command_traits(self.settings), room_prefixes=True)
        if not self.settings.name:
            from natsbus.hosts.runtime.own_agent import own_name

            bus.name = own_name(self.settings.home, bus.name)
        if sys.stderr and sys.stderr.isatty():
            bus.on_progress = output.show_progress
        return bus

    def run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> int:
        if inspect.iscoroutinefunction(function):
            import asyncio

            import natsbus.client.bus  # noqa: F401 - while the collector is still off

            _start_collecting()
            asyncio.run(self._run(function, arguments))
        else:
            _start_collecting()
            self.show(function(self, **arguments))
        return self.status

    async def _run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        try:
            await self.deliver(await function(self, **arguments))
        except BusError as error:
            output.show_error(error, as_json=self.as_json)
            self.status = 1
            await self.acknowledge(error)
        finally:
            if "bus" in vars(self):
                await self.bus.__aexit__()

    async def call(self, op: Op[R]) -> R:
        return await self.bus.call(op)

    async def await_directory(self) -> None:
        from natsbus.hosts.runtime.awaiting import await_agents_if_starting

        await await_agents_if_starting(self.bus)

    def require_whole_ids(self) -> None:
        """Refuse the start of an id, where a slip would destroy or a new topic's name might be one."""
        self.bus.room_prefixes = False

    async def call_for_all(self, op: Any) -> Any:
        """Fetch every page of a list, and join them in one result."""
        whole = result = await self.bus.call(op)
        name, rows = next((name, value) for name, value in asdict(whole).items() if isinstance(value, list))
        while result.more:
            result = await self.bus.call(replace(op, skip=len(rows)))
            rows += getattr(result, name)
        return replace(whole, more=False, next=result.next)

    def show(self, result: Result | None) -> None:
        if result is not None:
            output.show(result, as_json=self.as_json)

    async def deliver(self, result: Result | None) -> None:
        """Print a result. A page that was flushed has been received, so the cursor moves past it."""
        self.show(result)
        await self.acknowledge(result)

    async def acknowledge(self, outcome: Result | BusError | None) -> None:
        if not (receipts := receipts_of(outcome)):
            return
        self.bus.patience, patience = 2, self.bus.patience
        try:
            for receipt in receipts:
                await self.bus.call(receipt.op)
        except BusError as error:
            output.note(f"These entries will come again, since their receipt was not stored. {error.message}")
        self.bus.patience = patience

    def confirm(self, what: str, *, only_on_a_terminal: bool = False) -> None:
        """Ask before destroying or overriding. `what` is such as "delete the room"."""
        if self.yes or (only_on_a_terminal and not sys.stdin.isatty()):
            return
        if not sys.stdin.isatty():
            problem = f"This would {what}, and there is no terminal to ask on."
            raise BusError("invalid", problem, "Add --yes if you mean it.")
        if not typer.confirm(f"Really {what}?", err=True):
            raise BusError("invalid", "Nothing was changed.", "Answer y, or add --yes.")


def _start_collecting() -> None:
    gc.freeze()
    gc.enable()


def read_text(
    given: str | None, file: Path | None, what: str, where: str = "as an argument", *, attaches: bool = False
) -> str:
    """Text from an argument, a file or stdin, the same however the file was saved."""
    if given is not None and file:
        fix = "To send a file along with the text, use --attach." if attaches else "Give only one of them."
        raise BusError("invalid", f"The {what} was given twice: --file reads the {what} itself.", fix)
    if given not in (None, "-"):
        return str(given)
    if given is None and not file:
        if not sys.stdin.isatty() and (text := _read(None, what)):
            return text
        raise BusError("invalid", f"No {what} was given.", f"Give it {where}, with --file, or on stdin.")
    return _read(file, what)


def _read(file: Path | None, what: str) -> str:
    piped = file in (None, Path("-"))
    place = sys.stdin.fileno() if piped else str(file)
    try:
        with open(place, encoding="utf-8-sig", closefd=not piped) as source:
            text = source.read(BODY_BYTES + 1)
    except OSError as error:
        problem = f"{file or 'stdin'} cannot be read: {error.strerror}."
        raise BusError("invalid", problem, "Check the path.") from None
    except UnicodeError:
        raise BusError("invalid", f"{file or 'stdin'} is not UTF-8 text.", "Save it as UTF-8.") from None
    if len(text) > BODY_BYTES:
        problem = f"The {what} is past the limit of {BODY_BYTES:,} bytes."
        raise BusError("too_large", problem, ATTACH_IT)
    return text
