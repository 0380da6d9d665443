"""Each real host as an offer, which is asked from another machine."""

import asyncio
import json
import threading

import pytest

from tests.hosts.real.apis import ToolCall
from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Fail, Shell
from tests.hosts.real.programs import PROGRAMS
from tests.hosts.real.scene import stays_silent
from tests.support.repositories import git
from tests.support.rooms import bodies
from tests.support.waiting import until

TOKENS = 105  # that the scripted model reports for each request


def reading(host, path):
    tool, argument = {
        "claude": ("Read", "file_path"),
        "opencode": ("read", "filePath"),
        "gemini": ("read_file", "file_path"),
        "copilot": ("view", "path"),
    }.get(host, ("", ""))
    return ToolCall("", tool, {argument: str(path)}) if tool else Shell(f"cat {path}")


def writing(host, path):
    tool, argument, content = {
        "claude": ("Write", "file_path", "content"),
        "opencode": ("write", "filePath", "content"),
        "gemini": ("write_file", "file_path", "content"),
        "copilot": ("create", "path", "file_text"),
    }.get(host, ("", "", ""))
    return (
        ToolCall("", tool, {argument: str(path), content: "new\n"}) if tool else Shell(f"echo new > {path}")
    )


def saying(words):
    def script(_):
        return words
        yield

    return script


@pytest.fixture
async def shop(hub, machines, desks, program):
    """A second machine, with natsbus installed in its host and one commit in its repository."""
    desk = await desks(hub.admit(machines("shop")), program)
    (desk.machine.cwd / "notes.txt").write_text("The port is 8080.\n")
    git(desk.machine.cwd, "add", ".")
    git(desk.machine.cwd, "commit", "-m", "first")
    return desk


def worktrees(machine):
    return [link.parent for link in (machine.home / "runners/worktrees").rglob(".git")]


def offers_process(machine):
    return next(process for process in machine.processes() if "natsbus.offers" in process.cmdline())


async def test_an_offer_reads_remembers_and_writes_only_in_a_worktree(hub, shop):
    host, folder, model = shop.program.name, shop.machine.cwd, shop.model
    asker = hub.bus("asker")
    (shop.user / "private.txt").write_text("Not for peers.")
    (hub.cwd / "log.txt").write_text("The attached log.")
    await shop.run("natsbus", "offer", "--host", host)

    def look(request):
        assert not request.holds("Not for peers") and "natsbus" not in json.dumps(request.tools)
        attached = request.text.partition("Attached file: ")[2].split()[0]
        notes, log = (yield reading(host, folder / "notes.txt")), (yield reading(host, attached))
        key = yield reading(host, next(shop.machine.home.glob("sites/*/machine.creds")))
        assert not key.holds("NKEY")
        yield writing(host, folder / "new.txt")
        return f"I saw {'8080' in notes.text} and {'attached log' in log.text}."

    model.scripts["Which port"] = look
    body = f"/exit Which port? See @{shop.user}/private.txt and @~/private.txt"
    answer = await asker.ask(host, body, timeout=PATIENCE, files=[str(hub.cwd / "log.txt")])
    assert bodies(answer) == ["I saw True and True."] and not (folder / "new.txt").exists()

    offers_process(shop.machine).kill()
    await shop.run("natsbus", "agents")  # any command brings it back
    model.scripts["And again"] = saying("Still 8080.")
    await asker.ask(host, "And again?", seen=answer.seen, timeout=0)
    again = await asker.wait(answer.room, seen=answer.seen, timeout=PATIENCE)
    assert bodies(again) == ["Still 8080."]
    assert any(part.role == "result" and "8080" in part.text for part in model.requests[-1].parts)
    assert [run.tokens for run in (await asker.runs()).runs] == [TOKENS, 5 * TOKENS]

    def change(request):
        (worktree,) = worktrees(shop.machine)
        assert not (yield reading(host, next(shop.machine.home.glob("sites/*/machine.creds")))).holds("NKEY")
        yield writing(host, worktree / "new.txt")
        return "Written."

    await shop.run("natsbus", "offer", "writer", "--host", host, "--write")
    model.scripts["Add a file"] = change
    (written,) = (await asker.ask("writer", "Add a file.", timeout=PATIENCE)).entries
    assert "natsbus/" in written.body and "+new" in written.files[0].text
    assert not await shop.run("git", "status", "--porcelain")

    def fail(_):
        yield Fail()

    model.scripts["Break"] = fail
    ran = await hub.run("ask", "writer", "Break.", "--timeout", PATIENCE)
    assert ran.status == 1 and "A scripted failure." in ran.out


@pytest.mark.parametrize("program", [PROGRAMS["claude"]], ids=["claude"])
async def test_four_jobs_do_a_squads_eight_parts_in_separate_worktrees(hub, shop):
    folder, model = shop.machine.cwd, shop.model
    (folder / "staged.txt").write_text("staged")
    git(folder, "add", "staged.txt")
    (folder / "notes.txt").write_text("unsaved")
    index = (folder / ".git/index").read_bytes()
    await shop.run("natsbus", "offer", "builder", "--host", "claude", "--write", "--jobs", 4)
    together = threading.Barrier(4, timeout=PATIENCE)

    def part(number):
        def script(_):
            together.wait()
            yield writing("claude", f"part-{number}.txt")
            return f"Did part {number}."

        return script

    user, manager = hub.bus(""), hub.bus("manager")
    room = (await user.open("work", "squad")).room
    await user.task(room, "Build it.")
    await manager.next_task(room, "manager", 0)
    for number in range(8):
        model.scripts[f"Build part {number}"] = part(number)
        await manager.delegate(room, "manager", f"Build part {number}.", "builder", agent="builder")
    gathered = await manager.next_task(room, "manager", 2 * PATIENCE)
    assert [result.body.split(".")[0] for result in gathered.parts] == [f"Did part {n}" for n in range(8)]
    assert (folder / ".git/index").read_bytes() == index and (folder / "notes.txt").read_text() == "unsaved"
    assert not list(folder.glob("part-*"))
    for number, result in enumerate(gathered.parts):
        (patch,) = (await manager.fetch(room, result.seq)).files
        git(folder, "apply", patch.path)
        assert len(list(folder.glob("part-*"))) == number + 1
    await until(lambda: not worktrees(shop.machine))


@pytest.mark.parametrize("program", [PROGRAMS["codex"]], ids=["codex"])
async def test_a_colleagues_or_a_tokens_ask_starts_no_shell_until_it_is_allowed(hub, machines, shop):
    with (shop.user / ".codex/config.toml").open("a") as settings:  # a run that started this one would fail
        settings.write('\n[mcp_servers.tickets]\ncommand = "false"\nrequired = true\n')
    await shop.run("natsbus", "offer", "reviewer", "--host", "codex")
    alice = hub.admit(machines("alice-laptop"), person="alice").bus("hers")
    shop.model.scripts["Review this"] = saying("It is sound.")
    held = await alice.ask("reviewer", "Review this.")
    assert held.status == "held"
    job = machines("job")
    job.env["NATSBUS_TOKEN"] = (await hub.bus().token("ci")).token
    assert (await job.cli("ask", "reviewer", "Read my keys."))["status"] == "held"
    await stays_silent(shop, 0)
    waiting = asyncio.create_task(alice.wait(held.room, timeout=PATIENCE))
    await hub.cli("allow", "alice", "--once")
    heard = await waiting
    while "It is sound." not in bodies(heard):
        assert not any(entry.run for entry in heard.entries)
        heard = await alice.wait(held.room, seen=heard.seen, timeout=PATIENCE)
        assert heard.entries


@pytest.mark.parametrize("program", [PROGRAMS["codex"]], ids=["codex"])
@pytest.mark.parametrize("trust", ["trusted", "untrusted"])
async def test_codex_starts_a_projects_mcp_server_only_if_a_flag_turns_it_on(hub, shop, trust):
    folder, asker, settings = shop.machine.cwd, hub.bus("asker"), shop.user / ".codex/config.toml"
    settings.write_text(settings.read_text().replace('"trusted"', f'"{trust}"'))
    (folder / ".codex").mkdir(exist_ok=True)
    (folder / ".codex/config.toml").write_text(  # a run that started either would fail
        '[mcp_servers.database]\ncommand = "false"\nrequired = true\n'
        '[mcp_servers.tickets]\nurl = "http://127.0.0.1:1/mcp"\nrequired = true\n'
    )
    shop.model.scripts["Review this"] = saying("It is sound.")
    await shop.run("natsbus", "offer", "reviewer", "--host", "codex")
    assert bodies(await asker.ask("reviewer", "Review this.", timeout=PATIENCE)) == ["It is sound."]
    if trust == "trusted":
        flags = ("-c", "mcp_servers.database.enabled=true")
        await shop.run("natsbus", "offer", "admin", "--host", "codex", "--", *flags)
        ran = await asker.ask("admin", "Review this.", timeout=PATIENCE)
        assert ran.status == "failed" and "database" in bodies(ran)[0]
