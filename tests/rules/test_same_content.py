"""A repeat is known by its entry, so nothing else in the log depends on what was said."""

import pytest

from natsbus.coordinator.storage.replay import lost_entry
from natsbus.protocol.ops.board import Backlog
from natsbus.protocol.ops.packets import Packet, SendPacket
from natsbus.protocol.ops.talk import Send
from natsbus.protocol.ops.teams import Delegate, GiveTask, Handoff
from natsbus.rules import backlog, messages, packets, redaction, tasks
from natsbus.rules.events import EntryPosted
from natsbus.rules.keys import Posted
from tests.rules.world import World


def packet(text, **fields):
    return Packet(recipient="b", task_id="t", summary=text, **fields)


IMPORTED = {"packet_id": "cross-talk-1", "sender": "c", "created_at": "2027-01-01T00:00:00Z"}
COMMANDS = {
    "send": lambda text: ("a", messages.send, Send("room", text, key="k"), 0),
    "task": lambda text: ("user", tasks.give, GiveTask("room", text, key="k")),
    "backlog": lambda text: ("a", backlog.change, Backlog("room", action="add", content=text, key="k")),
    "packet": lambda text: ("a", packets.send, SendPacket("room", packet(text), key="k")),
    "import": lambda text: ("a", packets.send, SendPacket("room", packet(text, **IMPORTED))),
    "delegate": lambda text: ("a", tasks.delegate, delegation(text)),
    "handoff": lambda text: (
        "a",
        tasks.handoff,
        Handoff(room="room", role="builder", next_role="user", message=text, task_id="t1"),
    ),
}


def delegation(text, next_role="builder", **fields):
    return Delegate(room="room", role="builder", next_role=next_role, message=text, key="k", **fields)


def working():
    world = World("pair")
    world.join("a", "builder")
    world.do("user", tasks.give, GiveTask("room", "work", role="builder"))
    world.do("a", tasks.take, "builder")
    return world


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_repeat_is_known_and_a_redacted_log_lets_no_guess_be_tested(command):
    logs = []
    for text in ("one", "two"):
        world = working()
        assert world.do(*command(text)) == Posted(2)
        assert world.do(*command(text)) == Posted(2, duplicate=True)
        assert world.do(*command("other")).code == "conflict"
        world.log = redaction.redacted(world.log, 2)
        logs.append(world.log)
        assert world.do(*command("other")) == Posted(2, duplicate=True)
    assert logs[0] == logs[1]
    world.log = [EntryPosted(lost_entry(2, None))]
    assert world.do(*command("other")) == Posted(2, duplicate=True)


@pytest.mark.parametrize("change", [{"next_role": "any"}, {"after": ["t1"]}])
def test_a_part_under_a_used_key_must_have_the_same_role_and_dependencies(change):
    world = working()
    world.do("a", tasks.delegate, delegation("part"))
    assert world.do("a", tasks.delegate, delegation("part", **change)).code == "conflict"


def said(**fields):
    return "user", messages.send, Send("room", "text", key="k", **fields), 0


def given(**fields):
    return "user", tasks.give, GiveTask("room", "text", key="k", **fields)


def noted(**fields):
    return "user", backlog.change, Backlog("room", action="add", content="text", key="k", **fields)


def test_a_key_covers_all_that_its_command_says():
    commands = [said(), said(to="a"), said(type="question"), said(reply_to=1), said(metadata={"a": 1})]
    commands += [given(), given(role="any"), given(now=True), given(after=["t1"]), noted(), noted(priority=3)]
    for first in commands:
        world = working()
        assert world.do(*first) == Posted(2)
        for second in commands:
            outcome = world.do(*second)
            assert outcome == Posted(2, duplicate=True) if second is first else outcome.code == "conflict"
