"""Finding what was said."""

from datetime import UTC, date, datetime, time, tzinfo
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.entries import EntryKind
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Line, Name, Op, Result, RoomRef
from natsbus.protocol.views import AsCommand, AsTool

QUERY_CHARS = 1000
HITS = 200

Mode = Literal["words", "semantic", "hybrid"]


class Hit(Struct, kw_only=True, omit_defaults=True):
    room: str
    seq: int
    sender: str
    snippet: str  # one line of plain text, with "…" where the body goes on
    at: datetime
    kind: EntryKind | str = "message"
    type: str = ""
    person: bool = False  # the reader's own person posted this
    by: str = ""  # the person who posted this, if one did
    human: bool = False  # an agent relays its person's words

    # With `details`
    subject: str = ""  # the room's
    marks: tuple[tuple[int, int], ...] = ()  # where each match starts and ends in `snippet`, in code points
    score: float = 0  # higher is better; it compares only within one result

    # With `bodies`
    body: str = ""
    truncated: bool = False  # `body` stops short, since the whole would not fit the result


class Found(Result):
    results: list[Hit]
    mode: Mode | str  # the one that was used
    more: bool = False  # there are further hits, past the limit or the result's size
    fell_back: str = ""  # why words were used in place of the mode that was asked for
    partial: bool = False  # the index is behind or the query ran out of time, so hits may be missing


class Search(Op[Found], frozen=True):
    """Find what was said in any room, best first. Text is literal; every word or "phrase" must occur."""

    verb = "search"
    access = "reader"
    command = AsCommand(
        "search",
        "Talk",
        "search src/auth/token.py --sender backend --since 2026-03-01",
        arguments="query",
        options="room sender type since until mode limit bodies details",
    )
    tool = AsTool(
        "search",
        "query room sender type since until mode",
        "reads",
        help={"query": "", "sender": "", "type": "", "since": "ISO date", "until": "ISO date", "mode": ""},
    )

    query: Annotated[str, Meta(max_length=QUERY_CHARS, description='Words, paths or a "quoted phrase".')]
    room: RoomRef = ""
    sender: Annotated[Name, Meta(description="Only what this member wrote.")] = ""
    type: Annotated[Line, Meta(description="Only this label or kind, such as question or task.")] = ""
    since: Annotated[Line, Meta(description="From this date or time, such as 2026-03-01.")] = ""
    until: Annotated[Line, Meta(description="Through this date or time.")] = ""
    mode: Annotated[Mode, Meta(description="Match by words, by meaning or by both.")] = "words"
    limit: Annotated[int, Meta(ge=1, le=HITS, description="The most hits to return.")] = 20
    details: Annotated[bool, Meta(description="Add each hit's subject, marks and score.")] = False
    bodies: Annotated[bool, Meta(description="Add each hit's whole body.")] = False

    def __post_init__(self) -> None:
        if not self.query.strip():
            raise BusError("invalid", "The query is empty.", "Give some words to find.")
        since, until = self.period()
        if since and until and since > until:
            raise BusError("invalid", "`since` is later than `until`.", "Swap them.")

    def period(self, zone: tzinfo | None = UTC) -> tuple[datetime | None, datetime | None]:
        """Its first and last moment. `zone` is for those that name none; None is this machine's."""
        return _moment(self.since, time.min, zone), _moment(self.until, time.max, zone)


def _moment(text: str, time_of_day: time, zone: tzinfo | None) -> datetime | None:
    if not (text := text.strip().upper()):
        return None
    try:
        if len(text) <= len("2026-03-01"):
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        else:
            moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        problem = f"{text!r} is not a date or a time."
        raise BusError("invalid", problem, "Write it as 2026-03-01 or 2026-03-01T14:30+01:00.") from None
