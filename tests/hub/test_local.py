"""The hub that the first command starts."""

import asyncio
import json
import os
import plistlib
import shutil
import signal
import socket
import ssl
import stat
import sys
from datetime import timedelta

import psutil
import pytest

from natsbus import logs, settings
from natsbus.files import shipped
from natsbus.hub.auth import certificates
from natsbus.hub.process import supervisor
from natsbus.hub.process.launch import ensure
from natsbus.protocol.ops.machines import Invite
from natsbus.sites import known_sites
from tests.support.rooms import bodies, gather_in, refused
from tests.support.waiting import until


def servers(machine):
    return [process for process in machine.processes() if process.name() == "nats-server"]


@pytest.mark.slow
async def test_ten_commands_at_once_start_one_hub(machine):
    results = await asyncio.gather(*(machine.cli("ping") for _ in range(10)))
    assert len({result["site"] for result in results}) == 1
    assert [server.pid for server in servers(machine)] == [machine.pid("server")]
    assert (await machine.cli("down"))["stopped"]
    await until(lambda: not machine.processes())
    assert not (await machine.cli("down"))["stopped"]


@pytest.mark.slow
async def test_a_port_that_is_taken_is_left_for_another_unless_it_was_chosen(machine):
    machine.configure(listen="127.0.0.1:0")
    first = (await machine.cli("up"))["url"]
    await machine.cli("down")
    with socket.create_server(("127.0.0.1", machine.hub.require().port)) as squatter:
        second = (await machine.cli("up"))["url"]
        assert second != first
        refusal = (await machine.cli("up", "--listen", f"127.0.0.1:{squatter.getsockname()[1]}"))["error"]
        assert refusal["cause"] == "address"
    assert machine.pid("server") and machine.hub.require().url == second, "it is back where it was"


@pytest.mark.slow
async def test_what_dies_is_started_again(machine):
    room, a, b = await gather_in(machine, "a", "b", kind="topic")
    for name in ("coordinator", "server", "server"):
        await a.send(room, name)
        os.kill(old := machine.pid(name), signal.SIGKILL)
        await until(lambda name=name, old=old: machine.pid(name) not in (None, old))
    assert bodies(await b.wait(room)) == ["coordinator", "server", "server"]

    os.kill(machine.pid("supervisor"), signal.SIGKILL)
    await until(lambda: not machine.pid("supervisor"))
    orphan = machine.pid("server")
    assert (await machine.cli("up"))["pids"]["server"] != orphan
    assert len(servers(machine)) == 1
    assert (await a.send(room, "after")).seq == 4


@pytest.mark.slow
async def test_in_the_foreground_it_takes_over_and_ends_on_a_signal(machine):
    await machine.bus().ping()
    process = await machine.spawn("up", "--foreground", "--json")
    pids = json.loads(await process.stdout.readline())["pids"]
    assert pids["supervisor"] == process.pid and len(servers(machine)) == 1
    process.terminate()
    await process.communicate()
    assert process.returncode == 0
    assert not psutil.pid_exists(pids["server"]) and not psutil.pid_exists(pids["coordinator"])


@pytest.mark.slow
async def test_logs_hold_no_body_or_secret_and_files_are_private(machines):
    desk = machines("desk", log_level="debug")
    room, a, b = await gather_in(desk, "a", "b")
    await a.send(room, "a confidential body")
    token, invite = (await b.join(room)).reclaim_token, (await a.call(Invite("laptop"))).invite
    await desk.cli("down")
    text = "".join(file.read_text() for file in desk.hub.logs.iterdir())
    assert all("event" in json.loads(line) for line in text.splitlines()) and '"verb": "send"' in text
    seeds = [file.read_text() for file in desk.hub.keys.glob("*.nk")]
    assert seeds and not any(s in text for s in ("confidential", token, invite[20:60], "PRIVATE", *seeds))
    for path in (*desk.hub.keys.iterdir(), *desk.hub.logs.iterdir(), *desk.home.glob("sites/*/*")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path


async def test_logs_are_bounded(machine):
    script = (
        "import pathlib, structlog, natsbus.logs; natsbus.logs.log_to(pathlib.Path('l/x'), 'info')\n"
        "for _ in range(1000): structlog.get_logger().info('x' * 10_000)"
    )
    await machine.run(program=[sys.executable, "-c", script])
    sizes = [file.stat().st_size for file in (machine.cwd / "l").iterdir()]
    assert len(sizes) == logs.OLD_FILES + 1 and max(sizes) <= logs.FILE_BYTES


@pytest.mark.parametrize(("says", "problem"), [(None, "no nats-server"), ("nats-server: v2.9.10", "2.9.10")])
def test_a_missing_or_old_server_gives_the_line_that_fixes_it(tmp_path, monkeypatch, says, problem):
    program = tmp_path / "nats-server"
    if says:
        program.write_text(f"#!/bin/sh\necho {says}\n")
        program.chmod(0o700)
    monkeypatch.setenv("NATSBUS_SERVER_BIN", str(program))
    with refused("unavailable", problem) as refusal:
        ensure(settings.load(tmp_path / "home"))
    assert "get-nats-server" in refusal.value.next


def test_a_machine_with_no_server_is_told_that_it_may_enrol(tmp_path, monkeypatch):
    monkeypatch.delenv("NATSBUS_SERVER_BIN", raising=False)
    monkeypatch.setattr("shutil.which", lambda _: None)
    with refused("unavailable", "No nats-server") as refusal:
        ensure(settings.load(tmp_path / "home"))
    assert "natsbus enroll INVITE" in refusal.value.next


@pytest.mark.slow
async def test_the_certificate_is_renewed_under_open_connections(machines, monkeypatch):
    desk = machines("desk")
    monkeypatch.setattr(supervisor, "RENEW_EVERY", 0.05)
    monkeypatch.setattr(certificates, "SERVER_LIFE", timedelta(days=61))
    running = asyncio.create_task(supervisor.supervise(desk.settings))
    try:
        await until((desk.hub.run / "report.json").exists)
        (site,), bus = known_sites(desk.settings).values(), desk.bus(start_hub=False)
        await bus.ping()

        async def expiry():
            reader, writer = await asyncio.open_connection("127.0.0.1", desk.hub.require().port)
            await reader.readline()
            await writer.start_tls(ssl.create_default_context(cafile=site.ca), server_hostname="localhost")
            writer.transport.abort()
            return ssl.cert_time_to_seconds(writer.get_extra_info("peercert")["notAfter"])

        async def renewed():
            return await expiry() > before + 86400

        before, server, connection = (
            await expiry(),
            desk.pid("server"),
            (await bus._routes.channel(""))._connection,
        )
        monkeypatch.setattr(certificates, "SERVER_LIFE", timedelta(days=90))
        monkeypatch.setattr(certificates, "RENEW_AHEAD", timedelta(days=62))
        await until(renewed)
        assert (await bus.ping()).ok and connection.is_connected and desk.pid("server") == server
        assert (await desk.bus(start_hub=False).ping()).ok
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_the_service_files_run_real_commands(machine):
    agent = plistlib.loads((shipped("config") / "natsbus.plist").read_bytes())
    assert agent["ProgramArguments"][-1].endswith("natsbus up --foreground")
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    for unit in shipped("config").glob("*.service"):
        copy = machine.cwd / unit.name
        copy.write_text(unit.read_text().replace("%h/.local/bin/natsbus", "/bin/true"))
        ran = await machine.run(program=["systemd-analyze", "verify", copy])
        assert ran.status == 0 and unit.name not in ran.err, ran.err
