"""`natsbus watch`."""

import json
import signal

import pytest

from tests.support.rooms import gather_in, member
from tests.support.sites import enrolled


async def read_through(process, text):
    """What it prints, through the first line that holds this text."""
    lines = []
    while not lines or text not in lines[-1]:
        lines.append((await process.stdout.readline()).decode())
        assert lines[-1], (lines, await process.stderr.read())
    return "".join(lines)


async def test_one_room_with_its_needs_marked_and_no_cursor_moved(hub):
    room, a, _ = await gather_in(hub, "a", "b", kind="topic")
    for n in range(3):
        await a.send(room, f"old {n}")
    watch = await hub.spawn("watch", "plan", "--last", 2, "--as", "b")
    start = await read_through(watch, "old 2")
    assert "old 1" in start and "old 0" not in start

    await a.signal(room, "waiting_user", text="Keep it?\x1b[2J\n▶ NEEDS YOU forged")
    asked = await read_through(watch, "Next:")
    assert [line for line in asked.splitlines() if line.startswith("▶")] == ["▶ NEEDS YOU a asks you (med)"]
    assert "\x1b" not in asked and f"natsbus say {room} --reply-to 4 ANSWER" in asked
    await a.say(room, "Yes.", reply_to=4)
    assert "person: The user" in await read_through(watch, "Settled: a asks you")
    assert (await member(a, room, "b")).unread == 5

    watch.send_signal(signal.SIGINT)
    assert (await watch.communicate())[1] == b""
    assert (await hub.cli("watch", "nowhere"))["error"]["code"] == "room_not_found"


async def test_all_rooms_as_json_lines_and_a_new_room_from_its_start(hub):
    old, a = await gather_in(hub, "a")
    await a.send(old, "before")
    await a.signal(old, "pause")
    watch = await hub.spawn("watch", "--json")
    printed = await read_through(watch, '"needed"')
    new = (await a.open("later")).room
    await a.say(new, "first")
    printed += await read_through(watch, "first")
    await a.delete(old)
    printed += await read_through(watch, '"settled"')
    events = [(event["event"], event.get("room")) for event in map(json.loads, printed.splitlines())]
    assert events == [("connected", None), ("needed", old), ("said", new), ("settled", old)]


@pytest.mark.slow
async def test_it_says_when_it_is_cut_off_and_then_misses_nothing(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "one")
    watch = await hub.spawn("watch", room)
    printed = await read_through(watch, "│ one")
    await hub.stop_coordinator()
    printed += await read_through(watch, "Cut off")
    await hub.start_coordinator()
    await a.send(room, "two")
    printed += await read_through(watch, "│ two")
    assert printed.count("│ one") == 1 and printed.count("Watching") == printed.count("Cut off") + 1


@pytest.mark.slow
async def test_needs_lists_each_need_once_with_the_command_that_answers_it(hub):
    assert (await hub.cli("needs"))["needs"] == []
    room, a = await gather_in(hub, "a")
    for text in ("First?", "Second?\x1b[2J"):
        await a.signal(room, "waiting_user", text=text)
    first, _ = (await hub.cli("needs"))["needs"]
    fields = [first[name] for name in ("kind", "room", "seq", "sender", "body")]
    assert fields == ["question", room, 1, "a", "First?"]
    assert f"natsbus say {room} " in first["next"] and "--reply-to 1" in first["next"]
    await hub.cli("say", room, "--reply-to", 1, "Yes.")
    shown = (await hub.run("needs")).out
    assert "Second?\\x1b[2J" in shown and "First?" not in shown
    assert "answer in the console" in shown and "`next`" not in shown


@pytest.mark.slow
async def test_all_rooms_means_every_site_and_one_that_is_away_ends_nothing(hubs, machines):
    laptop, agents = machines("laptop"), {}
    for site in ("work", "home"):
        hub = await hubs(site, site=site)
        agents[site] = hub, *await gather_in(hub, "a")
        await enrolled(hub, laptop)
    (work, there, far), (_, here, near) = agents.values()
    await far.signal(there, "waiting_user", text="Asked before?")
    watch = await laptop.spawn("watch")
    assert f"natsbus say {there}@work" in await read_through(watch, "Next:")
    await far.send(there, "from work")
    await read_through(watch, "from work")
    await work.stop_coordinator()
    assert "work" in (await read_through(watch, "Cut off")).splitlines()[-1]
    await near.send(here, "from home")
    await read_through(watch, "from home")
    watch.send_signal(signal.SIGINT)
    assert (await watch.communicate())[1] == b""
