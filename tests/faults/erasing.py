"""The owner's work during a run: posting secrets with files, and erasing them again."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from natsbus import BusError
from tests.faults.agent import NO_ANSWER
from tests.support.storage import holders

PAUSE = 0.2  # mean seconds between two erasures, so that most faults meet one
SECRET = "secret-"  # the start of each
FILE_BYTES = 300_000  # more than one chunk


@dataclass
class Erasure:
    secret: str  # the entry's body, and part of its file
    room: str
    seq: int  # 0 where the whole room is deleted
    began: float  # before the secret was posted
    ended: float = 0  # when the hub said that it is erased
    unerased: bool = False  # the room was deleted on a full disk, so its bytes may stay


class SecretKeeper:
    """Deletes rooms of its own, and redacts in the topic, where a record may hold agents' messages too."""

    def __init__(self, topology, plan, history, dice):
        self._topology, self._plan, self._history, self._dice = topology, plan, history, dice
        self._owner = topology.owner

    async def run(self):
        while not self._plan.stop:
            await asyncio.sleep(self._dice.uniform(0, 2 * PAUSE))
            if erasure := await self._post(whole_room=len(self._history.erasures) % 2):
                self._history.erasures.append(erasure)
                await self._erase(erasure)

    async def finish(self):
        """Erase again what a restore may have brought back. Gives the secrets that the hub's files hold."""
        for erasure in self._history.erasures:
            if self._history.may_be_undone(erasure.began, erasure.ended):
                await self._erase(erasure)
        if self._topology.is_cluster:
            return []
        files = {file: file.read_bytes() for file in holders(self._topology.nodes[0].home, SECRET)}
        erased = [each.secret for each in self._history.erasures if not each.unerased]
        return [(secret, str(file)) for secret in erased for file in files if secret.encode() in files[file]]

    async def _post(self, *, whole_room):
        """A secret whose post fails is given up, since an upload that no entry has is not erased with one."""
        secret, began = f"{SECRET}{os.urandom(8).hex()}", monotonic()
        (file := self._topology.folder / "attached").write_text(secret.ljust(FILE_BYTES - 50) + secret)
        with suppress(BusError):
            room = (await self._owner.open(secret, kind="topic")).room if whole_room else self._plan.topic
            sent = await self._owner.say(room, secret, files=[file])
            return Erasure(secret, room, 0 if whole_room else sent.seq, began)
        return None

    async def _erase(self, erasure):
        while True:
            try:
                erasure.unerased |= not await self._try(erasure)
            except BusError as error:
                if error.code in NO_ANSWER and error.details.get("cause") != "fault":
                    await asyncio.sleep(0.1)
                    continue
                is_gone = error.code == "room_not_found" or "There is no entry" in error.message
                if not is_gone:  # as it is after a restore, or after a try whose answer was lost
                    self._history.surprises.append(f"erasing {erasure}: {error.code}: {error.message}")
            erasure.ended = monotonic()
            return

    async def _try(self, erasure):
        """Says whether it is erased. The hub finishes by itself what it has called pending."""
        room, seq = erasure.room, erasure.seq
        result = await (self._owner.redact(room, seq) if seq else self._owner.delete(room))
        while result.pending and (await self._owner.erasing()).pending:
            pass
        return result.erased or result.pending
