"""Each operation, declared once: a struct of typed arguments that names its typed result.

The Python API, the command line, the MCP tools and the console are views of these declarations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from natsbus.importing import import_all
from natsbus.protocol import limits
from natsbus.protocol.errors import BusError, Code
from natsbus.protocol.views import AsCommand, AsTool
from natsbus.protocol.wire import split_room

ATTACH_IT = "Save it as a file, and attach that with `files` (--attach)."


class Result(Struct, kw_only=True):
    next: str = ""


R = TypeVar("R", bound=Result, covariant=True)

RoomRef = Annotated[str, Meta(max_length=300, description="A room's id, or an open topic's name.")]
Seq = Annotated[int, Meta(ge=0, le=limits.SEQ_MAX)]
Seen = Annotated[Seq | None, Meta(description="The `seen` of the last result that you read here.")]
Timeout = Annotated[float, Meta(ge=0, le=limits.WAIT_MAX, description="Seconds to wait.")]
Name = Annotated[str, Meta(max_length=limits.NAME_CHARS + 41)]  # with room for "@site"
Line = Annotated[str, Meta(max_length=limits.LINE_CHARS)]
Note = Annotated[str, Meta(max_length=limits.NOTE_CHARS)]
AllowSecret = Annotated[bool, Meta(description="Post it even though it looks like a credential.")]


# Who may ask for an operation:
#   reader  whoever sees the room, under any name. A write is refused under another machine's name.
#   member  a member of the room, from the machine that holds its name.
#   joiner  a member, or a new name, which joins in the same record.
#   person  a machine at which a person sits, acting as that person.
#   owner   the same, with the owner's right.
Access = Literal["reader", "member", "joiner", "person", "owner"]

# What a call that acts as a person may touch only if it is that person's, or if the caller is an owner:
#   room    they opened the room, or have an agent in it.
#   member  the one in `member` is their agent, as is the listed one in `agent` for agent.
#   entry   they or their agent posted the one at `seq`.
#   task    the one in `task_id` serves their request.
Own = Literal["", "room", "member", "agent", "entry", "task"]


class Joining(Struct, frozen=True, kw_only=True):
    """How the caller of a `joiner` operation joins."""

    model: str = ""
    role: str = ""
    reclaim_token: str = ""
    needs_token: bool = False
    start: Literal["default", "first", "next"] = "default"  # the entry that a new member reads from


class Op(Struct, Generic[R], frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The class variables are all that the gate, the client's retries and the views know of an operation."""

    verb: ClassVar[str]  # its name on the wire
    result: ClassVar[type[Any]]
    access: ClassVar[Access]
    must_own: ClassVar[Own] = ""
    local_only: ClassVar[bool] = False  # a linked site may not ask for it
    guests: ClassVar[bool]  # a guest may ask for it; by default, if it has a `room` and is not `local_only`
    writes: ClassVar[bool] = False  # it is asked for in order to change something that is stored
    idempotent: ClassVar[bool] = False  # its writes do no harm twice, so tries are not deduplicated
    keyed: ClassVar[bool] = False  # it has a `key`, under which it can be sent again
    waits: ClassVar[bool] = False  # it has a `timeout`, and may be parked for that long
    destroys: ClassVar[bool] = False  # it cannot be undone, so the start of an id does not name its room
    is_presence: ClassVar[bool] = True  # asking for it shows that a member is alive
    admits_opener: ClassVar[bool] = False  # a caller that `joins_opened` joins its own room by it
    open_in_topics: ClassVar[bool] = False  # in a topic it needs no membership
    command: ClassVar[AsCommand | None] = None  # what it does beyond the call is in `cli/commands/`
    tool: ClassVar[AsTool | None] = None  # a tool that does more than call it is in `mcp/tools/`

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        (cls.result,) = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        if "guests" not in vars(cls):
            cls.guests = "room" in cls.__annotations__ and not cls.local_only

    @property
    def as_person(self) -> bool:
        """Whether this call acts as the person. An argument may choose that, and is usually `person`."""
        return self.access in ("person", "owner") or getattr(self, "person", False) is True

    @property
    def as_owner(self) -> bool:
        """Whether this call needs the owner's right. Some operations let an argument choose that."""
        return self.access == "owner"

    @property
    def is_write(self) -> bool:
        """Whether this call may change anything. Some operations let an argument choose that."""
        return self.writes

    @property
    def only_reads(self) -> bool:
        """Whether this call needs no membership and changes nothing."""
        return self.access == "reader" and not self.is_write

    @property
    def room_ref(self) -> str:
        """The room that this call names, or "" if the operation takes none."""
        return getattr(self, "room", "")

    @property
    def wait_seconds(self) -> float:
        """How long this call may wait."""
        return getattr(self, "timeout", 0)

    @property
    def attaches_paths(self) -> bool:
        """Whether it names files, which the client must upload first."""
        return bool(getattr(self, "files", None))

    @property
    def destination(self) -> str:
        """The site that this call names, or "" for the default one."""
        return split_room(self.room_ref)[1]

    @property
    def joining(self) -> Joining:
        return Joining()


def all_operations() -> list[type[Op[Any]]]:
    """By module, and in the order of their declarations."""
    import_all(__name__)
    return sorted(Op.__subclasses__(), key=lambda op: op.__module__)


@contextmanager
def checking() -> Iterator[None]:
    """Turn a failure to encode, decode or convert arguments into the refusal that it deserves."""
    try:
        yield
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        code: Code = "too_large" if "of length <=" in problem else "invalid"
        message = f"{problem[:200]}."
        if where:  # msgspec has closed its quote
            message = f"`{where} is wrong. {message}"
        raise BusError(code, message, "Correct that argument and try again.") from None
    except UnicodeError:
        raise BusError("invalid", "Some text is not valid UTF-8.", "Send it as UTF-8.") from None
    except (msgspec.DecodeError, RecursionError):
        raise BusError("invalid", "The request is not well-formed JSON.", "Correct it.") from None


def check_body(text: str, what: str = "body") -> None:
    if not text or text.isspace():
        raise BusError("invalid", f"The {what} is empty.", "Give some text.")
    with checking():
        size = len(text.encode())
    if size > limits.BODY_BYTES:
        problem = f"The {what} is {size:,} bytes; the limit is {limits.BODY_BYTES:,}."
        raise BusError("too_large", problem, ATTACH_IT)


def check_depth(value: object, what: str) -> None:
    """What is stored must be shallow enough for every later reader to parse."""
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        nests = [each for each in level if isinstance(each, dict | list)]
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    if level:
        raise BusError(
            "too_large", f"The {what} is nested more than {limits.JSON_DEPTH} deep.", "Flatten it."
        )


def check_metadata(metadata: dict[str, Any] | None) -> None:
    if not metadata:
        return
    check_depth(metadata, "metadata")
    if len(msgspec.json.encode(metadata)) > limits.METADATA_BYTES:
        problem = f"The metadata is past its limit of {limits.METADATA_BYTES:,} bytes."
        raise BusError("too_large", problem, "Move some of it into the body.")
