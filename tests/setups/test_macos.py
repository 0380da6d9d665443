"""The branches for macOS, with stand-ins that give what Apple's manuals document. No Mac runs these."""

import errno
import json
import os
import plistlib
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from natsbus import jobs, system
from natsbus.hosts import processes
from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.host import Setup
from natsbus.hub import metrics, service
from natsbus.protocol.errors import BusError
from natsbus.sites import Site
from natsbus.transport.connect import unreachable
from tests.support.rooms import gather_in
from tests.support.waiting import free_port


@pytest.fixture
def mac(monkeypatch, tmp_path):
    """`mac("lsof", SCRIPT)` stands in for one of its programs."""
    monkeypatch.setattr(system, "MACOS", True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def stand_in(name, script):
        (program := tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
        monkeypatch.setattr(system, name.upper(), str(program), raising=False)

    return stand_in


def test_a_job_keeps_its_id_on_another_network_but_not_after_a_restart(mac, monkeypatch, tmp_path):
    def id_of(host, boot):
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Darwin", host, "", "", "")))
        mac("sysctl", f'[ "$*" = "-n kern.bootsessionuuid" ] && echo {boot}')
        return jobs.job_id(tmp_path)

    assert id_of("olga.local", "A1") == id_of("dhcp-7.example", "A1") != id_of("olga.local", "B2")


@pytest.mark.parametrize(("name", "is_window"), [("/dev/ttys003", True), ("->0x5f1c2a", False), ("", False)])
def test_a_host_that_reads_a_pipe_has_no_window_even_in_a_terminal(mac, monkeypatch, name, is_window):
    monkeypatch.setattr(psutil.Process, "terminal", lambda _: "/dev/ttys003")
    mac("lsof", f"printf 'p%s\\nf0\\nn%s\\n' \"$3\" '{name}'")
    assert processes.has_window(os.getpid()) == is_window


def test_arguments_that_the_system_withholds_are_none(monkeypatch):
    def withheld(_):
        raise OSError(errno.EIO, "sysctl(KERN_PROCARGS2)")

    monkeypatch.setattr(psutil.Process, "cmdline", withheld)
    assert processes.arguments_of(os.getpid()) == []


def test_a_folder_is_synced_file_by_file_and_the_drive_is_flushed_last(mac, monkeypatch, tmp_path):
    calls = []
    (tmp_path / "store/msgs").mkdir(parents=True)
    (tmp_path / "store/msgs/1.blk").touch()
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    monkeypatch.setattr(system.fcntl, "fcntl", lambda _, command: calls.append(command))
    system.sync_folder(tmp_path / "store")
    assert calls == ["fsync", "fsync", 51]


def test_a_refused_local_network_is_not_blamed_on_the_hub(mac, monkeypatch):
    def advice(fault):
        return unreachable(Site(name="home", machine="mac", urls=()), "tls://desk:14222", fault).next

    refused = OSError(errno.EHOSTUNREACH, "No route to host")
    assert "Local Network" in advice(refused) == advice(OSError(f"Multiple exceptions: {refused}, {refused}"))
    assert "Local Network" not in advice(ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused"))
    monkeypatch.setattr(system, "MACOS", False)
    assert "Local Network" not in advice(refused)


def test_gemini_trusts_a_folder_in_lower_case_and_cannot_be_woken_in_its_sandbox(mac, monkeypatch, tmp_path):
    def obstacles():
        return " ".join(problem for problem, _ in HOSTS["gemini"].obstacles(Setup()))

    for name in [name for name in os.environ if name.startswith("GEMINI_")]:
        monkeypatch.delenv(name)
    for folder in (".gemini", "Code/Shop"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "Code/Shop")
    (tmp_path / ".gemini/trustedFolders.json").write_text(
        json.dumps({str(Path.cwd()).lower(): "TRUST_FOLDER"})
    )
    assert not obstacles()
    tools = {"sandbox": True, "shell": {"backgroundCompletionBehavior": "inject"}}
    settings = {"tools": tools, "experimental": {"modelSteering": True}}
    (tmp_path / ".gemini/settings.json").write_text(json.dumps(settings))
    assert "sandbox" in obstacles()
    monkeypatch.setattr(system, "MACOS", False)
    assert "does not trust" in obstacles() and "sandbox" not in obstacles()


@pytest.mark.parametrize("offers_only", [False, True])
async def test_the_agent_has_a_log_and_says_what_macos_may_deny_it(
    mac, machine, monkeypatch, tmp_path, offers_only
):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "Documents/natsbus/.venv"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/corp/ca.pem")
    mac("launchctl", '[ "$1" = bootstrap ]')
    agent = service.service_of(machine.settings)
    agent.install(offers_only=offers_only)
    written = plistlib.loads(agent.file.read_bytes())
    assert Path(written["StandardErrorPath"]).parent.is_dir() and sys.prefix in agent.hint
    assert written["EnvironmentVariables"]["REQUESTS_CA_BUNDLE"] == "/corp/ca.pem"
    mac("launchctl", "echo 'Domain does not support specified action' >&2; exit 125")
    with pytest.raises(BusError) as refusal:
        agent.install(offers_only=offers_only)
    assert "desktop" in refusal.value.next


@pytest.mark.parametrize("printed_to", ["service.log", "other.log"])
def test_the_hubs_log_is_not_repeated_in_the_agents_which_nothing_rotates(tmp_path, printed_to):
    script = "from natsbus.logs import *; log_to(Path('hub.log'), 'info', echo=True); logging.info('up')"
    with (tmp_path / printed_to).open("w") as printed:
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stderr=printed, check=True)
    assert (tmp_path / printed_to).read_text() == "up\n" * (printed_to == "other.log")


async def test_the_metrics_look_up_no_name_on_the_coordinators_loop(monkeypatch):
    threads = []
    monkeypatch.setattr(metrics, "start_http_server", lambda *_: threads.append(threading.current_thread()))
    await metrics.serve_http("home", f"127.0.0.1:{free_port()}")
    assert threads and threading.current_thread() not in threads


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("unshare"), reason="needs root and unshare")
async def test_an_agent_talks_and_fetches_where_only_its_folder_and_tmpdir_can_be_written(hub):
    """Read-only mounts stand in for Gemini CLI's sandbox."""
    room, a = await gather_in(hub, "a", kind="topic")
    (hub.cwd / "plan.txt").write_text("the plan")
    (temporary := hub.cwd / "tmp").mkdir()
    mounts = 'mount --bind "$PWD" "$PWD" && mount -o bind,ro "$NATSBUS_HOME" "$NATSBUS_HOME" && '
    mounts += 'mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && cd "$PWD" && exec "$@"'
    hub.prefix = ["unshare", "--mount", "sh", "-c", mounts, "sandbox"]
    host = await hub.mcp(client="gemini-cli-mcp-client", env={"TMPDIR": str(temporary)})
    await host.call("join_room", room=room)
    sent = await a.send(room, "Read this.", files=[str(hub.cwd / "plan.txt")])
    assert "Read this." in str(await host.call("wait", room=room))
    (file,) = (await host.call("fetch", room=room, seq=sent.seq))["files"]
    assert Path(file["path"]).is_relative_to(temporary) and Path(file["path"]).read_text() == "the plan"
