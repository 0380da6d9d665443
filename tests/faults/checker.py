"""Reads a run's history beside its log, and yields each broken promise as `(promise, detail)`.

It counts caps, votes, tasks and overlaps for itself, and takes nothing from the rules but the events.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from math import inf

from natsbus.rules.events import (
    CapExtended,
    EntryPosted,
    MemberJoined,
    MemberLeft,
    RoomOpened,
    StateChanged,
    VoteCast,
)
from natsbus.rules.redaction import MARKER
from natsbus.rules.team_events import ClaimsChanged, TaskMoved
from tests.faults.erasing import SECRET
from tests.faults.evidence import events_of
from tests.faults.plan import FILES_OF


def check(plan, history, evidence):
    rooms = {room: events_of(records) for room, records in evidence.logs.items()}
    # Conversations end with no ballot, and their asks are in no journal, so they have a check of their own.
    conversations = [rooms.pop(room) for room in list(rooms) if rooms[room][0].between]
    entries = {
        room: [e.entry for e in events if isinstance(e, EntryPosted)] for room, events in rooms.items()
    }
    found = [*_reuse(history, entries), *_erased(history, evidence), *confidences(history, conversations)]
    if history.restores:
        history = _without_undone(history, rooms, entries)
    found += [*_effects(history, rooms), *_real_time(history), *_pages(history, entries)]
    found += [each for backup in history.backups for each in _backup(history, backup)]
    found += [*_reached(plan, history, entries[plan.topic]), *_buckets(evidence)]
    found += [("no surprise", surprise) for surprise in history.surprises]
    for room, events in rooms.items():
        found += [
            (promise, f"{room}: {detail}") for promise, detail in _numbering(history, evidence.logs[room])
        ]
        for rule in (_caps, _ballots, _tasks, _claims):
            found += [(promise, f"{room}: {detail}") for promise, detail in rule(events)]
    return found


def _without_undone(history, rooms, entries):
    """The history without the commands that a restore undid, and without their entries in the pages."""
    effects = _effects_by_token(rooms)
    commands = {
        token: command
        for token, command in history.commands.items()
        if token in effects or not history.may_be_undone(command.began, command.ended)
    }
    # A send that a restore undid before it was confirmed is stored again by its retry, under another seq.
    lasting = {token for token, each in commands.items() if not history.may_be_undone(each.began, each.ended)}
    pages = defaultdict(list)
    for (room, member), given in history.pages.items():
        seqs = {entry.seq for entry in entries[room]}
        for page in given:
            kept = [(seq, body) for seq, body in page if seq in seqs or body in lasting]
            pages[room, member] += [kept] if kept else []
    surprises = [each for each in history.surprises if "There is no task" not in each]
    return replace(history, commands=commands, pages=pages, surprises=surprises)


def _text(body):
    """A reader may have been given a secret, or the marker that has since replaced it."""
    return MARKER if body.startswith(SECRET) else body


def _reuse(history, entries):
    """A seq means one text to every sender and reader and in the log, even where a restore undid it."""
    uses = [(room, entry.seq, entry.body) for room, its in entries.items() for entry in its]
    uses += [(c.room, c.seq, c.token) for c in history.commands.values() if c.seq]
    uses += [(each.room, each.seq, each.secret) for each in history.erasures if each.seq]
    uses += [(room, *entry) for (room, _), pages in history.pages.items() for page in pages for entry in page]
    texts = defaultdict(set)
    for room, seq, body in uses:
        texts[room, seq].add(_text(body))
    for (room, seq), found in texts.items():
        if len(found) > 1:
            yield "no seq twice", f"entry {seq} of {room} was each of {sorted(found)}"


def _erased(history, evidence):
    for secret, file in evidence.leaks:
        yield "erased means gone", f"{file} holds {secret}"
    for erasure in history.erasures:
        if not erasure.seq and erasure.room in evidence.logs:
            yield "erased means gone", f"the log holds the room of {erasure}"
        for backup in history.backups:
            is_later = erasure.ended < backup.began and not history.may_be_undone(
                erasure.began, erasure.ended
            )
            if is_later and erasure.secret in backup.secrets:
                yield "erased means gone", f"a later backup holds {erasure}"


def confidences(history, conversations):
    """Nobody saw what is private, and an agent got a colleague's ask only once its person had allowed it."""
    noted = history.confidences
    for (viewer, text), at in noted.sightings.items():
        if viewer == "stranger" or (viewer == "bob" and text.startswith("own")):
            yield "private stays private", f"{viewer} was shown {text}"
        elif viewer == "guarded" and text.startswith("held") and at < noted.allowed.get(text, inf):
            yield "held is not delivered", f"its agent was shown {text} before it was allowed"
    posted = (event.entry for events in conversations for event in events if isinstance(event, EntryPosted))
    delivered = Counter(entry.body.split()[-1] for entry in posted if entry.kind == "message")
    for text, times in delivered.items():
        if text.startswith("held") and text not in noted.allowed:
            yield "held is not delivered", f"{text} is a message in the log, and was never allowed"
        if times > 1:
            yield "at most once", f"{text} is in the log {times} times"


def _backup(history, backup):
    """It holds each message that was confirmed before it began, no log with a hole, and each entry's file."""
    held = set()
    for room, records in backup.logs.items():
        if [record.number for record in records] != list(range(1, len(records) + 1)):
            yield "a backup is whole", f"{room} has {len(records)} records, of {records[-1].number}"
        for entry in (entry for record in records for entry in record.entries()):
            held.add((room, entry.seq))
            if entry.files and entry.body not in backup.secrets_in_files:
                yield "a backup is whole", f"entry {entry.seq} of {room} lacks its file"
    for command in history.commands.values():
        if command.seq and command.ended < backup.began and (command.room, command.seq) not in held:
            yield "a backup is whole", f"it lacks {command}"


def _effects_by_token(rooms):
    effects = defaultdict(list)
    for room, events in rooms.items():
        for before, event in pairwise([None, *events]):
            if isinstance(event, EntryPosted) and not event.entry.person and event.entry.kind != "notice":
                effects[event.entry.body].append((room, event.entry.seq))
            elif isinstance(event, ClaimsChanged) and event.granted and not _is_inherited(before, event):
                effects[event.granted[0].reason].append((room, 0))
    return effects


def _is_inherited(before, granting):
    """Whoever takes over a lapsed task gets its holder's claims, with their reasons, in the same decision."""
    return isinstance(before, ClaimsChanged) and bool(before.released) and before.at == granting.at


def _effects(history, rooms):
    effects = _effects_by_token(rooms)
    for token in effects.keys() - history.commands.keys():
        yield "nothing invented", f"nobody sent {token!r}"
    for token, command in history.commands.items():
        had = effects[token]
        if len(had) > 1:
            yield "at most once", f"{command} took effect at {had}"
        elif command.outcome == "refused" and had:
            yield "refused means no effect", f"{command} took effect at {had}"
        elif (
            command.outcome == "confirmed" and not had and command.kind != "vote"
        ):  # it may have voted before
            yield "confirmed means stored", f"{command} is not in the log"
        elif command.seq and had != [(command.room, command.seq)]:
            yield "one order", f"{command} is at {had}"


def _real_time(history):
    """A message that was confirmed before another was begun comes before it."""
    sends = sorted((c for c in history.commands.values() if c.seq), key=lambda c: c.seq)
    latest = {}  # of the messages so far in each room, the one that was begun last
    for command in sends:
        before = latest.setdefault(command.room, command)
        if command.ended < before.began:
            yield "one order", f"{command} was confirmed before {before} was begun"
        latest[command.room] = max(before, command, key=lambda c: c.began)


def _pages(history, entries):
    """Each page is a run of the member's entries in the log's order, which may repeat but never skips."""
    for (room, member), pages in history.pages.items():
        own = [(e.seq, _text(e.body)) for e in entries[room] if _is_for(e, member)]
        places, reached = {entry: n for n, entry in enumerate(own)}, 0
        for given in pages:
            page = [(seq, _text(body)) for seq, body in given]
            start = places.get(page[0], len(own))
            if page != own[start : start + len(page)]:
                yield "one order", f"{member} was given {page[:5]} in {room}, which is not what the log holds"
            elif start > reached:
                yield "reaches each recipient", f"{member} was never given {own[reached]} in {room}"
            reached = max(reached, start + len(page))


def _reached(plan, history, entries):
    for agent in plan.agents.values():
        got = {seq for page in history.pages[plan.topic, agent.member] for seq, _ in page}
        if missing := [e.seq for e in entries if _is_for(e, agent.member) and e.seq not in got]:
            yield "reaches each recipient", f"{agent.member} lacks {len(missing)}, first {missing[:5]}"


def _is_for(entry, member):
    return entry.sender != member and entry.to in ("", member)


def _numbering(history, records):
    """Seqs rise by one, but for a gap at each restore. A cluster begins with a restore."""
    seqs = [0, *(entry.seq for record in records for entry in record.entries())]
    gaps = tuple((before, after - 1) for before, after in pairwise(seqs) if after != before + 1)
    if gaps != records[-1].gaps or sum(before > 0 for before, _ in gaps) > len(history.restores):
        yield "one order", f"its seqs skip {gaps}, and its last record says {records[-1].gaps}"


def _caps(events):
    cap, messages, closed = None, 0, False
    for event in events:
        match event:
            case RoomOpened(kind=kind):
                cap = kind.hard_cap
            case CapExtended():
                cap += 20
            case StateChanged(state):
                closed = state == "closed"
            case EntryPosted(entry) if entry.kind == "message":
                messages += 1
                if closed or (cap and messages > cap):
                    yield "no cap passed", f"message {messages} is past a cap of {cap}, or after the close"


def _ballots(events):
    """Nobody goes stale in a run, so a ballot needs every member."""
    members, votes = set(), {"close": set(), "extend": set()}
    for event in events:
        match event:
            case MemberJoined(member):
                members.add(member.name)
            case MemberLeft(name):
                members.discard(name)
            case VoteCast(name, motion):
                votes[motion].add(name)
            case EntryPosted(entry) if entry.kind == "message":
                votes = {motion: voters - {entry.sender} for motion, voters in votes.items()}
            case CapExtended() | StateChanged("closed"):
                motion = "extend" if isinstance(event, CapExtended) else "close"
                if missing := members - votes[motion]:
                    yield "no ballot short", f"{motion} passed without {sorted(missing)}"
                votes[motion] = set()


def _tasks(events):
    holders, completed = {}, Counter()
    for event in events:
        match event:
            case TaskMoved(task) if task.status == "working":
                holders[task.seq] = task.holder
            case EntryPosted(entry) if entry.type == "handoff":
                completed[entry.reply_to] += 1
                if completed[entry.reply_to] > 1 or holders.get(entry.reply_to) != entry.sender:
                    yield "each task once", f"t{entry.reply_to} was completed again, or not by its holder"


def _claims(events):
    held = {}
    for event in events:
        if isinstance(event, ClaimsChanged):
            for glob in event.released:
                held.pop((event.holder, glob), None)
            for new in event.granted:
                for old in held.values():
                    rival = old.holder != new.holder and old.expires_at > event.at
                    if rival and FILES_OF[old.glob] & FILES_OF[new.glob] and not (old.shared and new.shared):
                        yield "claims never overlap", f"{new} was granted over {old}"
                held[new.holder, new.glob] = new


def _buckets(evidence):
    replayed, absent = evidence.replayed, object()
    for promise, values in (("KV equals replay", evidence.buckets), ("KV is rebuilt", evidence.rebuilt)):
        for key in replayed.keys() | values.keys():
            if values.get(key, absent) != replayed.get(key, absent):
                yield promise, f"{key} holds {values.get(key, 'nothing')}, not {replayed.get(key, 'nothing')}"
