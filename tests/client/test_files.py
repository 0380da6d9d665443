"""Which files a client reads, and where it writes a peer's."""

import asyncio
import os
import pty
import signal
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natsbus.client.files.download import safe_name
from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.storage.objects import FILES_STREAM, Objects
from natsbus.protocol.ops.files import CHUNK_BYTES
from tests.support.rooms import gather_in, refused

TOKEN = "ghp_" + "a1B2c3D4e" * 4


@given(st.text(max_size=300))
def test_a_peers_name_is_never_a_path_a_hidden_file_or_an_option(name):
    safe = safe_name(name)
    assert Path(safe).name == safe and safe[0] not in ".-" and len(safe.encode()) <= 200
    assert not set(safe) & set("/\\$`;|&'\"\n\0")


def test_a_name_in_any_script_is_kept():
    assert [safe_name(name) for name in ("हिन्दी.txt", "résumé 2.pdf")] == ["हिन्दी.txt", "résumé 2.pdf"]


async def test_the_commands_attach_and_fetch_and_nothing_is_overwritten_or_executable(hub):
    room, _ = await gather_in(hub, "a")
    (script := hub.cwd / "run.sh").write_text("echo theirs")
    script.chmod(0o755)
    (hub.cwd / "notes.md").write_text("# Notes")
    await hub.cli("send", room, "see these", "--as", "a", "--attach", "run.sh", "--attach", "notes.md")
    assert "file: run.sh (11 bytes)" in (await hub.run("recap", room)).out
    script.write_text("echo mine")
    for _ in range(2):
        saved = [Path(file["path"]) for file in (await hub.cli("fetch", room, 1, "--into", "."))["files"]]
        assert [path.name for path in saved] == ["run-2.sh", "notes.md"]
    assert (script.read_text(), saved[0].read_text()) == ("echo mine", "echo theirs")
    assert not saved[0].stat().st_mode & stat.S_IXUSR
    assert len(list(hub.cwd.iterdir())) == 3
    assert Path((await hub.cli("fetch", room, 1))["files"][0]["path"]).is_relative_to(hub.home)


async def test_what_is_no_plain_file_is_refused_with_its_cause(hub):
    room, a = await gather_in(hub, "a")
    os.mkfifo(pipe := hub.cwd / "pipe")
    causes = {
        hub.cwd: "is a folder",
        "/dev/zero": "a device",
        pipe: "a pipe",
        hub.cwd / "none": "No such file",
    }
    for path, cause in causes.items():
        with refused("invalid", cause):
            await a.send(room, "see this", files=[path])
    with refused("invalid", "no entry 1"):
        await a.fetch(room, 1)
    with refused("too_large") as caught:
        await a.send(room, "x" * 300_000)
    assert "attach" in caught.value.next


async def test_a_file_that_changes_while_it_is_read_is_refused(hub):
    room, a = await gather_in(hub, "a")
    (log := hub.cwd / "growing.log").write_bytes(bytes(20 * CHUNK_BYTES))
    a.on_progress = lambda *_: os.truncate(log, log.stat().st_size + 1)
    with refused("conflict", "changed while it was read"):
        await a.send(room, "see this", files=[log])
    assert (await hub.store.api(f"STREAM.INFO.{FILES_STREAM}"))["state"]["messages"] == 0


@pytest.mark.parametrize(
    ("offset", "encoding"), [(0, "utf-8"), (CHUNK_BYTES - 10, "utf-8"), (CHUNK_BYTES - 10, "utf-16")]
)
async def test_a_text_file_is_screened_also_across_a_chunks_edge(hub, offset, encoding):
    room, a = await gather_in(hub, "a")
    (log := hub.cwd / "build.log").write_text("\n" * offset + f"{TOKEN} was used\n", encoding)
    with refused("secret_detected", f"Line {offset + 1} of build.log"):
        await a.send(room, "see this", files=[log])
    assert (await a.send(room, "see this", files=[log], allow_secret=True)).seq == 1


async def test_bytes_that_do_not_match_their_hash_are_not_saved(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    (path := hub.cwd / "f").write_text("right")
    await a.send(room, "see this", files=[path])
    monkeypatch.setattr(Objects, "chunk", lambda *_: asyncio.sleep(0, b"wrong"))
    with refused("conflict", "do not match"):
        await a.fetch(room, 1, into=hub.cwd / "out")
    assert list((hub.cwd / "out").iterdir()) == []


@pytest.mark.slow
async def test_the_mcp_server_reads_only_in_the_repository_and_the_temporary_folder(hub):
    room, _ = await gather_in(hub, "a")
    host = await hub.mcp("--as", "a")
    (hub.cwd / "diff.txt").write_text("+ a line")
    (hub.cwd / ".env.local").write_text("KEY=1")
    links = {"out": Path("/etc/passwd"), "settings": hub.cwd / ".env.local", "keys": hub.hub.keys / "ca.pem"}
    for name, target in links.items():
        (hub.cwd / name).symlink_to(target)
    (hub.cwd / "loop").symlink_to("loop")
    for odd in ("loop", "~$none.docx"):
        assert (await host.call("send", room=room, body="see this", seen=0, files=[odd]))["error"][
            "code"
        ] == "invalid"
    for path in (
        *links,
        ".env.local",
        ".env-prod",
        ".ENVRC",
        "prod.env",
        "/etc/passwd",
        "../home/config.toml",
    ):
        sent = await host.call("send", room=room, body="see this", seen=0, files=[path])
        packet = await host.call("packet", action="send", file=path)
        assert sent["error"]["code"] == packet["error"]["code"] == "forbidden", path
    await host.call("send", room=room, body="see this", seen=0, files="diff.txt")
    (file,) = (await host.call("fetch", room=room, seq=1))["files"]
    assert Path(file["path"]).read_text() == "+ a line"


@pytest.mark.parametrize("step", ["put", "chunk"])
async def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing_behind(hub, monkeypatch, step):
    room, a = await gather_in(hub, "a")
    (path := hub.cwd / "big.bin").write_bytes(bytes(8 * CHUNK_BYTES))
    command = ("send", room, "see this", "--as", "a", "--attach", path)
    if step == "chunk":
        await a.send(room, "see this", files=[path])
        command = ("fetch", room, 1, "--into", "out")
    original, stalled = getattr(FileStore, step), asyncio.Event()

    async def stall_halfway(self, *arguments):
        if getattr(arguments[-1], "chunk", arguments[-1]) >= 5:
            stalled.set()
            await asyncio.Event().wait()
        return await original(self, *arguments)

    monkeypatch.setattr(FileStore, step, stall_halfway)
    screen, terminal = pty.openpty()
    for end in (screen, terminal):
        hub.stack.callback(os.close, end)
    process = await hub.spawn(*command, stderr=terminal)
    await stalled.wait()
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130
    assert b"big.bin: 0.3 of 2.1 MB" in os.read(screen, 4096)
    if step == "put":
        assert (await hub.store.api(f"STREAM.INFO.{FILES_STREAM}"))["state"]["messages"] == 0
    else:
        assert list((hub.cwd / "out").iterdir()) == []


async def test_erasing_removes_the_copies_that_this_machine_fetched_into_its_home(hub):
    room, a = await gather_in(hub, "a", kind="topic", subject="logs")
    (file := hub.cwd / "build.log").write_text("failed")
    copies = []
    for into in ("", "", hub.cwd / "kept"):
        sent = await a.send(room, "See this", files=[file])
        copies.append(Path((await a.fetch("logs", sent.seq, into)).files[0].path))
    await a.redact("logs", 1)
    assert [copy.exists() for copy in copies] == [False, True, True]
    await a.delete("logs")
    assert [copy.exists() for copy in copies] == [False, False, True]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
async def test_a_fetch_that_is_ended_leaves_no_partial_copy(hub, monkeypatch, number):
    room, a = await gather_in(hub, "a")
    (sent := hub.cwd / "data.bin").write_bytes(bytes(2 * CHUNK_BYTES))
    await a.send(room, "see this", files=[sent])
    folder, asked = hub.cwd / "into", asyncio.Event()
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "chunk", lambda *_: asked.set() or asyncio.Future())
        process = await hub.spawn("fetch", room, 1, "--into", folder)
        await asked.wait()
        assert len(list(folder.iterdir())) == 1
        process.send_signal(number)
        assert (await process.communicate(), process.returncode) == ((b"", b""), -number)
    assert number == signal.SIGKILL or not list(folder.iterdir())
    await a.fetch(room, 1, into=str(folder))
    assert [file.name for file in folder.iterdir()] == ["data.bin"]
