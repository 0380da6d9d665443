"""An upload while it is received. It lasts one term, and its client starts over if that ends."""

import asyncio
import hashlib
from base64 import urlsafe_b64encode
from datetime import datetime
from time import monotonic

from natsbus.coordinator.storage.objects import Notes, ObjectInfo, Objects, object_name
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.files import CHUNK_BYTES, PutChunk, Upload, chunks_in

TURN_SECONDS = 10  # that a chunk waits for the one before it


def upload_lost() -> BusError:
    problem = "The hub no longer has that upload."
    return BusError("conflict", problem, "Send the files again.", cause="upload_lost")


class IncomingFile:
    def __init__(self, name: str, size: int) -> None:
        self.name = name  # of its object
        self.size = size
        self.positions: list[int] = []
        self.hash = hashlib.sha256()

    @property
    def missing_bytes(self) -> int:
        return max(0, self.size - len(self.positions) * CHUNK_BYTES)

    def info(self, room: str, now: datetime) -> ObjectInfo:
        return ObjectInfo(
            name=self.name,
            nuid=self.name,
            size=self.size,
            chunks=len(self.positions),
            digest=f"SHA-256={urlsafe_b64encode(self.hash.digest()).decode()}",
            mtime=now,
            metadata=Notes(room, "unsettled", " ".join(map(str, self.positions))),
        )


class IncomingUpload:
    def __init__(
        self, upload_id: str, machine: str, sizes: list[int], bound_for: str, *, outsider: bool
    ) -> None:
        self.id = upload_id
        self.machine = machine
        # All of a linked site's machines count as one, and so do all of a token's jobs.
        site = FullName.parse(machine).site
        self.sender = str(FullName("", site)) if site else without_job(machine)
        self.outsider = outsider
        self.size = sum(sizes)
        self.bound_for = bound_for  # the room that its sender named, if any
        self.files = [IncomingFile(object_name(upload_id, n), size) for n, size in enumerate(sizes)]
        self.room = ""  # where an entry may have attached it
        self.ended = False
        self.active = monotonic()
        self.turn = asyncio.Condition()  # held for each write, and notified after it

    @property
    def missing_bytes(self) -> int:
        return sum(file.missing_bytes for file in self.files)

    async def put(self, objects: Objects, op: PutChunk) -> None:
        """Store a chunk after those before it, since an object's chunks are read in the stream's order."""
        file = self._checked(op)
        self.active = monotonic()
        async with self.turn:
            try:
                async with asyncio.timeout(TURN_SECONDS):
                    await self.turn.wait_for(lambda: self.ended or len(file.positions) >= op.chunk)
            except TimeoutError:
                raise BusError(
                    "unavailable", "An earlier chunk has not come.", "Send it.", cause="busy"
                ) from None
            if self.ended:
                raise upload_lost()
            if op.chunk == len(file.positions):  # else this is a retry
                await self._append(objects, file, op.data)

    async def _append(self, objects: Objects, file: IncomingFile, data: bytes) -> None:
        try:
            position = await objects.append_chunk(
                file.name, data, file.positions[-1] if file.positions else 0
            )
        except BaseException:
            self.ended = True  # the chunk may or may not be stored
            raise
        else:
            file.positions.append(position)
            file.hash.update(data)
        finally:
            self.turn.notify_all()

    def _checked(self, op: PutChunk) -> IncomingFile:
        if op.file < len(self.files):
            file = self.files[op.file]
            expected = min(CHUNK_BYTES, file.size - op.chunk * CHUNK_BYTES)
            if op.chunk < chunks_in(file.size) and len(op.data) == expected:
                return file
        fix = f"Cut each file into chunks of {CHUNK_BYTES:,} bytes."
        raise BusError("invalid", "That chunk does not fit the sizes of its upload.", fix)

    def require_whole(self, upload: Upload) -> None:
        """Refuse unless exactly these files have been stored."""
        received = [(file.size, file.hash.hexdigest()) for file in self.files if not file.missing_bytes]
        if received != [(file.size, file.sha256) for file in upload.files] or len(received) < len(self.files):
            raise BusError("invalid", "The files differ from what was uploaded.", "Send them again.")
