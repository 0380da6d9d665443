"""Jobs that have nothing but NATSBUS_TOKEN."""

import asyncio
import os
import shutil
import sys

import pytest

from tests.faults.wire import Wire
from tests.support.rooms import gather_in, is_, refused
from tests.support.sites import enrolled
from tests.support.waiting import until


@pytest.mark.slow
async def test_a_job_needs_only_the_token_and_leaks_it_nowhere(hub, machines):
    room, a = await gather_in(hub, "a", kind="topic", subject="builds")
    printed = await hub.run("token", "ci", "--ttl", "1h")
    token, job = printed.out.strip(), machines("job")
    assert printed.out.count("\n") == 1 and "NATSBUS_TOKEN" in printed.err
    job.env["NATSBUS_TOKEN"] = printed.out.replace("\n", "\r\n")
    error = (await job.cli("join", "builds"))["error"]
    assert error["code"] == "room_not_found" and "`natsbus grant ci ROOM`" in error["next"]
    await hub.cli("grant", "ci", "builds")
    await job.cli("join", "builds")
    await job.cli("send", "builds", "red")
    await a.send(room, "on it", seen=(await a.wait(room)).seen)
    assert [entry["body"] for entry in (await job.cli("wait", "builds"))["entries"]] == ["on it"]
    said = [await job.cli(*words) for words in (["doctor"], ["sites"], ["up"], ["say", "builds", "x"])]
    assert [result.get("error", {}).get("code") for result in said] == [None, None, "invalid", "forbidden"]
    assert not job.hub.folder.exists() and token[20:60] not in str(said) + repr(await a.site())
    for machine in (job, hub):
        files = [file for file in machine.home.rglob("*") if file.is_file()]
        assert not any(token[20:60].encode() in file.read_bytes() for file in files)
    with refused("secret_detected"):
        await a.send(room, token)
    (row,) = [row for row in (await a.machines()).machines if row.token]
    assert (row.name, row.state, row.owner, row.members) == ("ci", "enrolled", False, 1) and row.expires_at


@pytest.mark.slow
async def test_an_empty_or_wrong_token_is_an_error_and_starts_no_hub(hub, machine):
    token, invite = (
        (await hub.bus().token("ci", all_rooms=True)).token,
        (await hub.bus().invite("laptop")).invite,
    )
    for given, said in {"": "empty", " ": "no token", token[:-20]: "cut short", invite: "an invite"}.items():
        error = (await machine.cli("ping", env={"NATSBUS_TOKEN": given}))["error"]
        assert said in error["message"] and token[20:60] not in str(error)
    assert "NATSBUS_TOKEN" in (await machine.cli("enroll", token))["error"]["next"]
    assert not machine.hub.folder.exists()


async def test_expiry_and_revoke_cut_an_open_wait(hub, jobs):
    room, a = await gather_in(hub, "a", kind="topic")
    for name, ttl, why in (("brief", 3, "expired"), ("ci", 1000, "revoked")):
        job = jobs((await a.token(name, ttl=ttl, all_rooms=True)).token, name=name)
        await job.join(room)
        waiting = asyncio.create_task(job.wait(room, timeout=100))
        if why == "revoked":
            await until(lambda: is_(a, room, "ci", "waiting"))
            with refused("conflict"):
                await a.token("ci")
            await a.revoke("ci")
        with refused("unavailable", why):
            await waiting
        assert {row.name: row.state for row in (await a.machines()).machines}[name] == why
        assert (await jobs((await a.token(name)).token).ping()).machine == name


async def test_a_retry_gives_the_same_credential_and_revoking_its_maker_ends_it(hub, machines, jobs):
    boss = await enrolled(hub, machines("boss"), owner=True)
    wire = await Wire.of(hub, boss)
    tries = [await wire.ask("owner.token", "one", "", machine="ci") for _ in range(2)]
    for answer in tries:
        assert (await jobs(answer["token"]).ping()).ok
    assert (await hub.bus().revoke("boss")).withdrawn == ["ci"]
    for answer in tries:
        with refused("unavailable", "revoked"):
            await jobs(answer["token"]).ping()


async def test_a_token_with_rooms_is_a_guest(hub, jobs):
    room, a = await gather_in(hub, "a", kind="topic")
    other, _ = await gather_in(hub, "a", subject="other")
    job = jobs((await a.token("ci", rooms=[room])).token)
    assert [row.room for row in (await job.rooms()).rooms] == [room]
    await a.grant("ci", other)
    assert len((await job.rooms()).rooms) == 2


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("unshare"), reason="needs root and unshare")
async def test_the_command_line_mcp_and_python_run_from_a_read_only_home(hub, machines, tmp_path):
    room, a = await gather_in(hub, "a", kind="topic")
    job = machines("job")
    job.env |= {"NATSBUS_TOKEN": (await a.token("ci", all_rooms=True)).token, "TMPDIR": str(tmp_path)}
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    job.prefix = ["unshare", "--mount", "sh", "-c", script, str(job.home.parent)]
    await job.cli("join", room)
    name = (await a.status(room)).members[1].name
    await job.cli("send", room, "shell")
    python = f"import asyncio, natsbus; asyncio.run(natsbus.connect().send({room!r}, 'python'))"
    assert (await job.run(program=[sys.executable, "-c", python])).status == 0
    host = await job.mcp()
    assert (await host.call("send", room=room, body="mcp", seen=0)).get("error") is None
    entries = (await a.wait(room)).entries
    assert [(entry.sender, entry.body) for entry in entries] == [
        (name, body) for body in ("shell", "python", "mcp")
    ]
    assert [file.name for file in job.home.iterdir()] == ["config.toml"]
