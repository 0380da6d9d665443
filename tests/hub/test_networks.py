"""Two hosts in network namespaces of their own, joined by one cable."""

import asyncio
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import https
from tests.support.rooms import bodies
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SILENCE = "table inet cut { chain in { type filter hook input priority 0; iifname cable drop; }; }"


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def spaces():
    names = [f"natsbus-{os.urandom(4).hex()}" for _ in range(2)]
    with ExitStack() as stack:
        for name in names:
            if not (shutil.which("ip") and shutil.which("nft")) or subprocess.call(
                ["ip", "netns", "add", name]
            ):
                pytest.skip("this needs ip, nft and the right to make network namespaces")
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", names[0], "link", "add", "cable", "type", "veth", "peer", "cable", "netns", names[1])
        for number, name in enumerate(names, 1):
            run("ip", "-n", name, "address", "add", f"10.77.0.{number}/24", "dev", "cable")
            for device in ("lo", "cable"):
                run("ip", "-n", name, "link", "set", device, "up")
        yield names


@pytest.fixture
async def hosts(spaces, machines):
    made = [machines(name, listen=None, site=None) for name in ("desk", "laptop")]
    for machine, space in zip(made, spaces, strict=True):
        machine.prefix = ["ip", "netns", "exec", space]
    return made


async def presence(machine, room, name):
    return next(
        row["presence"] for row in (await machine.cli("status", room))["members"] if row["name"] == name
    )


async def until_presence(machine, room, name, wanted):
    async def reached():
        return await presence(machine, room, name) == wanted

    await until(reached, 60)


async def test_a_laptop_enrols_and_rides_out_a_silent_partition(hosts):
    desk, laptop = hosts
    laptop.env["NATSBUS_SERVER_BIN"] = "/nowhere"
    assert "loopback" in (await desk.cli("invite", "laptop"))["next"]
    assert (await desk.cli("up", "--listen", "0.0.0.0:14222"))["listening"] == "0.0.0.0:14222"
    invited = await desk.cli("invite", "laptop")
    assert invited["urls"] == ["tls://10.77.0.1:14222"]
    assert (await laptop.cli("enroll", invited["invite"]))["url"] == invited["urls"][0]
    room = (await laptop.cli("open", "plan", "--kind", "topic"))["room"]
    await desk.cli("join", room, "--as", "a")
    await laptop.cli("join", room, "--as", "b")
    agent = await laptop.mcp("--as", "c")
    await agent.call("join_room", room=room)
    polling = asyncio.create_task(laptop.cli("poll", room, "--as", "b"))
    await until_presence(desk, room, "b", "waiting")

    for machine in hosts:
        run(*machine.prefix, "nft", SILENCE)
    await desk.cli("send", room, "during", "--as", "a")
    append_unanswered, failed = await asyncio.gather(
        agent.call("send", room=room, body="into the dark", seen=0),
        laptop.cli("wait", room, "--as", "c", "--timeout", 1),
    )
    assert append_unanswered["error"]["code"] == "unconfirmed"
    assert failed["error"]["cause"] == "unreachable", "a dead link is never 'no mail'"
    assert not polling.done()

    for machine in hosts:
        run(*machine.prefix, "nft", "delete table inet cut")
    assert bodies(await polling)[0] == "during"
    await agent.call("send", room=room, body="into the dark", seen=0, key=append_unanswered["error"]["key"])
    assert bodies(await desk.cli("recap", room)) == ["during", "into the dark"]

    await desk.cli("revoke", "laptop", "--yes")
    assert (await agent.call("recap", room=room))["error"]["cause"] == "revoked"


async def test_two_sites_link_where_only_one_can_dial(hosts):
    home, lab = hosts
    run(*lab.prefix, "nft", SILENCE.replace("drop", "tcp flags == syn drop"))
    site = (await home.cli("up", "--listen", "0.0.0.0:14222"))["site"]
    other = (await lab.cli("ping"))["site"]
    invite = (await home.cli("link", "invite", other))["invite"]
    assert (await lab.cli("link", "join", invite))["site"] == site
    room = (await lab.cli("open", "plan"))["room"]
    await lab.cli("link", "share", room, site)
    await home.cli("join", f"{room}@{other}", "--as", "a")
    await home.cli("send", f"{room}@{other}", "hello", "--as", "a")
    assert [entry["sender"] for entry in (await lab.cli("recap", room))["entries"]] == [f"a@{site}"]


async def test_a_job_that_can_reach_nothing_but_a_proxy(hosts):
    desk, job = hosts
    for machine in hosts:
        machine.env = {name: value for name, value in machine.env.items() if "_proxy" not in name.lower()}
    url = (await desk.cli("up", "--websocket", "127.0.0.1:14443"))["websocket"]  # only the proxy reaches it
    proxy, _ = await https.tinyproxy(desk, "10.77.0.1")
    token = (await desk.cli("token", "ci", "--all-rooms", "--url", url))["token"]
    assert (await job.cli("ping", env={"NATSBUS_TOKEN": token}))["error"]["cause"] == "unreachable"

    job.env["HTTPS_PROXY"] = proxy
    signing_off = [
        desk.cli("ready", "--as", "codex", "--with", "job"),
        job.cli("ready", "--as", "job", "--with", "codex", env={"NATSBUS_TOKEN": token}),
    ]
    assert [result.get("error") for result in await asyncio.gather(*signing_off)] == [None, None]
    assert (await job.cli("doctor", env={"NATSBUS_TOKEN": token}))["ok"]

    await job.cli("enroll", (await desk.cli("invite", "laptop", "--url", url))["invite"])
    assert (await job.cli("ping"))["machine"] == "laptop"


@pytest.mark.skipif(not shutil.which("tc"), reason="this needs tc")
async def test_250_kb_each_way_on_a_cable_of_256_kbit(hosts, spaces):
    desk, laptop = hosts
    await desk.cli("up", "--listen", "0.0.0.0:14222")
    await laptop.cli("enroll", (await desk.cli("invite", "laptop"))["invite"])
    await desk.cli("open", "slow", "--kind", "topic")
    for space in spaces:
        shaping = "qdisc add dev cable root tbf rate 256kbit burst 4kb latency 400ms"
        run("tc", "-n", space, *shaping.split())
    body = os.urandom(125_000).hex()
    assert (await laptop.cli("send", "slow", "-", stdin=body.encode()))["seq"] == 1
    assert bodies(await laptop.cli("recap", "slow")) == [body]
