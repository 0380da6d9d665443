"""What the coordinator and the index's process say to each other, as lines of JSON."""

from msgspec import Struct

from natsbus.protocol.ops.search import Found, Search
from natsbus.sites import Site

LINE_BYTES = 2**25


class Start(Struct, frozen=True):
    """The first line."""

    site: Site
    url: str
    replicas: int
    file: str
    model: str


class IndexRequest(Struct, frozen=True, omit_defaults=True):
    through: int  # the position in the log that the index must reach first
    search: Search | None = None  # with none, it only catches up
    rooms: list[str] | None = None  # only these
    parties: list[str] | None = None  # with `rooms`: also each room that was opened for one of these
    senders: list[str] | None = None
    page: int = 0  # bytes past which further bodies would be wasted
    purge: bool = False  # answer once the file holds no trace of what was erased, or else as `partial`
    id: int = 0


class IndexReply(Struct, frozen=True):
    id: int
    found: Found
