"""Keeping an agent in the directory for as long as it runs."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from natsbus.client.bus import Bus
from natsbus.client.names import repository
from natsbus.client.repository import branch_of, name_of
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.agents import RunnerKind
from natsbus.racing import first_of

State = Literal["standby", "paused", "idle", "busy", "blocked", "unreachable"]

CALL_SECONDS = 300  # after which the branch is read again
RETRY_SECONDS = 2  # while the bus is away
YIELD_SECONDS = 30  # for which a name is left to another process or machine that lists it
# A shorter spell is not worth reporting. A user who is at the window answers a dialog within a few seconds.
SETTLING_SECONDS = {"busy": 0.2, "unreachable": 1.5, "blocked": 4.0}
LABEL_CHARS = 200


class Announcer:
    def __init__(
        self,
        bus: Bus,
        host: str,
        folder: Path | None,
        agent: Callable[[], tuple[str, State]],
        *,
        runner: RunnerKind = "",
        about: str = "",
    ) -> None:
        """`agent` gives the name and the state at this moment. Set `changed` when they may differ."""
        self.changed = asyncio.Event()
        self.tried = asyncio.Event()  # the bus has listed it, or refused to
        self.refusal: BusError | None = None
        self.skips_prompts = False  # its host runs tools without asking. Set `changed` with it
        self._bus = bus
        self._host = host
        self._folder = folder
        self._agent = agent
        self._runner = runner
        self._about = about
        self._described = ""  # the name for which the `about` setting has been given

    async def keep(self) -> None:
        while True:
            self.changed.clear()
            name, state = self._agent()
            try:
                if not self._bus.settings.listed:
                    return await self._unlist(name)
                changing = self._until_other_than(name, state, self.skips_prompts)
                await first_of(self._announce(name, state), changing)
            except BusError as error:
                away = error.code in ("unavailable", "unconfirmed")
                if not away:
                    self.refusal = error
                    self.tried.set()
                await first_of(asyncio.sleep(RETRY_SECONDS if away else YIELD_SECONDS), self.changed.wait())

    async def _announce(self, name: str, state: State) -> None:
        bus = self._bus.named(name)
        said: dict[str, Any] = {
            "host": self._host,
            "runner": self._runner,
            "skips_prompts": self.skips_prompts,
        }
        said |= await _whereabouts(self._folder) if self._folder else {}
        if self._described != name:  # only once, since the agent may describe itself anew
            about = _label(self._about or bus.settings.about)
            await bus.announce(state, **said, about=about, timeout=0)
            self._described = name
            self.refusal = None
            self.tried.set()
        if (await bus.announce(state, **said, timeout=CALL_SECONDS)).superseded:
            await asyncio.sleep(YIELD_SECONDS)

    async def _until_other_than(self, name: str, state: State, skips_prompts: bool) -> None:
        while True:
            await self.changed.wait()
            self.changed.clear()
            if self.skips_prompts != skips_prompts:
                return
            if (now := self._agent()) != (name, state):
                await first_of(asyncio.sleep(SETTLING_SECONDS.get(now[1], 0)), self._until_not(now))
                if self._agent() == now:
                    return
                self.changed.set()

    async def _until_not(self, known: tuple[str, State]) -> None:
        while self._agent() == known:
            await self.changed.wait()
            self.changed.clear()

    async def _unlist(self, name: str) -> None:
        """It may have been listed before. In a runner's command, the listing is the folder's window's."""
        try:
            if "NATSBUS_RUN_ROOM" not in os.environ:
                await self._bus.named(name).unlist(name)
        except BusError as error:
            if error.code in ("unavailable", "unconfirmed"):
                raise
        self.tried.set()


async def _whereabouts(folder: Path) -> dict[str, str]:
    """The repository's name, the folder from its root, and its branch."""
    root = repository(folder)
    name, branch = await asyncio.gather(name_of(root), branch_of(root))
    inside = "/".join(folder.relative_to(root).parts)
    return {"repository": _label(name), "folder": _label(inside), "branch": _label(branch)}


def _label(text: str) -> str:
    """What the directory takes of a text. An odd branch must not keep an agent out of it."""
    from natsbus.rules.names import checked_label
    from natsbus.rules.secrets import refuse_secrets

    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())[:LABEL_CHARS]
    try:
        refuse_secrets(line)
        return checked_label(line, "label")
    except BusError:
        return ""
