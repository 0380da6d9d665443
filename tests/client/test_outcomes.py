"""An unanswered call is `unconfirmed` if it may have had an effect, even where it is safe to repeat."""

import pytest

from natsbus.client.bus import Bus
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.protocol.ops.compat_agent_bus import Mark
from tests.support.agents import listed
from tests.support.rooms import gather_in, refused


@pytest.fixture
def lose_answers(monkeypatch):
    """From the call on, the coordinator serves each request and then stays silent, as if frozen."""

    async def silence(*_):
        pass

    def start(*buses: Bus):
        monkeypatch.setattr(Dispatcher, "_reply", silence)
        for bus in buses:
            bus.patience = 0.2

    return start


async def test_a_redaction_that_was_not_answered_is_unconfirmed(hub, lose_answers, monkeypatch):
    room, a = await gather_in(hub, "a")
    await a.send(room, "a slip")
    lose_answers(a)
    with refused("unconfirmed", "may or may not"):
        await a.redact(room, 1)
    monkeypatch.undo()
    a.patience = 17
    await a.erasing()
    assert (await a.recap(room)).entries[0].redacted


async def test_so_is_each_change_that_is_safe_to_repeat_but_not_a_read_or_an_upload(hub, lose_answers):
    room, a = await gather_in(hub, "a")
    team = (await a.open("Build it", "pair")).room
    back = await listed(hub, "back")
    (file := hub.cwd / "file").write_text("text")
    lose_answers(a, back)
    changes = [
        lambda: a.ack(room, 0),
        lambda: a.rewind(room, 0),
        lambda: a.call(Mark(room, 0)),
        lambda: a.next_task(team, "coder", timeout=0),
        lambda: back.describe("the API"),
        lambda: back.unlist("back"),
    ]
    for change in changes:
        with refused("unconfirmed"):
            await change()
    for no_change in (lambda: a.recap(room), lambda: a.send(room, "see this", files=[file])):
        with refused("unavailable"):
            await no_change()


async def test_a_retried_unlist_is_not_refused_for_what_its_first_try_did(hub, monkeypatch):
    back, reply = await listed(hub, "back"), Dispatcher._reply

    async def fail_once(self, subject, data, *rest):
        if b"unlisted" in data:
            monkeypatch.undo()
            data = b'{"error": {"code": "unconfirmed", "message": "It stopped.", "next": "Try again."}}'
        await reply(self, subject, data, *rest)

    monkeypatch.setattr(Dispatcher, "_reply", fail_once)
    assert "unlisted" in (await back.unlist("back")).next
