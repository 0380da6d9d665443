"""A site's files. Bytes are kept only while an entry has them, or while their upload is under way.

An object is marked unsettled before a commit that may attach it or take it away. Settling asks the room's
log, and keeps or erases it. Each term first settles what the last one left, so every erasure finishes.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from time import monotonic

import structlog
from msgspec.structs import replace

from natsbus import disk
from natsbus.coordinator.files.uploads import IncomingUpload, upload_lost
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom, now
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.coordinator.storage.objects import Objects, ObjectState, object_name, upload_id
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import FILES, UPLOADS_PER_MACHINE
from natsbus.protocol.ops.files import PutChunk, StartUpload, Upload
from natsbus.rules import attachments

IDLE_SECONDS = 120.0  # after which an upload counts as abandoned
STALLED_SECONDS = 5.0  # the same, where it is in the way of another one of its sender

Share = Callable[[LiveRoom], bool]  # whether a room's files count towards a caller's quota

log = structlog.get_logger()


def _space_in_use() -> BusError:
    problem = "There is no space for these files while others are being uploaded or erased."
    fix = "Try again in two minutes. The site's owner can also delete rooms, or raise `file_quota`."
    return BusError("unavailable", problem, fix, cause="busy")


class FileStore:
    def __init__(self, rooms: RoomRegistry) -> None:
        self._rooms = rooms
        self._objects = Objects(rooms.store)
        self._incoming: dict[str, IncomingUpload] = {}
        self._room_of: dict[str, str] = {}  # by the id of each upload that an entry may have
        self._size_of: Counter[str] = Counter()  # the bytes of each of those
        self._unsettled: set[str] = set()  # uploads that the background job has yet to settle
        self._settling = asyncio.Lock()
        self._loaded = asyncio.Event()
        self._work = asyncio.Event()

    # Uploading

    async def start(
        self, machine: str, op: StartUpload, bound_for: str, share: Share | None, *, outsider: bool
    ) -> None:
        """`bound_for` is the room that the caller named. With a `share`, only those rooms' files count."""
        await self._loaded.wait()
        was_erasing = bool(self._unsettled)  # then the count of stored bytes may be outdated when it arrives
        stored = await self._objects.bytes_stored()
        if (known := self._incoming.get(op.id)) and known.machine == machine:  # a retry
            return
        if known or op.id in self._room_of or op.id in self._unsettled:
            raise upload_lost()
        upload = IncomingUpload(op.id, machine, op.sizes, bound_for, outsider=outsider)
        own = [other for other in self._incoming.values() if other.sender == upload.sender]
        try:
            if len(own) >= UPLOADS_PER_MACHINE:
                problem = f"This machine has {UPLOADS_PER_MACHINE} uploads under way, which is the limit."
                raise BusError("unavailable", problem, "Let some uploads finish.", cause="busy")
            self._require_space(upload, stored, share, was_erasing=was_erasing)
        except BusError:
            for other in own:  # one whose sender was killed makes way, while the client tries again
                if monotonic() - other.active > STALLED_SECONDS:
                    self._stop_receiving(other)
            raise
        self._incoming[op.id] = upload
        self._work.set()

    def _may_shrink(self) -> bool:
        """Whether some of the stored bytes belong to no entry, so that they may soon be erased."""
        return bool(
            self._unsettled
            or any(file.positions for upload in self._incoming.values() for file in upload.files)
            or any(self._rooms.get(room) is None for room in self._room_of.values())
        )

    def _require_space(
        self, upload: IncomingUpload, stored: int, share: Share | None, *, was_erasing: bool
    ) -> None:
        """An outsider gets the same refusal whatever takes the space, since it sees only some rooms."""
        try:
            if share:
                self._require_share(upload, stored, share)
            else:
                self._require_quota(upload, stored, was_erasing=was_erasing)
            self._require_disk(upload.missing_bytes)
        except BusError:
            if not upload.outsider:
                raise
            fix = "Try again later or with smaller files, or ask the site's owner."
            raise BusError("unavailable", "This site cannot take these files.", fix, cause="busy") from None

    def _require_quota(self, upload: IncomingUpload, stored: int, *, was_erasing: bool) -> None:
        """What a guest or a linked site has only announced does not hold up the site's own machines."""
        quota = self._rooms.settings.file_quota
        size = upload.missing_bytes
        if size > quota or (stored + size > quota and not (was_erasing or self._may_shrink())):
            problem = f"This site keeps at most {quota:,} bytes of files, and these would pass that."
            raise BusError("too_large", problem, "Its owner can delete rooms, or raise `file_quota`.")
        ahead = [other for other in self._incoming.values() if upload.outsider or not other.outsider]
        if stored + sum(each.missing_bytes for each in (upload, *ahead)) > quota:
            raise _space_in_use()

    def _require_share(self, upload: IncomingUpload, stored: int, share: Share) -> None:
        """Count only the caller's share of the site, or a refusal would tell of other people's files."""
        quota = self._rooms.settings.file_quota
        if stored + sum(each.missing_bytes for each in (upload, *self._incoming.values())) <= quota:
            return  # no share is larger than the whole, so there is no need to add it up

        def counts(room: str) -> bool:
            return bool((live := self._rooms.get(room)) and share(live))

        total = upload.size + sum(self._size_of[each] for each, room in self._room_of.items() if counts(room))
        if total > quota:
            problem = (
                f"The rooms that you see keep at most {quota:,} bytes of files, and these would pass that."
            )
            raise BusError("too_large", problem, "The site's owner can delete rooms, or raise `file_quota`.")
        for other in self._incoming.values():
            is_ahead = not (other.ended or other.id in self._room_of) and (
                upload.outsider or not other.outsider
            )
            if is_ahead and (other.sender == upload.sender or counts(other.bound_for)):
                total += other.size
        if total > quota:
            raise _space_in_use()

    def _require_disk(self, size: int) -> None:
        if self._rooms.disk and not disk.FILES.is_kept(self._rooms.disk, after_writing=size):
            problem = "The hub's disk has no space for these files, so nothing was stored."
            raise BusError("unavailable", problem, "Free some space on the hub.", cause="disk_full")

    async def put(self, machine: str, op: PutChunk) -> None:
        if not (upload := self._own(machine, op.id)):
            raise upload_lost()
        self._require_disk(len(op.data))
        await upload.put(self._objects, op)

    async def end(self, machine: str, upload: str) -> None:
        incoming = self._incoming.get(upload)
        if incoming and incoming.machine == machine:
            self._stop_receiving(incoming)
            await self._settle(upload)

    def _own(self, machine: str, upload: str) -> IncomingUpload | None:
        incoming = self._incoming.get(upload)
        return incoming if incoming and incoming.machine == machine and not incoming.ended else None

    def _stop_receiving(self, incoming: IncomingUpload) -> None:
        incoming.ended = True
        self._unsettled.add(incoming.id)
        self._work.set()

    # Attaching

    async def prepare(self, machine: str, upload: Upload, room: str) -> None:
        """Note on disk which room's log to ask about an upload, before the commit that may attach it.

        One that is not here is not refused yet, since the command may be the retry of one that attached it.
        """
        for file in upload.files:
            attachments.check_name(file.name)
        if not (incoming := self._own(machine, upload.id)):
            return
        incoming.require_whole(upload)
        async with incoming.turn:
            if not (incoming.room or incoming.ended):
                self._room_of[upload.id], self._size_of[upload.id] = room, incoming.size
                await asyncio.gather(*(self._objects.save_info(f.info(room, now())) for f in incoming.files))
                incoming.room = room

    def require_prepared(self, machine: str, upload: Upload, room: str) -> None:
        incoming = self._own(machine, upload.id)
        if not (incoming and incoming.room == room):
            raise upload_lost()

    def note_committed(self, machine: str, upload: Upload) -> None:
        if incoming := self._own(machine, upload.id):
            self._stop_receiving(incoming)

    # Reading

    async def chunk(self, upload: str, file: int, chunk: int) -> bytes | None:
        name = object_name(upload, file)
        info = await self._objects.info(name)
        if not info or chunk >= info.chunks:
            return None
        return await self._objects.chunk(name, info.positions[chunk])

    # Erasing

    async def unsettle(self, upload: str) -> None:
        """Call this before a commit that takes an entry's files away, and `erase_detached` after it."""
        await self._save_state(upload, "unsettled")

    async def erase_detached(self, *uploads: str) -> None:
        """Erase those of these uploads that no entry has any more."""
        self._unsettled.update(uploads)
        self._work.set()
        for upload in uploads:
            await self._settle(upload)

    async def erase_room(self, room: str) -> None:
        """Erase the files of a room that has been deleted."""
        await self._loaded.wait()
        await self.erase_detached(*[upload for upload, where in self._room_of.items() if where == room])

    async def _save_state(self, upload: str, state: ObjectState) -> None:
        for file in range(FILES):
            if not (info := await self._objects.info(object_name(upload, file))):
                break
            await self._objects.save_info(replace(info, metadata=replace(info.metadata, state=state)))

    async def _settle(self, upload: str) -> None:
        """It leaves the set first, so that a deletion which lands meanwhile has it settled again."""
        async with self._settling:
            if upload in self._unsettled:
                self._unsettled.remove(upload)
                try:
                    await self._keep_or_erase(upload)
                except BaseException:
                    self._unsettled.add(upload)
                    raise

    async def _keep_or_erase(self, upload: str) -> None:
        if incoming := self._incoming.get(upload):
            async with incoming.turn:  # any write of it has ended, and those that wait give up
                incoming.turn.notify_all()
        if await self._is_attached(upload):
            await self._save_state(upload, "attached")
        else:
            for file in reversed(range(len(incoming.files) if incoming else FILES)):
                await self._objects.erase(object_name(upload, file))
            self._room_of.pop(upload, None)
            del self._size_of[upload]
        self._incoming.pop(upload, None)

    async def _is_attached(self, upload: str) -> bool:
        live = self._rooms.logs.get(self._room_of.get(upload, ""))
        if not live:
            return False
        fact = attachments.entry_of(upload)
        if not (live.log.room and await live.log.facts.get(fact)):
            await live.log.settle(fence=True)  # so that a commit which may still land is shut out
        return bool(live.log.room and not live.room.deleted and await live.log.facts.get(fact))

    # In the background

    async def run(self) -> None:
        await self._load()
        while await self._work.wait():
            for incoming in self._incoming.values():
                if incoming.ended or monotonic() - incoming.active > IDLE_SECONDS:
                    self._stop_receiving(incoming)
            self._work.clear()
            for upload in list(self._unsettled):
                try:
                    await self._settle(upload)
                except StoreError as error:
                    log.warning("settling an upload failed", error=str(error))
            if self._incoming or self._unsettled:
                await asyncio.sleep(min(1, IDLE_SECONDS))
                self._work.set()

    async def _load(self) -> None:
        infos, names_with_chunks = await self._objects.inventory()
        for info in infos:
            upload, room = upload_id(info.name), info.metadata.room
            self._room_of[upload] = room
            self._size_of[upload] += info.size
            if info.metadata.state == "unsettled" or not self._rooms.get(room):
                self._unsettled.add(upload)
        self._unsettled |= {upload_id(name) for name in names_with_chunks} - self._room_of.keys()
        self._loaded.set()
        self._work.set()
