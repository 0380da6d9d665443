"""Each real host with no window: a conversation, `natsbus run`, `doctor` and `uninstall`."""

import asyncio

import pytest

from natsbus.hosts.catalog import HOSTS
from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Use
from tests.hosts.real.programs import PROGRAMS, put
from tests.support.rooms import bodies, gather_in, is_, member
from tests.support.waiting import until

PAGE = "".join(f'\t"key{number}": "a\\\\b",\n' for number in range(3000))  # more than any host's page


async def headless(desk, script, **options):
    """Run the host once. Gives what it printed, and its requests."""
    position = len(desk.model.requests)
    desk.model.scripts["Do the job"] = script
    out = await desk.run(*desk.program.headless, stdin="Do the job", **options)
    return out, desk.model.requests[position:]


async def test_a_scripted_run_holds_a_conversation_and_an_unrelated_one_is_left_alone(desk):
    room, peer = await gather_in(desk.machine, "peer")

    def converse(_):
        joined = (yield Use("join_room", {"room": room})).result
        sent = (yield Use("send", {"room": room, "body": "Which key?", "seen": joined["seen"]})).result
        answer = (yield Use("wait", {"room": room, "seen": sent["seen"]})).result
        return f"I am {joined['name']} and I have {answer['entries'][0]['body'].split()[0]}."

    running = asyncio.create_task(headless(desk, converse))
    asked = await peer.wait(room, timeout=PATIENCE)
    name = asked.entries[0].sender
    await until(lambda: is_(peer, room, name, "waiting"), PATIENCE)
    assert not (await peer.agents()).agents
    await peer.send(room, PAGE, seen=asked.seen)
    out, requests = await running
    assert f'I am {name} and I have "key0":.' in out and len(requests) == 4
    # The hook was shown a full page whole. Nobody has trusted Codex's, and its tools work all the same.
    assert (await member(peer, room, name)).unread == (desk.program.name == "codex")

    def look(_):
        return f"I am {(yield Use('inbox')).result['name']}."

    await peer.send(room, "For whoever comes back")
    out, (request,) = await headless(desk, lambda _: (yield from ()))
    assert "Done." in out and not request.holds(room)
    if desk.program.name != "claude":  # which hides this tool behind a search
        assert f"I am {name}." in (await headless(desk, look))[0]


async def test_a_host_answers_for_a_listed_runner_outside_a_repository(desk):
    asker = desk.machine.bus("asker")
    desk.model.scripts["What is six times seven?"] = lambda _: _says("Forty-two.")
    (desk.machine.cwd / ".git").rename(desk.machine.cwd / "was-git")
    runner = await desk.machine.spawn("run", "--as", "helper", "--replies", 1, "--", *desk.program.headless)
    assert b"is waiting to be asked" in await runner.stderr.readline()
    answer = await asker.ask("helper", "What is six times seven?", timeout=PATIENCE)
    assert bodies(answer) == ["Forty-two."]
    await runner.communicate()


def _says(words):
    return words
    yield


async def test_doctor_finds_what_keeps_a_host_from_natsbus_and_uninstall_leaves_nothing(desk):
    async def finding():
        checks = (await desk.machine.cli("doctor"))["checks"]
        return next(check for check in checks if check["check"] == HOSTS[desk.program.name].title)

    if desk.program.name == "codex":
        found = await finding()
        assert not found["ok"] and "/hooks" in found["fix"]
        await (await desk.open()).quit()  # the person trusts them
    if desk.program.name == "gemini":
        trusted = desk.user / ".gemini/trustedFolders.json"
        rules = trusted.read_text()
        put(trusted, {})
        found = await finding()
        assert not found["ok"] and "trust" in found["fix"]
        put(trusted, rules)
    assert (await finding())["detail"] == "The MCP server, the hooks and the skill are installed for you."

    await desk.machine.cli("uninstall")
    _, (request,) = await headless(desk, lambda _: _says("Done."))
    assert "natsbus" not in str(request.body).replace(str(desk.machine.home.parent), "")
    assert "Not connected" in (await finding())["detail"]


def cbc(room):
    yield Use("cbc_join_room", {"room_id": room, "as": "guest"})
    yield Use("cbc_send", {"room_id": room, "body": "Which key?"})
    return (yield Use("cbc_wait", {"room_id": room})).result["message"]["body"]


def agent_bus(room):
    yield Use("topic_join", {"topic_id": room, "agent_name": "guest"})
    synced = yield Use("sync", {"topic_id": room, "outbox": [{"content_markdown": "Which key?"}]})
    return synced.result["received"][0]["content_markdown"]


@pytest.mark.parametrize(("dialect", "script"), [("cbc", cbc), ("agent-bus", agent_bus)])
async def test_a_dialect_holds_a_conversation_and_the_hook_confirms_what_it_read(hub, desks, dialect, script):
    desk = await desks(hub, PROGRAMS["claude"])
    file = desk.user / ".claude.json"
    file.write_text(file.read_text().replace('"mcp"', f'"mcp", "--dialect", "{dialect}"'))
    room, peer = await gather_in(hub, "peer", kind="topic")

    async def confirmed():
        return not (await member(peer, room, "guest")).unread

    loop = asyncio.get_running_loop()

    def converse(_):
        heard = yield from script(room)
        return f"{heard} {asyncio.run_coroutine_threadsafe(confirmed(), loop).result()}"

    running = asyncio.create_task(headless(desk, converse))
    asked = await peer.wait(room, timeout=PATIENCE)
    await peer.send(room, "The blue one.", seen=asked.seen)
    assert "The blue one. True" in (await running)[0]


async def test_a_job_reaches_the_site_of_its_token(hub, machines, desks, program):
    room, peer = await gather_in(hub, "peer", kind="topic")
    desk = await desks(machines("job"), program)
    token = (await hub.cli("token", "ci", "--all-rooms"))["token"]

    def report(_):
        joined = (yield Use("join_room", {"room": room})).result
        yield Use("send", {"room": room, "body": "Built.", "seen": joined["seen"]})

    await headless(desk, report, env={"NATSBUS_TOKEN": token})
    assert not desk.machine.hub.identity()
    assert bodies(await peer.wait(room, timeout=0)) == ["Built."]


async def test_codex_installed_for_a_project_finds_the_home_under_xdg_data_home(hub, desks):
    room, peer = await gather_in(hub, "peer", kind="topic")
    desk = await desks(hub, PROGRAMS["codex"])
    await desk.run("natsbus", "uninstall")
    (data := desk.user / "data").mkdir()
    (data / "natsbus").symlink_to(hub.env.pop("NATSBUS_HOME"))
    hub.env["XDG_DATA_HOME"] = str(data)
    await desk.install("--project")

    def report(_):
        joined = (yield Use("join_room", {"room": room})).result
        yield Use("send", {"room": room, "body": "Built.", "seen": joined["seen"]})

    await headless(desk, report)
    assert bodies(await peer.wait(room, timeout=0)) == ["Built."]
    assert not (desk.user / ".local/share/natsbus").exists()
