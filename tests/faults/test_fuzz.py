"""Whatever reaches a parser of ours gives a value or a BusError."""

import json
import random
import re
import zlib
from base64 import urlsafe_b64encode
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect

from natsbus import BusError
from natsbus.coordinator.gate.access import HANDLERS
from natsbus.hub.auth.invites import Invitation, parse_url, read_invitation
from natsbus.packets.survey import parse
from natsbus.protocol.errors import Code
from natsbus.protocol.wire import TOKEN, command_subject, split_room
from natsbus.rules import glob_syntax, globs
from natsbus.rules.packet_format import checked, file_location, written
from tests.faults.evidence import gather
from tests.faults.mangle import JUNK, NUMBERS, TEXTS, altered, mangled
from tests.faults.wire import Wire, code
from tests.support.rooms import gather_in

PACKET = {
    "packet_id": "cross-talk-1",
    "created_at": "2026-03-04T12:00:00Z",
    "sender": "a",
    "recipient": "b",
    "task_id": "T-1",
    "summary": "Done",
    "status": "done",
    "risk": "low",
    "proof": ["a.py"],
    "more": {"a": 1},
}
INVITATION = Invitation(
    site="lab",
    name="b",
    id="c",
    urls=("tls://127.0.0.1:1",),
    expires_at=datetime(2030, 1, 1, tzinfo=UTC),
    ca="d",
    jwt="e",
    seed="SU" + "A" * 56,
)


def value_of(kind, dice, rooms):
    """Mostly of the declared type, so that it gets as far as the handler."""
    if dice.random() < 0.02:
        return dice.choice(JUNK)
    match kind:
        case inspect.Metadata():
            return value_of(kind.type, dice, rooms)
        case inspect.UnionType():
            return value_of(dice.choice(kind.types), dice, rooms)
        case inspect.StructType():
            given = [field for field in kind.fields if field.required or dice.random() < 0.3]
            values = {field.name: value_of(field.type, dice, rooms) for field in given}
            likely = {"room": dice.choice(rooms), "role": "builder", "packet": PACKET | {"sender": "a"}}
            return values | {k: v for k, v in likely.items() if k in values and dice.random() < 0.9}
        case inspect.LiteralType():
            return dice.choice(kind.values)
        case inspect.ListType() | inspect.VarTupleType():
            return [value_of(kind.item_type, dice, rooms) for _ in range(dice.randrange(3))]
        case inspect.DictType():
            return {dice.choice(TEXTS): dice.choice(JUNK + NUMBERS)}
    plain = {inspect.StrType: TEXTS, inspect.IntType: NUMBERS, inspect.FloatType: NUMBERS}
    return dice.choice(plain.get(type(kind), [True, False]))


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.slow)])
async def test_no_request_faults_the_coordinator_or_spoils_the_log(hub, rounds):
    dice, wire, answers = random.Random(rounds), await Wire.of(hub), Counter()
    # The hub's own operations stay out, since they change credentials and dial addresses.
    served = {v: op for v, (op, f, _) in HANDLERS.items() if f.__module__.startswith("natsbus.coordinator.")}
    types = {verb: inspect.type_info(op) for verb, op in sorted(served.items())}
    for round_ in range(rounds):
        kinds = ("chat", "topic", "pair")
        rooms = [(await gather_in(hub, "a", "b", kind=kind, new=True))[0] for kind in kinds]
        await hub.bus().task(rooms[2], "work")
        for n, verb in enumerate(dice.choices([*types], [0.1 if v == "delete" else 1 for v in types], k=400)):
            args = value_of(types[verb], dice, rooms)
            request = {"id": f"{round_}.{n}", "as": dice.choice(["a", "a", "b", "b", dice.choice(TEXTS)])}
            request |= {"view": dice.choice(["cli", "mcp"]), "page": dice.choice([2048, 8192]), "args": args}
            if "timeout" in served[verb].__struct_fields__:
                data = json.dumps(
                    request | {"args": (args if isinstance(args, dict) else {}) | {"timeout": 0}}
                ).encode()
            else:
                data = altered(request, dice) if dice.random() < 0.2 else json.dumps(request).encode()
            answer = await wire.raw(f"owner.{verb}", data)
            assert code(answer) in (None, *set(get_args(Code)) - {"unconfirmed", "unavailable"}), (
                verb,
                data[:600],
                answer,
            )
            answers[code(answer)] += 1
    assert answers[None] > answers.total() / 5, "too few got past the checks to show anything"
    found = await gather(hub.store, hub.bus(), 30)
    assert found.buckets == found.replayed == found.rebuilt


@pytest.mark.parametrize("verb", ["send", "open"])
async def test_metadata_that_is_accepted_can_be_read_back_however_deep_it_is(hub, verb):
    room, a = await gather_in(hub, "a", kind="topic")
    wire, args = (
        await Wire.of(hub),
        {"send": f'"room": "{room}", "body": "b"', "open": '"subject": "deep"'}[verb],
    )
    for depth in (5, 30, 100, 300, 600, *range(900, 1000, 3), 2000):
        nested = "[" * depth + "]" * depth
        request = f'{{"id": "{depth}", "as": "a", "args": {{{args}, "metadata": {{"a": {nested}}}}}}}'
        assert code(await wire.raw(verb, request.encode())) in (None, "invalid", "too_large"), depth
    await hub.restart_coordinator()
    assert (await a.recap(room)).head + len((await a.rooms()).rooms) > 1


@pytest.mark.parametrize(
    "line",
    [
        b"PUB {subject} {inbox}.\xff 2\r\n{}\r\n",
        b"PUB {subject}\xff {inbox}.1 2\r\n{}\r\n",
        b"PUB {subject} {inbox}.1\x0b2 2\r\n{}\r\n",
        b"PUB {subject} {inbox}." + b"x" * 3990 + b" 2\r\n{}\r\n",
        b"HPUB {subject} {inbox}.1 3 5\r\n\xff\0\xff{}\r\n",
        b"HPUB {subject} {inbox}.1 8 10\r\nNATS/1.0{}\r\n",
        b"HPUB {subject} {inbox}.1 16 18\r\nNATS/1.0 \xff\xff\xff\r\n\r\n{}\r\n",
    ],
    ids=["reply", "subject", "space", "long", "header", "short header", "status"],
)
async def test_a_strange_line_from_one_machine_ends_nobody_elses_call(hub, machines, line):
    room, _ = await gather_in(hub, "a")
    wire, mine = await Wire.of(hub, hub.admit(machines("laptop"))), await Wire.of(hub)
    line = line.replace(b"{subject}", wire.subject("wait").encode()).replace(b"{inbox}", wire.inbox.encode())
    await wire.connection._send_command(line)
    await wire.connection.flush()
    await wire.connection.flush()
    assert (await mine.ask("send", "one try", "a", room=room, body="fine"))["seq"] == 1


@given(st.lists(st.sampled_from([*TEXTS[:-5], "lab", "room"]) | st.text(max_size=3), max_size=5).map("".join))
def test_a_room_reference_puts_only_a_safe_token_in_the_subject(reference):
    with suppress(BusError):
        room, site = split_room(reference)
        assert "@" not in room
        assert re.fullmatch(rf"natsbus\.cmd\.({TOKEN})?\.a\.b\.send", command_subject(site, "a", "b", "send"))


GLOBS = st.text("ab./\\*?[]!^- İ\0:", max_size=8)


@given(GLOBS, GLOBS, GLOBS)
def test_globs_stay_inside_the_repository_and_overlap_where_they_share_a_file(one, other, path):
    for cleaned in ([one, other, path], [one, "**", path], [one, one, one]):
        with suppress(BusError):
            first, second = (glob_syntax.alternatives(glob_syntax.clean(glob))[0] for glob in cleaned[:2])
            file = glob_syntax.clean_path(cleaned[2])
            assert not first.startswith("/") and ".." not in first.split("/")
            shared = globs.covers(first, file) and globs.covers(second, file)
            assert globs.overlap(first, second) == globs.overlap(second, first) >= shared


def test_a_damaged_invite_is_refused_or_names_nothing_unsafe():
    dice, read = random.Random(1), 0
    for _ in range(3000):
        packed = urlsafe_b64encode(zlib.compress(altered(msgspec.to_builtins(INVITATION), dice)))
        line = dice.choice([b"natsbus-invite-" + packed, mangled(INVITATION.line("invite").encode(), dice)])
        with suppress(BusError):
            invitation = read_invitation(line.decode(errors="surrogateescape"), "invite")
            assert all(
                re.fullmatch(TOKEN, token) for token in (invitation.site, invitation.name, invitation.id)
            )
            assert invitation.expires_at < datetime.max.replace(tzinfo=UTC)
            read += 1
        with suppress(BusError):
            host, port = parse_url(mangled(b"tls://[::1]:42", dice).decode(errors="replace"), 1)
            assert re.fullmatch(r"[\w.:-]+", host) and 0 < port < 65536
    assert read > 100


def test_a_damaged_packet_is_refused_or_reads_back_as_it_was_written():
    dice, read = random.Random(1), 0
    for _ in range(3000):
        try:
            packet = checked(parse(altered(PACKET, dice)))
        except BusError:
            continue
        assert [written(parse(line)) for line in written(packet).splitlines()] == [written(packet)]
        assert not packet.packet_id or re.fullmatch(r"\d{8}/[\w.-]+", "/".join(file_location(packet)))
        read += 1
    assert read > 100
