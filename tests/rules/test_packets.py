"""Properties of the packet rules and of the packet format."""

from contextlib import suppress
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from natsbus import BusError
from natsbus.packets.surfaces import inbox_line
from natsbus.packets.survey import parse
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.packets import AckPacket, Packet, SendPacket
from natsbus.rules import members, packets, seq_index
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.events import EntryPosted, RoomOpened
from natsbus.rules.kinds import Kind
from natsbus.rules.packet_format import ID, checked, file_name_part, written

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)
NAMES = ("a", "A", "a2")


class NoFacts(dict):
    def __contains__(self, key):
        return True

    def __missing__(self, key):
        return None


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES) | st.integers(0, 9)), max_size=25))
def test_within_one_instant_ids_differ_and_pending_is_what_was_not_acknowledged(moves):
    room = replace(RoomOpened("r", "shop", Kind("topic"), "", NOW).room(), head=seq_index.BLOCK - 4)
    decision = Decision(room, Actor(), NOW, Attendance(), NoFacts())
    sent, owed = [], {name: [] for name in NAMES}
    for name, target in moves:
        decision.actor = Actor(name, "desk")
        members.join(decision, Joining(), "token", 0)
        if isinstance(target, str):
            packets.send(decision, SendPacket("r", Packet(recipient=target, task_id="T", summary="s")))
            entry = next(event.entry for event in reversed(decision.events) if isinstance(event, EntryPosted))
            sent.append((entry.seq, parse(entry.body).packet_id))
            owed[target].append(entry.seq)
        elif target < len(sent):
            with suppress(BusError):
                packets.ack(decision, AckPacket("r", sent[target][1]))
            owed[name] = [seq for seq in owed[name] if seq != sent[target][0]]
    assert len({packet_id for _, packet_id in sent}) == len(sent)
    for name in NAMES:
        index = packets.pending_index(name)
        blocks = decision.facts.get(index) or ()
        assert [seq for block in blocks for seq in decision.facts[f"{index}.{block}"]] == owed[name]


@given(st.text(st.sampled_from('a |\\\r\n\x0b\x85\u2028"') | st.characters(codec="utf-8")))
def test_any_text_stays_on_its_line_and_reads_back(text):
    packet = checked(Packet(recipient="b", task_id="T", summary=f"s{text}", why=text, proof=(text,)))
    assert len(written(packet).splitlines()) == len(inbox_line(packet).splitlines()) == 1
    assert len(inbox_line(packet).split(" | ")) == 4
    assert parse(written(packet)) == parse(written(packet, indent=2).encode()) == packet


@given(st.text())
def test_any_name_makes_a_safe_id(text):
    assert ID.fullmatch(f"cross-talk-{file_name_part(text)}-{file_name_part(text)}-abcdef-20260304T120000Z")
    assert ".." not in file_name_part(text) and not file_name_part(text).startswith(".")
