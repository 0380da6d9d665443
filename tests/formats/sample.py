"""A small site with every kind of record, and all that a user can read of it.

`python -m tests.formats.sample` writes a sample named after this version, once for each release that
stores something new. `1` is that of 0.1. The backup is kept without its keys, which the test makes anew.
"""

import asyncio
import json
import tempfile
import zipfile
from pathlib import Path

import msgspec

from natsbus import __version__
from natsbus.protocol.ops.asking import RestartCounts
from natsbus.protocol.ops.compat_agent_bus import Draft
from natsbus.protocol.ops.packets import Packet
from tests.support.machine import Machine
from tests.support.proxy import Proxy
from tests.support.sites import enrolled
from tests.support.waiting import until

HERE = Path(__file__).parent
OPTIONS = {"site": "sample", "machine": "hub", "person": "olga"}
NOW = {
    "next",
    "presence",
    "idle_seconds",
    "oldest_unread_seconds",
    "present",
    "ready",
    "connected",
    "votes",
    "needed",
    "redactions",
}


def lasting(value):
    """Without what depends on when it is read."""
    if isinstance(value, dict):
        return {key: lasting(item) for key, item in value.items() if key not in NOW}
    return [lasting(item) for item in value] if isinstance(value, list) else value


def expected_of(version):
    """What could be read of a sample when it was made, less the stamps that `packet_log` then gave."""
    rooms = json.loads((HERE / f"{version}.json").read_text())
    for parts in rooms.values():
        parts["packets"] = {
            key: item for key, item in parts["packets"].items() if key not in ("since", "until", "log")
        }
    return rooms


def within(expected, found):
    """A later release may add fields."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: within(item, found.get(key)) for key, item in expected.items()}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(within, expected, found))
    return found


async def read_whole(bus):
    bus, found = bus.named(""), {}
    for listed in (await bus.rooms(all=True)).rooms:
        room, status = listed.room, await bus.status(listed.room)
        parts = found[room] = {"summary": listed, "status": status, "recap": await bus.recap(room)}
        parts["packets"] = await bus.packet_log(room)
        if status.team:
            parts |= {"board": await bus.board(room), "backlog": await bus.backlog(room)}
    return lasting(json.loads(msgspec.json.encode(found)))


async def populate(hub, laptop):
    hub.configure(archive_after=0.5)
    a = hub.bus("a")
    old = (await a.open("archived")).room
    await a.join(old)
    await a.send(old, "long ago")
    await a.wait(old)
    await a.link_invite("lab")
    await hub.cli("down")
    hub.configure(archive_after=None)
    await a.ping()

    proxy = await hub.stack.enter_async_context(Proxy(hub.hub.require().port))
    b = (await enrolled(hub, laptop, url=[proxy.url])).bus("Agent: Ü.1")
    chat = (await a.open("chat", hard_cap=5, metadata={"repo": "x"})).room
    for bus in (a, b, a.named("leaver")):
        await bus.join(chat, model="m")
    await a.named("leaver").leave(chat)
    await a.send(chat, "a question, 你好", key="k", type="question", metadata={"n": [1]})
    await b.send(chat, "an answer", (await b.wait(chat)).seen, to="a", reply_to=1, human=True)
    await a.say(chat, "from the person")
    for signal in ("fold", "blocker_real_work", "wake"):
        await a.signal(chat, signal, text="why")
    for bus, motion in ((a, "extend"), (b, "extend"), (a, "close")):
        await bus.vote(chat, motion, (await bus.recap(chat)).seen)
    await a.signal(chat, "waiting_user", "high", "Ship it?")

    topic = (await a.open("topic", "topic")).room
    await a.send_packet(
        topic, Packet(recipient=b.name, task_id="T-1", summary="pending", session_id="s", codename="c")
    )
    await a.send_all(topic, [Draft("one"), Draft("two")])
    await b.join(topic)
    proxy.hold("replies")
    retried = asyncio.create_task(b.send(topic, "sent twice"))

    async def stored():
        return (await a.status(topic)).head == 4

    await until(stored)
    proxy.cut()
    proxy.heal()
    await retried
    await a.share(topic, "lab")

    team = (await a.open("team", "pair")).room
    for body in ("first", "second", "third"):
        await a.task(team, body)
    await a.next_task(team, "builder")
    await a.handoff(team, "builder", "done", "user")
    await a.next_task(team, "builder")
    await a.backlog(team, "add", content="later", priority=2)
    await a.claim(team, ["src/**"], reason="work")

    erased = (await a.open("erased", "topic")).room
    for name in ("kept.txt", "redacted.txt"):
        (hub.cwd / name).write_text(f"the text of {name}")
        await a.send(erased, name, key=name, files=[str(hub.cwd / name)])
    await a.send(erased, "after both")
    await a.redact(erased, 2)
    await b.announce(about="Knows the schema.")
    talk = (await a.ask(b.name, "Which table?", timeout=0)).room
    await a.ask(b.name, "Which column?", timeout=0)
    await b.send(talk, "users.name", seen=(await b.wait(talk)).seen)
    await b.announce()
    await a.ask(b.name, "Is it indexed?", timeout=0)  # which drops the question that was passed over
    await b.call(RestartCounts())

    first = (await a.ping()).person
    desk = Machine(laptop.home.parents[1] / "colleague")
    hub.stack.push_async_callback(desk.close)
    hers = (await enrolled(hub, desk, person="alice")).bus("hers")
    await hers.announce()
    await a.ask("alice/hers", "Is that right?", room=talk, timeout=0)
    await hers.allow(first, once=True)
    await hers.ask(f"{first}/{b.name}", "This one stays held.", timeout=0)

    closed, deleted = (await a.open("closed")).room, (await a.open("deleted")).room
    for bus in (a, b):
        await bus.join(closed)
    await a.vote(closed, "close")
    await a.vote(closed, "close", force=True, reject=True)
    await a.vote(closed, "close", reason="enough", force=True)
    await a.delete(deleted)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        hub, laptop = Machine(Path(folder, "hub"), **OPTIONS), Machine(Path(folder, "laptop"))
        try:
            await populate(hub, laptop)
            await hub.bus().allow("alice", stop=True)  # a standing hold would lapse as the sample ages
            (HERE / f"{__version__}.json").write_text(
                json.dumps(await read_whole(hub.bus()), indent=1) + "\n"
            )
            assert "error" not in await hub.cli("backup", hub.cwd / "backup", "--move")
            with (
                zipfile.ZipFile(hub.cwd / "backup") as made,
                zipfile.ZipFile(HERE / f"{__version__}.zip", "w") as kept,
            ):
                for name in made.namelist():
                    if not name.startswith("keys/"):
                        kept.writestr(name, made.read(name), zipfile.ZIP_DEFLATED)
        finally:
            await laptop.close()
            await hub.close()


if __name__ == "__main__":
    asyncio.run(main())
