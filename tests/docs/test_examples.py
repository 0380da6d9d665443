"""The manual's examples do what their pages say. Each page has a test of its own name."""

import asyncio
import json
import re
import sys
from datetime import date, timedelta
from pathlib import Path
from textwrap import indent

import pytest

from tests.docs.pages import PAGES, Page, blocks, examples, finished, printed, stand_in
from tests.support.agents import answer, listed
from tests.support.proxy import Proxy
from tests.support.repositories import new_repository
from tests.support.rooms import bodies, gather_in, member
from tests.support.sites import enrolled, hub_port, link_is, own_server, whole_hub
from tests.support.waiting import free_port, until

BY_TEST = {f"test_{page.stem.lower().replace('-', '_')}": page for page in PAGES if examples(page)}
slow = pytest.mark.slow


def test_each_page_with_examples_has_its_test():
    assert BY_TEST.keys() <= globals().keys()


@pytest.fixture
def page(request):
    page = Page(BY_TEST[request.node.name])
    yield page
    assert not page.waiting, "run each example, or leave it out with a reason"


def loopback():
    return f"127.0.0.1:{hub_port()}"


def home_of(machine):
    return Path(machine.env["HOME"])


def codex_that_says(machine, text):
    event = {"type": "item.completed", "item": {"type": "agent_message", "text": text}}
    stand_in(machine, "codex", f"echo '{json.dumps(event)}'")


@slow
async def test_rooms(page, hub):
    page["$ROOM"] = room = await page.run(hub, "open")
    assert re.fullmatch(r"token-refresh-\d{8}-\d{4}", room)
    for start in ("join", "join", "send"):
        await page.run(hub, start)
    assert "rotate the token?" in await page.run(hub, "wait")
    await page.run(hub, "send")
    assert "on every call" in await page.run(hub, "poll")
    assert "state: open" in await page.run(hub, "close")
    assert "state: closed" in await page.run(hub, "close")
    assert re.search("(?s)rotate the token.*on every call.*closed", await page.run(hub, "recap"))


@slow
async def test_asking(page, hub):
    backend = await listed(hub, "backend")
    assert re.search("backend +idle", await page.run(hub, "agents"))
    said, _ = await asyncio.gather(page.run(hub, "ask"), answer(backend, "On every call."))
    assert "On every call." in said
    agents = [await listed(hub, name) for name in ("web", "mobile")]
    for start in ("ask web,mobile", "ask --all"):
        said, *_ = await asyncio.gather(page.run(hub, start), *(answer(each, "Yes.") for each in agents))
        assert said.count("Yes.") == 2


async def test_files(page, hub):
    page["ROOM"], _ = await gather_in(hub, "frontend")
    (hub.cwd / "build.log").write_text("error: no such module")
    await page.run(hub, "send")
    (path,) = re.findall(r"/\S+build.log", await page.run(hub, "fetch"))
    assert Path(path).read_text() == "error: no such module"


@slow
async def test_erasing(page, hub):
    room, agent = await gather_in(hub, "agent")
    page["ROOM"] = room
    await agent.send(room, "The customer's address")
    await page.run(hub, "redact")
    assert bodies(await hub.cli("recap", room)) == ["[redacted]"]
    await page.run(hub, "gc")
    assert len((await hub.cli("list"))["rooms"]) == 1  # it has not ended
    await page.run(hub, "delete")
    assert (await hub.cli("recap", room))["error"]["code"] == "room_not_found"


@slow
async def test_teams(page, hub):
    page["$ROOM"] = await page.run(hub, "open")
    await page.run(hub, "task")
    assert "Add rate limiting" in await page.run(hub, "get-next-task")
    await page.run(hub, "handoff")
    assert "tests/test_login.py" in await page.run(hub, "get-next-task")
    await page.run(hub, "handoff")
    assert "Per IP or per account?" in await page.run(hub, "board")
    assert "for reviewer" in await page.run(hub, "task")
    await listed(hub, "backend")
    assert "agent: backend" in await page.run(hub, "assign")
    assert "You are the builder" in await page.run(hub, "get-system-prompt")
    page["$SQUAD"] = await page.run(hub, "open")
    for start in ("task", "get-next-task", "delegate", "delegate", "delegate", "get-next-task"):
        await page.run(hub, start)
    (board,) = blocks("docs/teams.md", "text")
    assert re.sub(r"\d+s *", "", board) in re.sub(r"\d+s *", "", await page.run(hub, "board"))
    assert "t3 for builder is pending" in await page.run(hub, "reassign")
    await page.run(hub, "backlog add")
    assert "Cache the avatars" in await page.run(hub, "backlog list")
    assert "queued" in await page.run(hub, "backlog promote")


@slow
async def test_claims(page, hub):
    room, _ = await gather_in(hub, "builder")
    page["ROOM"] = room
    await page.run(hub, "claim")
    assert "docs/login.md" in await page.run(hub, "claims")
    await page.run(hub, "release")
    assert (await hub.bus().claims(room)).claims == []
    await hub.run("init", program=["git"])
    assert "pre-commit" in await page.run(hub, "claims")


@slow
async def test_readme(page, machines):
    desk, laptop = machines("desk", listen=None), machines("laptop")
    page["0.0.0.0:14222"] = address = loopback()
    assert address in await page.run(desk, "up")
    desk.cwd = new_repository(desk.cwd / "shop")
    codex_that_says(desk, "Looks sound")
    await page.run(desk, "offer")
    assert "Looks sound" in await page.run(desk, "ask")
    await desk.cli("offer", "shop-codex", "--stop")

    page["INVITE"] = await page.run(desk, "invite")
    await page.run(laptop, "enroll")
    assert (await laptop.bus().ping()).site == desk.hub.require().site

    (home_of(desk) / ".codex").mkdir()
    await page.run(desk, "install")
    assert "natsbus" in (home_of(desk) / ".codex/config.toml").read_text()
    await listed(laptop, "backend")
    assert re.search("backend +idle", await page.run(desk, "agents"))
    await printed((await page.start(desk, "web", "--port 0 --no-open")).stdout, "url:")
    await page.run(desk, "uninstall")
    assert [path.name for path in home_of(desk).rglob("*")] == [".codex"]
    assert "has stopped" in await page.run(desk, "down")


@slow
async def test_machines(page, machines):
    desk, laptop = machines("desk", listen=None), machines("laptop")
    page["desk-3f2a"] = own = (await laptop.bus().ping()).site
    page["0.0.0.0:14222"] = loopback()
    await page.run(desk, "up")
    page["0.0.0.0:14443"] = loopback()
    assert "wss://" in await page.run(desk, "up --websocket")
    page["INVITE"] = await page.run(desk, "invite")
    await page.run(laptop, "enroll")
    assert re.search("laptop +enrolled", await page.run(desk, "machines"))

    page["ROOM"] = room = (await desk.bus().open("plan")).room
    page["TOKEN"] = (await desk.bus("backend").join(room)).reclaim_token
    await page.run(laptop, "join")
    assert (await member(desk.bus(), room, "backend")).machine == "laptop"

    await page.run(desk, "revoke")
    assert (await laptop.cli("ping"))["error"]["cause"] == "revoked"
    site = desk.hub.require().site
    assert re.search(f"(?s){site}.*{own}", await page.run(laptop, "sites"))
    assert re.search(f"(?s){own}.*{site}", await page.run(laptop, "sites desk-3f2a --default"))
    await page.run(laptop, "sites desk-3f2a --forget")
    assert list(laptop.home.glob("replaced-*")) and not laptop.pid("supervisor")

    async with Proxy(desk.hub.require().port) as tunnel, Proxy(desk.hub.require().port) as new:
        page["127.0.0.1:24222"], page["new.example:14222"] = tunnel.url, new.url
        page["INVITE"] = await page.run(desk, "invite laptop --owner")
        await page.run(laptop, "enroll INVITE --url")
        tunnel.cut()
        assert new.url in await page.run(laptop, "sites --url")
        await laptop.bus().say(room, "Only an owner may say this.")
        page["hub.example:14222"] = new.url
        await desk.cli("revoke", "laptop", "--yes")
        invite = await page.run(desk, "invite laptop --url")
        assert "error" not in await machines("again").cli("enroll", "-", stdin=invite.encode())


@slow
async def test_people(page, machines):
    desk, laptop = machines("desk", listen=None, person="olga"), machines("alice-laptop")
    page["0.0.0.0:14222"] = loopback()
    await page.run(desk, "up")
    page["INVITE"] = await page.run(desk, "invite")
    await page.run(laptop, "enroll")
    (home_of(laptop) / ".codex").mkdir()
    await page.run(laptop, "install")
    backend = await listed(laptop, "backend")

    assert re.search("backend +idle +alice", await page.run(desk, "agents"))
    assert "held" in await page.run(desk, "ask")
    assert (await backend.wait(timeout=0)).entries == []
    assert "rotate the token?" in await page.run(laptop, "needs")
    await page.run(laptop, "allow olga --once")
    await answer(backend, "On every call.")
    assert bodies(await desk.bus("frontend").wait())[-1] == "On every call."
    for start, is_held in (("allow olga", False), ("allow olga --stop", True)):
        await page.run(laptop, start)
        assert ((await desk.bus("web").ask("alice/backend", "More?", timeout=0)).status == "held") == is_held

    await page.run(desk, "revoke")
    assert (await laptop.cli("ping"))["error"]["cause"] == "revoked"


@slow
async def test_jobs(page, hubs, machines):
    hub = await hubs(websocket=(address := loopback()))
    page["wss://bus.example/natsbus"] = f"wss://{address}/natsbus"
    job, sandbox, contractor = map(machines, ("job", "sandbox", "contractor"))
    for machine in (job, sandbox, contractor):
        machine.env["no_proxy"] = "*"

    job.env["NATSBUS_TOKEN"] = await page.run(hub, "token ci")
    agent = await listed(hub, "builder", repository="shop")
    await agent.open("builds", "topic")
    (job.cwd / "build.log").write_text("error: no such module\n")
    script = blocks("docs/jobs.md", "yaml")[0].partition("run: |")[2]
    path = f"{Path(sys.executable).parent}:{job.env['PATH']}"
    step = await job.spawn("-ec", script, program=["sh"], env={"PATH": path})
    assert "no such module" in (await answer(agent, "Mended on main.")).entries[0].body
    assert "Mended on main." in await finished(step)

    sandbox.env["NATSBUS_TOKEN"] = token = await page.run(hub, "token sandbox")
    (home_of(sandbox) / ".codex").mkdir()
    await page.run(sandbox, "install")
    assert token[20:60] not in (home_of(sandbox) / ".codex/config.toml").read_text()
    out, _ = await (await page.start(sandbox, "doctor")).communicate()
    assert "✓ coordinator" in out.decode()

    page["ROOM"] = room = (await agent.open("plan")).room
    await contractor.cli("enroll", await page.run(hub, "invite"))
    for count in (2, 1):
        await page.run(hub, "grant")
        assert len((await contractor.cli("list"))["rooms"]) == count
    assert (await contractor.cli("join", room))["room"] == room


@slow
async def test_troubleshooting(page, hub, machines):
    laptop = hub.admit(machines("laptop"))
    sides = page.run(hub, "ready --as codex"), page.run(laptop, "ready --as grok")
    (shown,) = blocks("docs/troubleshooting.md", "text")
    for out in await asyncio.gather(*sides):
        assert re.findall(r"✓ [^[]+|READY:.*", out) == re.findall(r"✓ [^[]+|READY:.*", shown)
    assert "✓ coordinator" in await page.run(hub, "doctor")
    assert "grok has joined from laptop" in await page.run(hub, "doctor --as")


@slow
async def test_operating(page, machine):
    room, a = await gather_in(machine, "a")
    await a.send(room, "before")
    assert "supervisor" in await page.run(machine, "up")
    assert "natsbus_serving 1" in await page.run(machine, "metrics")
    await page.run(machine, "context")
    context = json.loads((home_of(machine) / ".config/nats/context/natsbus.json").read_text())
    assert context["url"] == machine.hub.require().url and Path(context["creds"]).exists()
    page.leave_out("nats --context", because="the nats CLI is not installed")

    await page.run(machine, "backup")
    await a.send(room, "after")
    await page.run(machine, "restore")
    assert bodies(await machine.cli("recap", room)) == ["before"]
    await page.run(machine, "backup site.backup --move")
    assert "moved" in (await machine.run("up")).err
    await page.run(machine, "up --resume")
    assert bodies(await machine.cli("recap", room)) == ["before"]


@slow
async def test_cluster(page, machines):
    old, nodes = await whole_hub(machines, "home"), {name: machines(name) for name in "abc"}
    laptop = await enrolled(old, machines("laptop"))
    room, a = await gather_in(old, "a")
    await a.send(room, "before the move")
    await page.run(old, "backup")

    addresses = {name: loopback() for name in nodes}
    page["a.example:14222"] = addresses["a"]
    page["a.example,b.example,c.example"] = ",".join(addresses.values())
    for name, node in nodes.items():
        (node.cwd / "site.backup").write_bytes((old.cwd / "site.backup").read_bytes())
        await page.run(node, "restore", f"--node {addresses[name]}")  # as all three are on one computer
    await page.run(laptop, "sites")
    assert bodies(await laptop.cli("recap", room)) == ["before the move"]

    user = await own_server(machines, "own")
    await printed((await page.start(user("coordinator"), "coordinator")).stderr, "serving")
    assert (await user("laptop").bus().ping()).site == "main"


@slow
async def test_federation(page, machines):
    home, lab = machines("home", site="home", listen=None), await whole_hub(machines, "lab")
    page["0.0.0.0:14222"] = loopback()
    await page.run(home, "up")
    page["INVITE"] = await page.run(home, "link invite")
    await page.run(lab, "link join")
    await until(lambda: link_is(home, "lab", "up"))

    room, frontend = await gather_in(home, "frontend")
    page["ROOM"] = room
    await page.run(home, "link share")
    assert re.search(f"home +up.*{room}", await page.run(lab, "link list"))
    await page.run(lab, "join")
    await page.run(lab, "send")
    (entry,) = (await frontend.wait(room)).entries
    assert (entry.sender, entry.body) == ("backend@lab", "The migration is ready.")
    await listed(home, "backend")
    await page.run(home, "link share --agent")
    assert "backend@home" in (await lab.run("agents")).out
    await page.run(home, "link remove")
    assert [row.name for row in (await frontend.status(room)).members] == ["frontend"]

    page["home.example:17422"] = address = f"127.0.0.1:{home.hub.require().link_port}"
    assert address in await page.run(home, "link invite lab --url", "--json")


@slow
async def test_hosts(page, hub):
    (home_of(hub) / ".cursor").mkdir()
    assert "cursor:" in await page.run(hub, "install")
    before = set(home_of(hub).rglob("*"))
    assert "codex:" in await page.run(hub, "install claude codex")
    assert set(home_of(hub).rglob("*")) == before
    await page.run(hub, "install --project")
    assert "--as=backend" in (hub.cwd / ".cursor/mcp.json").read_text()
    assert re.search("(?s)✓ Cursor.*for you.*✓ Cursor.*for this project", await page.run(hub, "doctor"))
    await page.run(hub, "uninstall")
    assert not any((home_of(hub) / ".cursor").iterdir())


@slow
async def test_hooks(page, hub):
    room, frontend, _ = await gather_in(hub, "frontend", "backend")
    await frontend.send(room, "Are you there?")
    hub.env |= {"NATSBUS_AS": "backend", "NATSBUS_HOOK_WAIT": "8"}
    held = json.loads(await page.run(hub, "hook"))
    assert held["decision"] == "block" and held["reason"].startswith(f"natsbus: In {room}, 1 entry awaits")


@slow
async def test_offers(page, hub):
    hub.cwd = new_repository(hub.cwd / "shop")
    (hub.cwd / "scripts").mkdir()
    stand_in(hub, "scripts/check.sh", 'echo "$* on $(cat)"')
    codex_that_says(hub, "Looks sound")
    stand_in(hub, "claude", """echo '{"type": "result", "result": "Done"}'""")
    for start in ("offer --host", "offer checks --about", "offer coder"):
        await page.run(hub, start)
    assert "Looks sound" in await page.run(hub, "ask codex")
    assert bodies(await hub.bus("asker").ask("linters", "a question")) == ["--quick on a question"]
    assert re.search("checks .*\ncoder .*\nshop-codex ", await page.run(hub, "offers"))
    assert "In all: runs 2, failed 0" in await page.run(hub, "runs")
    await page.run(hub, "offer checks --stop")

    await printed((await page.start(hub, "run --host")).stderr, "waiting to be asked")
    answered = await hub.bus("asker").ask("claude", "a question")
    assert (answered.to, bodies(answered)) == ("shop-claude-runner", ["Done"])

    for program in ("claude", "codex"):
        stand_in(hub, program, 'echo "$* on $(cat)"')
    room, asker = await gather_in(hub, "asker")
    page["ROOM"] = room
    await asker.send(room, "a question")
    runner = await page.start(hub, "run ROOM --as checker")
    assert bodies(await asker.wait(room)) == ["--quick on a question"]
    runner.terminate()
    assert "status: stopped" in await finished(runner)

    listed = await page.start(hub, "run --as docs")
    await listed.stderr.readline()  # it says that it is waiting to be asked
    assert bodies(await hub.bus("asker").ask("manual", "a question")) == ["-p on a question"]

    page["ROOM"] = room = (await hub.bus().open("work", "pair")).room
    await hub.bus().task(room, "a task")
    await page.start(hub, "run ROOM --role")
    assert (
        await hub.bus("reviewer").next_task(room, "reviewer")
    ).task.body == "exec --skip-git-repo-check - on a task"


@slow
async def test_search(page, hubs):
    hub = await hubs(embedding_model="/no/model/here")  # so that nothing is downloaded
    room, backend = await gather_in(hub, "backend", subject="auth", kind="topic")
    found = {
        "src/auth/token.py": "See src/auth/token.py:88",
        "'\"token expired\" staging'": "On staging the token expired",
        "deploy": "May I deploy?",
        '"login keeps timing out"': "The login keeps timing out",
        "-- --force": "Never push with --force",
    }
    for body in found.values():
        await backend.send(room, body, type="question")
    page["2026-03-01"], page["2026-03-07"] = (date.today() + timedelta(days) for days in (-1, 1))
    for query, body in found.items():
        assert re.findall("│ (.*)", await page.run(hub, f"search {query}")) == [body]


@slow
async def test_packets(page, hub):
    (hub.cwd / ".git").mkdir()
    packet = re.search(r"cross-talk-\S+", await page.run(hub, "packet send"))[0]
    page["cross-talk-agent.claude-auth-7-20260304T120000Z"] = packet
    assert packet.startswith("cross-talk-agent.claude-auth-7-")
    assert packet in await page.run(hub, "packet pending")
    assert f"ACK {packet}: confirmed" in await page.run(hub, "packet ack")

    (inbox := hub.cwd / "notes/_inbox.md").unlink()
    await page.run(hub, "packet sync")
    assert "Token refresh is in" in inbox.read_text()
    (file,) = hub.cwd.glob(f"artifacts/agent_comm/2*/{packet}.json")
    text = file.read_text()
    file.unlink()
    assert "restored" in await page.run(hub, "packet audit") and file.read_text() == text
    file.with_stem(f"{packet}-2").write_text(text.replace(packet, f"{packet}-2"))
    assert "imported: 1" in await page.run(hub, "packet import")

    (example,) = blocks("docs/packets.md", "python")
    program = f"import asyncio, natsbus\nasync def main():\n{indent(example, '    ')}asyncio.run(main())"
    assert await hub.run("-c", program, program=[sys.executable]) == (0, "", "")


@slow
async def test_moving_over(page, hub):
    room, engine, _ = await gather_in(hub, "engine", "mvp-api:a7f3c2")
    page["ROOM"] = room
    for body in ("first", "second"):
        await engine.send(room, body)
        assert f"│ {body}" in await page.run(hub, "poll")
    assert "votes: 1" in await page.run(hub, "close")
    await page.run(hub, "prune")
    assert len((await engine.status(room)).members) == 2

    (config,) = blocks("docs/moving-over.md", "json")
    host = await hub.mcp(*json.loads(config)["mcpServers"]["agent-bus"]["args"][1:])
    page["TOPIC"] = (await host.call("topic_create", name="plans"))["name"]
    page["FILE"] = file = hub.cwd / "status.md"
    file.write_text("All green.")
    await page.run(hub, "join TOPIC")
    await page.run(hub, "send TOPIC")
    assert "All green." in await page.run(hub, "recap TOPIC")

    page["ROOM"] = (await page.run(hub, "open")).splitlines()[0]
    await page.run(hub, "task")
    assert "Add rate limiting" in await page.run(hub, "get-next-task")
    assert "for reviewer" in await page.run(hub, "handoff")
    assert "You are the builder" in await page.run(hub, "get-system-prompt")
    assert "Cache the avatars" in await page.run(hub, "backlog add")
    assert "state: closed" in await page.run(hub, "complete")


@slow
async def test_http(page, hub):
    assert (await page.run(hub, "token")).startswith("natsbus-token-")
    page["bus.example"] = "localhost"
    for shown in ("http://127.0.0.1:", "https://localhost/mcp"):
        page["14290"] = free_port()
        await printed((await page.start(hub, "mcp --http")).stdout, shown)


@slow
async def test_console(page, hub):
    stand_in(hub, "browser", "touch opened")
    hub.env["BROWSER"] = "browser"
    page["8000"] = port = free_port()
    await page.start(hub, "web", "--port 0")
    await until((hub.cwd / "opened").exists)
    await printed((await page.start(hub, "web --port")).stdout, f"127.0.0.1:{port}")


@slow
async def test_needs(page, hub):
    room, backend = await gather_in(hub, "backend")
    page["ROOM"] = room
    for number in range(5):
        await backend.send(room, f"message {number}")
    everything, one = await page.start(hub, "watch"), await page.start(hub, "watch ROOM")
    await printed(everything.stdout, "Watching")
    await printed(one.stdout, "message 0")
    await page.run(hub, "signal")
    for watcher in (everything, one):
        await printed(watcher.stdout, "▶ NEEDS YOU backend asks you (high)")
    assert "Keep the old API?" in await page.run(hub, "needs")
    await page.run(hub, "say")
    await printed(one.stdout, "Settled")
    (reply,) = (await backend.wait(room)).entries
    assert (reply.body, reply.reply_to) == ("Keep it until March.", 6)


@slow
async def test_commands(page, machines):
    """The reference, whose examples are those of `--help`. Each stands alone, so the order is ours."""
    page.leave_to(other for other in PAGES if other != BY_TEST["test_commands"])
    desk = await whole_hub(machines, "home", hook_wait=8)

    async def run(*steps):
        for start, outcome in steps:
            assert outcome in await page.run(desk, start), start

    page["ROOM"] = room = (await page.run(desk, "open")).splitlines()[0]
    frontend, backend = desk.bus("frontend"), desk.bus("backend")
    for agent in (frontend, backend):
        await agent.join(room)
    await run(("send", "seq: 1"), ("inbox", room), ("poll", "Which endpoint"))
    await backend.send(room, "See src/auth/token.py")
    page["2026-03-01"] = date.today() - timedelta(1)
    await run(("search", "See src"), ("signal", "open"), ("say", "seq: 4"), ("recap", "> Keep the old API."))
    await run(("pause", "paused"), ("wake", "open"), ("status", "backend"), ("who", room), ("list", room))
    await backend.ack(room, (await backend.wait(room)).seen)
    await run(("rewind", "seen: 4"))
    await backend.wait(room)
    await backend.signal(room, "withdraw")
    await backend.wait(room)
    await run(("extend", "votes: 1"), ("close", "votes: 1"), ("leave", room))
    await backend.join(room)
    (desk.cwd / "build.log").write_text("error: no such module")
    attached = await desk.bus().say(room, "The log", files=[str(desk.cwd / "build.log")])
    page["4 --into"], page[" 12"] = f"{attached.seq} --into", " 1"
    await run(("fetch", "build.log"), ("redact", "It is gone"))
    await run(("evict", "backend"))

    page["ROOM"] = room = (await backend.open("work", "pair")).room
    page["t12"] = "t1"
    await run(("backlog add", "t1"), ("backlog list", "Cache"), ("backlog complete", "done"))
    await run(("backlog reopen", "backlog"), ("backlog promote", "pending"))
    builder = desk.bus("builder")
    await builder.next_task(room, "builder")
    await run(("claim", "src/auth/**"), ("claims", "Nobody else holds these."))
    page["t12"] = (await builder.handoff(room, "builder", message="Done.", next_role="user")).task.id
    await run(("dismiss", "is done"))

    page["ROOM"] = room = (await backend.open("parts", "squad")).room
    await desk.bus().task(room, "Ship the login")
    manager = desk.bus("manager")
    await manager.next_task(room, "manager")
    page["t12"] = (await manager.delegate(room, "manager", message="Build it", next_role="builder")).task.id
    for name in ("backend", "builder-2"):
        await listed(desk, name)
    await run(("delegate", "t3"), ("assign", "backend"), ("reassign", "builder-2"))
    page["ask backend"], asked = "ask api", await listed(desk, "api")  # which has no other mail
    said, _ = await asyncio.gather(page.run(desk, "ask"), answer(asked, "On every call."))
    assert "On every call." in said
    await run(("unlist", "is unlisted"))
    page.leave_out("natsbus notify", because="it needs an address to notify; its own tests have a mock")

    page["ID"] = re.search(r"cross-talk-\S+", await page.run(desk, "packet send"))[0]
    await run(
        ("packet ack", "confirmed"), ("install", "codex:"), ("ping", "home"), ("auth login", "accepted")
    )
    assert await page.run(desk, "hook") == ""  # nothing awaits it
    await printed((await page.start(desk, "web", "--port 0")).stdout, "url:")
    page.leave_out("natsbus mcp", because="it needs a host on its stdin; tests/mcp has one")
    page.leave_out("natsbus service", because="no test enables a real service; tests/hub has a stand-in")
    page.leave_out("natsbus demo", because="tests/acceptance runs it")

    await desk.bus().invite("contractor", rooms=[room])
    await desk.bus().invite("alices-laptop", person="alice")
    await run(("token", "natsbus-token-"), ("grant", room), ("allow", "now reaches"), ("runs", "No run"))
    laptop = await enrolled(desk, machines("laptop"))
    await desk.cli("backup", "site.backup")
    page["0.0.0.0:14222"] = page["new-hub.example:14222"] = address = loopback()
    desk.configure(listen=None)
    await run(("restore", address))
    await page.run(laptop, "sites")
    assert (await laptop.bus().status(room)).subject == "parts"
    await run(("down", "has stopped"))
