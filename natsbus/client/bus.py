"""Every operation as a typed method."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from natsbus import settings
from natsbus.client.methods import OPERATIONS, HidesPlumbing, Method
from natsbus.protocol.entries import Entry
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops import claims as claim_ops
from natsbus.protocol.ops import rooms as room_ops
from natsbus.protocol.ops.asking import Ask
from natsbus.protocol.ops.erasing import Redacted
from natsbus.protocol.ops.files import Fetch

if TYPE_CHECKING:  # the stub adds the signatures of the methods that are set below
    from natsbus.client.signatures import TypedCaller as Caller
else:
    from natsbus.client.caller import Caller

R = TypeVar("R", bound=Result)


class ServedEntry(Entry, frozen=True, kw_only=True):
    """A question or a task, as `Bus.serve` gives it to its handler."""

    room: str
    paths: tuple[Path, ...] = ()  # of its files, which are removed after the call


Handler = Callable[[ServedEntry], Awaitable[str | None] | str | None]


class Bus(Caller, metaclass=HidesPlumbing):
    """`async with natsbus.connect(name="codex") as bus:`. Every failure is a `BusError`."""

    async def call(self, op: Op[R], site: str = "") -> R:
        """Call any operation, and do its part on this machine's disk: files, and the paths of claims."""
        if isinstance(op, Ask) and op.may_be_several and self.traits.splits_asks:
            from natsbus.client.asking import ask_several

            await self._confirm_answers()
            return cast(R, self._confirm_later(op, await ask_several(self, op)))
        if op.attaches_paths:
            from natsbus.client.files.upload import call_with_files

            return cast(R, await call_with_files(self, op, site or op.destination))
        if isinstance(op, claim_ops.Claim | claim_ops.Release | claim_ops.Claims):
            from natsbus.client.repository import placed

            return cast(R, await super().call(await placed(op, self.settings, self.folder), site))
        if isinstance(op, Fetch):
            from natsbus.client.files.download import save_files

            return cast(R, await save_files(self, await super().call(Fetch(op.room, op.seq), site), op.into))
        result = await super().call(op, site)
        if isinstance(result, room_ops.Deleted | Redacted):
            from natsbus.client.files.download import remove_fetched

            await remove_fetched(self, result)
        return result

    async def serve(self, handler: Handler, about: str = "", jobs: int = 1, runs: int | None = None) -> None:
        """Be a listed agent until cancelled. `handler(entry)` returns the reply, or raises for a failed run.

        With `runs`, it pauses as an offer does: after that many runs in a day, or three failures in a row.
        """
        from natsbus.runners.function_agent import serve

        await serve(self, handler, about, jobs, runs)

    def __dir__(self) -> list[str]:
        return list({*dir(type(self)), *vars(self)})


for operation in OPERATIONS:
    setattr(Bus, operation.verb, Method(operation))


def connect(name: str = "", *, home: Path | str | None = None, site: str = "", start_hub: bool = True) -> Bus:
    """A bus that acts under this name, or under the default one for the working directory."""
    return Bus(settings.load(home, name=name, site=site), start_hub=start_hub)
