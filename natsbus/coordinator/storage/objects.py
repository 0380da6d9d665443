"""The object store that holds attached files, in the form that `nats object` reads.

It speaks to the stream itself, since nats-py's object store can neither take a file a chunk at a time nor
erase one: a purge leaves the bytes on disk.
"""

import re
from base64 import urlsafe_b64encode
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import MsgspecError, Struct, json

from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.jetstream import NO_MESSAGE, NO_STREAM, Store, StoreError
from natsbus.coordinator.storage.layout import SMALL_BLOCKS

BUCKET = "natsbus_files"
FILES_STREAM = f"OBJ_{BUCKET}"
_CHUNKS = f"$O.{BUCKET}.C."
_INFOS = f"$O.{BUCKET}.M."
_OWN_NAME = re.compile(r"[0-9a-f]{32}-\d+")

ObjectState = Literal["unsettled", "attached"]  # unsettled: the room's log says whether an entry has it


class Notes(Struct, frozen=True):
    """What natsbus adds to an object's information. The object store allows only text here."""

    room: str
    state: ObjectState
    positions: str  # of its chunks in the stream, so that they can be read in any order


class ObjectInfo(Struct, frozen=True, kw_only=True):
    name: str  # the upload's id and the file's number. The file's own name is only in its entry
    nuid: str
    bucket: str = BUCKET
    size: int
    chunks: int
    digest: str
    mtime: datetime
    metadata: Notes

    @property
    def positions(self) -> list[int]:
        return [int(position) for position in self.metadata.positions.split()]


class Inventory(NamedTuple):
    infos: list[ObjectInfo]
    names_with_chunks: set[str]


def object_name(upload: str, file: int) -> str:
    return f"{upload}-{file}"


def upload_id(name: str) -> str:
    return name.rpartition("-")[0]


def _info_subject(name: str) -> str:
    return _INFOS + urlsafe_b64encode(name.encode()).decode()


class Objects:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def bytes_stored(self) -> int:
        """Also makes the stream, which a site has only once a file is attached."""
        await self._store.ensure_stream(
            FILES_STREAM,
            f"{_CHUNKS}> {_INFOS}>",
            "natsbus: attached files",
            allow_direct=True,
            **SMALL_BLOCKS,
        )
        info = await self._store.info(FILES_STREAM)
        if all(info["config"].get(limit, -1) == -1 for limit in SMALL_BLOCKS):  # as earlier releases made it
            # The server heeds this for the blocks that it begins after its next start.
            await self._store.api(f"STREAM.UPDATE.{FILES_STREAM}", info["config"] | SMALL_BLOCKS)
        return int(info["state"]["bytes"])

    async def append_chunk(self, name: str, data: bytes, previous: int) -> int:
        """Store a chunk, on disk, after the one at `previous`. Gives its position."""
        return await self._store.write(_CHUNKS + name, data, previous)

    async def chunk(self, name: str, position: int) -> bytes | None:
        message = await self._store.first_from(FILES_STREAM, _CHUNKS + name, position)
        return message.data if message and message.position == position else None

    async def save_info(self, info: ObjectInfo) -> None:
        """Add it after any earlier one. Replacing that would leave its bytes where nothing can erase them."""
        await self._store.write(_info_subject(info.name), json.encode(info))

    async def info(self, name: str) -> ObjectInfo | None:
        if not await self._store.exists(FILES_STREAM):
            return None
        message = await self._store.last(FILES_STREAM, _info_subject(name))
        return json.decode(message.data, type=ObjectInfo) if message else None

    async def inventory(self) -> Inventory:
        if not await self._store.exists(FILES_STREAM):
            return Inventory([], set())
        latest = {message.subject: message async for message in self._store.read(FILES_STREAM, f"{_INFOS}>")}
        subjects = await self._store.subjects(FILES_STREAM, f"{_CHUNKS}>")
        infos = []
        for message in latest.values():
            with suppress(MsgspecError):  # an object that an operator put there
                infos.append(json.decode(message.data, type=ObjectInfo))
        names = (subject.removeprefix(_CHUNKS) for subject in subjects)
        return Inventory(infos, set(filter(_OWN_NAME.fullmatch, names)))

    async def erase(self, name: str) -> None:
        """Overwrite and remove an object. Its information goes last, so that an interruption is found."""
        try:
            for subject in (_CHUNKS + name, _info_subject(name)):
                await erase_all(self._store, FILES_STREAM, subject)
        except StoreError as error:
            if error.code not in (NO_STREAM, NO_MESSAGE):
                raise
