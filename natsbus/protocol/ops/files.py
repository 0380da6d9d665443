"""Attached files. They travel in chunks through the coordinator, and never inside a message."""

from typing import Annotated

from msgspec import Meta, Struct

from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import FILE_BYTES, FILES
from natsbus.protocol.ops import Line, Op, Result, RoomRef, Seq
from natsbus.protocol.views import AsCommand, AsTool

CHUNK_BYTES = 256 * 1024  # of each chunk but a file's last

UploadId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Paths = Annotated[list[str], Meta(description="Paths of files to attach.")]


class Upload(Struct, frozen=True, forbid_unknown_fields=True):
    """A finished upload. The client puts it in an operation, in the place of the paths in `files`."""

    id: UploadId
    files: Annotated[tuple[AttachedFile, ...], Meta(max_length=FILES)]

    def __post_init__(self) -> None:
        if any(file.text is not None for file in self.files):
            raise BusError("invalid", "A file's `text` comes from its uploaded bytes.", "Leave it out.")


class StartUpload(Op[Result], frozen=True):
    """Reserve space for files that you will attach in a room, or in an `ask`."""

    verb = "start_upload"
    access = "reader"
    writes = idempotent = True

    id: UploadId  # random
    sizes: Annotated[list[Annotated[int, Meta(ge=0, le=FILE_BYTES)]], Meta(min_length=1, max_length=FILES)]
    room: RoomRef = ""
    to: Line = ""


class PutChunk(Op[Result], frozen=True):
    """Store one chunk of one of an upload's files. Several may be under way at once."""

    verb = "put_chunk"
    access = "reader"
    writes = idempotent = guests = True

    id: UploadId
    file: Seq
    chunk: Seq
    data: Annotated[bytes, Meta(max_length=CHUNK_BYTES)]


class EndUpload(Op[Result], frozen=True):
    """Erase an upload, unless an entry has attached it."""

    verb = "end_upload"
    access = "reader"
    writes = idempotent = guests = True

    id: UploadId


class Chunk(Result):
    data: bytes


class GetChunk(Op[Chunk], frozen=True):
    """Read one chunk of one of an entry's files."""

    verb = "get_chunk"
    access = "reader"
    is_presence = False

    room: RoomRef
    seq: Seq
    file: Seq
    chunk: Seq


class FetchedFile(Struct):
    name: str
    path: str  # the client fills it in
    size: int
    sha256: str


class Fetched(Result):
    room: str
    seq: int
    files: list[FetchedFile]


class Fetch(Op[Fetched], frozen=True):
    """Save an entry's files on this machine, and give their paths."""

    verb = "fetch"
    access = "reader"
    command = AsCommand("fetch", "Talk", "fetch ROOM 4 --into .", arguments="room seq", options="into")
    tool = AsTool("fetch", "room seq")

    room: RoomRef
    seq: Annotated[Seq, Meta(description="The entry that has the files.")]
    into: Annotated[str, Meta(description="The folder to save them in. Default: under the natsbus home.")] = (
        ""
    )


def chunks_in(size: int) -> int:
    return -(-size // CHUNK_BYTES)
