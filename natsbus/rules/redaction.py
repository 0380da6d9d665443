"""Taking an entry's text and files away, while all that refers to the entry keeps working."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import json
from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.claims import PathClaim
from natsbus.protocol.ops.packets import Packet
from natsbus.rules import attachments, questions
from natsbus.rules.decision import Decision
from natsbus.rules.events import EntryPosted, Event, FactNoted, MemberJoined, StateChanged
from natsbus.rules.packet_format import written
from natsbus.rules.packets import stored_packet
from natsbus.rules.repeats import ErasedText
from natsbus.rules.state import Member, Room
from natsbus.rules.team_events import ClaimsChanged

MARKER = "[redacted]"


def marker_of(entry: Entry) -> Entry:
    """What stays of an entry: all that the rules count or follow, and no free text."""
    marker = replace(entry, redacted=True, key="", files=())
    if entry.kind == "packet":
        return replace(marker, body=written(_bare_packet(stored_packet(entry))))
    label = "" if entry.kind == "message" and entry.type != "question" else entry.type
    return replace(marker, body=MARKER, type=label, metadata=None)


def _bare_packet(packet: Packet) -> Packet:
    return Packet(
        packet_id=packet.packet_id,
        session_id=packet.session_id,
        codename=packet.codename,
        created_at=packet.created_at,
        sender=packet.sender,
        recipient=packet.recipient,
        task_id=packet.task_id,
        summary=MARKER,
        status=packet.status,
        risk=packet.risk,
    )


def texts_of(entry: Entry) -> set[str]:
    """The texts that redacting an entry erases, but for its label, which is often an everyday word."""
    return set(_texts(entry)) - set(_texts(marker_of(entry)))


def _texts(entry: Entry) -> Iterator[str]:
    body = json.decode(entry.body) if entry.kind == "packet" else entry.body
    return _strings([body, entry.key, entry.metadata, [file.name for file in entry.files]])


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def reasons_in(events: Iterable[Event]) -> set[str]:
    """The reasons for a pause or a close. Each is also in the room's state, and in a later archiving."""
    return {event.reason for event in events if isinstance(event, StateChanged) and event.reason}


def redacted(events: list[Event], seq: int) -> list[Event]:
    """One command's events without the text of an entry. A reason goes from every entry that repeats it."""
    body = next((e.entry.body for e in events if isinstance(e, EntryPosted) and e.entry.seq == seq), None)
    if body is None:
        return events
    reasons = {reason for reason in reasons_in(events) if reason.strip() and reason.strip() in body}

    def marked(event: Event) -> Event:
        if not isinstance(event, EntryPosted):
            return event
        entry = event.entry
        if entry.seq == seq or any(reason.strip() in entry.body for reason in reasons):
            return replace(event, entry=marker_of(entry))
        return event

    return without_reasons(map(marked, events), reasons)


def without_reasons(events: Iterable[Event], reasons: Collection[str]) -> list[Event]:
    return [
        replace(event, reason="") if isinstance(event, StateChanged) and event.reason in reasons else event
        for event in events
    ]


def without_repeats(events: Iterable[Event], erased: ErasedText) -> list[Event]:
    """These events without the claims' reasons and the members' model labels that repeat erased text."""

    def bare(event: Event) -> Event:
        if isinstance(event, ClaimsChanged):
            return replace(event, granted=_bare_claims(event.granted, erased))
        if isinstance(event, MemberJoined):
            return replace(event, member=_bare_member(event.member, erased))
        return event

    return list(map(bare, events))


def bare_room(room: Room, erased: ErasedText, reasons: Collection[str]) -> Room:
    """A room's state without what repeats erased text, and without these reasons."""
    return replace(
        room,
        reason="" if room.reason in reasons else room.reason,
        members={name: _bare_member(member, erased) for name, member in room.members.items()},
        claims=_bare_claims(room.claims, erased),
    )


def _bare_claims(claims: Iterable[PathClaim], erased: ErasedText) -> tuple[PathClaim, ...]:
    return tuple(replace(each, reason="") if erased.is_repeated_in(each.reason) else each for each in claims)


def _bare_member(member: Member, erased: ErasedText) -> Member:
    return replace(member, model="") if erased.is_repeated_in(member.model) else member


def note_redaction(
    decision: Decision, seqs: Iterable[int], erased: ErasedText, reasons: Collection[str]
) -> None:
    """Record that these entries are redacted, and drop their files, open questions and repeats.

    Where there is text to erase it always emits, so that no record which holds the text is the log's last.
    """
    for seq in seqs:
        if upload := decision.fact(attachments.upload_of(seq), str):
            decision.emit(FactNoted(attachments.upload_of(seq)))
            decision.emit(FactNoted(attachments.entry_of(upload)))
        if erased or not decision.fact(f"redacted.{seq}", bool):
            decision.emit(FactNoted(f"redacted.{seq}", True))
        if questions.find(decision.room, seq):
            text = f"Question {seq} was redacted, and is withdrawn."
            decision.post("notice", text, settles=(seq,), type="withdrawn", reply_to=seq)
    room = decision.room
    bare = bare_room(room, erased, reasons)
    for name, member in bare.members.items():
        if member != room.members[name]:
            decision.emit(MemberJoined(member))
    for holder in sorted({claim.holder for claim in set(bare.claims) - set(room.claims)}):
        held = tuple(claim for claim in bare.claims if claim.holder == holder)
        decision.emit(ClaimsChanged(holder, decision.now, granted=held))
    if bare.reason != room.reason:
        decision.emit(StateChanged(room.state, decision.now, "", room.passed_over))
