"""Sending, acknowledging and listing packets."""

import asyncio
import json
import re
import shutil
import subprocess

import pytest

from natsbus.packets import Packets
from natsbus.packets.surfaces import FOLDER
from tests.support.packets import NOTE, Checkout, pending_ids
from tests.support.repositories import git, new_repository
from tests.support.rooms import refused
from tests.support.sites import linked_sites

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def shop(hub):
    return Checkout(hub)


async def test_a_packet_is_written_to_three_surfaces_in_the_conventional_formats(shop):
    details = {"next_action": "Review", "where": "src/a.py", "why": "Expiry", "how": "Retry", "risk": "high"}
    sent = await shop.as_("agent.Claude").send(**NOTE, **details, status="verify", proof=["a.log", "b.log"])
    packet = sent.packet
    stamp = re.sub(r"[-:]|\.\d+", "", packet.created_at)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", packet.created_at)
    assert re.fullmatch("[0-9a-f]{32}", packet.session_id) and re.fullmatch("[a-z]+-[a-z]+", packet.codename)
    expected = {
        "packet_id": f"cross-talk-agent.claude-auth-7-{stamp}",
        "session_id": packet.session_id,
        "codename": packet.codename,
        "created_at": packet.created_at,
        "sender": "agent.Claude",
        "recipient": "agent.codex",
        "task_id": "AUTH-7",
        "summary": "Token refresh is in",
        "status": "verify",
        **details,
        "proof": ["a.log", "b.log"],
    }
    file = shop.root / f"artifacts/agent_comm/{stamp[:8]}/{expected['packet_id']}.json"
    assert json.loads(file.read_text()) == expected
    lane = shop.root / "artifacts/agent_comm/github_lanes/cross_talk.jsonl"
    assert lane.read_text() == json.dumps(expected, separators=(",", ":")) + "\n"
    line = f"- [{packet.created_at}] agent.Claude -> agent.codex | AUTH-7 | verify | Token refresh is in"
    assert (shop.root / "notes/_inbox.md").read_text() == f"# Inbox\n\n{line}\n"
    state = json.loads((shop.root / "artifacts/agent_comm/session_state/agent.claude.json").read_text())
    assert state == {key: expected[key] for key in ("sender", "session_id", "codename")} | {
        "updated_at": packet.created_at
    }
    status = await shop.bus.status(sent.room)
    assert (status.subject, status.kind) == ("shop", "topic")


async def test_each_sender_keeps_its_session_until_it_asks_for_another(shop):
    async def session(name, **options):
        packet = (await shop.as_(name).send(**NOTE, **options)).packet
        return packet.session_id, packet.codename

    upper, lower = await session("agent.Codex"), await session("agent.codex")
    assert upper[0] != lower[0]
    assert (await session("agent.Codex"), await session("agent.codex")) == (upper, lower)
    assert await session("agent.Codex", codename="owl") == await session("agent.Codex") == (upper[0], "owl")
    (shop.root / FOLDER / "session_state/agent.codex.json").write_text("{")
    with refused("invalid", "damaged"):
        await session("agent.Codex")
    fresh = await session("agent.Codex", new_session=True)
    assert fresh[0] != upper[0] and await session("agent.Codex") == fresh


async def test_packets_of_one_second_get_a_file_and_a_line_each_the_same_on_every_machine(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    senders = [shop.as_("a"), shop.as_("A"), far.as_("a!")] * 6
    sent = await asyncio.gather(*(sender.send(**NOTE) for sender in senders))
    await asyncio.gather(shop.as_("a").sync(), far.as_("b").sync())
    in_order = [filed.packet.packet_id for filed in sorted(sent, key=lambda filed: filed.packet.seq)]
    assert shop.ids() == in_order and len(set(in_order)) == len(shop.files()) == 18
    assert len(shop.inbox.read_text().splitlines()) == 2 + 18
    assert shop.surfaces() == far.surfaces()
    assert (await far.as_("b").audit()).ok


async def test_ids_differ_between_rooms_that_write_to_one_repository(shop):
    rooms = [(await shop.bus.open(name, "topic")).room for name in "xyz"]
    for room in rooms:
        await shop.as_("a", room).send(**NOTE)
    assert len(shop.files()) == 3
    assert all([(await shop.as_("a", room).audit()).ok for room in rooms])


async def test_a_packet_is_pending_for_exactly_its_recipient_until_it_is_acknowledged(shop):
    claude, codex = shop.as_("agent.claude"), shop.as_("agent.codex")
    first, second = [(await claude.send(**NOTE)).packet.packet_id for _ in range(2)]
    assert await pending_ids(codex) == [first, second]
    assert await pending_ids(shop.as_("agent.codex2")) == await pending_ids(shop.as_("agent.Codex")) == []
    with refused("forbidden"):
        await claude.ack(first)
    with refused("invalid", "no packet"):
        await codex.ack("cross-talk-nothing")

    ack = (await codex.ack(first)).packet
    assert (ack.summary, ack.status) == (f"ACK {first}: confirmed", "done")
    assert (ack.task_id, ack.recipient) == ("AUTH-7", "agent.claude")
    await shop.machine.restart_coordinator()
    again = await codex.ack(first)
    assert again.duplicate and again.packet == ack and len(shop.ids()) == 3
    assert await pending_ids(codex) == [second]
    assert await pending_ids(claude) == []
    with refused("invalid", "is an acknowledgement"):
        await claude.ack(ack.packet_id)

    by_hand = {"to": "agent.claude", "task_id": "AUTH-7", "summary": f"ACK {second}: ok", "status": "done"}
    await shop.as_("bystander").send(**by_hand)
    assert await pending_ids(codex) == [second]
    await codex.send(**by_hand)
    assert await pending_ids(codex) == []


async def test_a_packet_wakes_only_its_recipient_and_an_ack_counts_as_reading_it(shop):
    claude, codex, bus = shop.as_("agent.claude"), shop.as_("agent.codex"), shop.bus.named("agent.codex")
    room = (await codex.pending()).room
    for name in (bus.name, "other"):
        await shop.bus.named(name).join(room)
    waiting = asyncio.create_task(bus.wait(room))
    first, second = [(await claude.send(**NOTE)).packet.packet_id for _ in range(2)]
    entry = (await waiting).entries[0]
    assert (entry.kind, json.loads(entry.body)["packet_id"]) == ("packet", first)
    assert (await shop.bus.named("other").inbox()).rooms == []

    await codex.ack(second)
    assert (await bus.inbox()).rooms[0].unread == 2
    await shop.bus.named("agent.claude").send(room, "and a message")
    await codex.ack(first)
    assert [entry.body for entry in (await bus.wait(room)).entries] == ["and a message"]


async def test_a_late_joiner_finds_a_packet_however_old_it_is(shop):
    sent = await shop.as_("agent.claude").send(**NOTE)
    for number in range(25):
        await shop.bus.named("agent.claude").send(sent.room, f"chatter {number}")
    joined = await shop.bus.named("agent.codex").join(sent.room)
    assert all(entry.kind == "message" for entry in joined.entries) and "pending" in joined.next
    assert await pending_ids(shop.as_("agent.codex")) == [sent.packet.packet_id]


async def test_another_machine_cannot_use_a_name(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    await shop.as_("a").send(**NOTE)
    with refused("name_taken"):
        await far.as_("a").send(**NOTE)


async def test_looking_at_what_is_pending_takes_nobodys_name(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    sent = await shop.as_("a").send(**NOTE)
    looked = await shop.as_("agent.codex").pending()
    assert looked.packets == [sent.packet] and "join" in looked.next
    assert [member.name for member in (await shop.bus.status(sent.room)).members] == ["a"]
    await far.as_("agent.codex").ack(sent.packet.packet_id)
    assert "join" not in (await far.as_("agent.codex").pending()).next


async def test_a_key_makes_a_retry_safe(shop):
    first, again = [await shop.as_("a").send(**NOTE, key="k", new_session=True) for _ in range(2)]
    assert (first.duplicate, again.duplicate, again.packet) == (False, True, first.packet)
    with refused("conflict"):
        await shop.as_("a").send(**NOTE, key="k", status="done")
    assert len(shop.ids()) == 1


async def test_a_room_with_a_cap_or_no_such_room_takes_no_packet(shop):
    with refused("invalid", "cap"):
        await shop.as_("a", (await shop.bus.open("chat")).room).send(**NOTE)
    with refused("room_not_found"):
        await shop.as_("a", "misspelt").send(**NOTE)


async def test_no_text_breaks_a_line_or_leaves_the_repository(shop):
    summary = "one | two\n- [x] a -> b | forged\r\u2028\x85\x1b[2J é"
    sent = await shop.as_("../../up").send(to="a|b", task_id="../../../../etc/x", summary=summary)
    await shop.as_("代理").send(to="b", task_id="任务", summary="总结")
    assert len(shop.lane.read_text().splitlines()) == len(shop.files()) == 2
    lines = shop.inbox.read_text().splitlines()[2:]
    assert [len(line.split(" | ")) for line in lines] == [4, 4] and "\x1b" not in lines[0]
    assert json.loads(shop.file(sent.packet).read_text())["summary"] == summary
    assert [path.name for path in shop.machine.cwd.iterdir()] == ["shop"]
    assert (await shop.as_("b").audit()).ok


@pytest.mark.parametrize("link", ["notes", "artifacts"])
async def test_a_link_out_of_the_repository_is_not_followed(shop, tmp_path, link):
    (tmp_path / "outside").mkdir()
    (shop.root / link).symlink_to(tmp_path / "outside")
    with refused("invalid", "out of the repository"):
        await shop.as_("a").send(**NOTE)
    assert not list((tmp_path / "outside").iterdir()) and (await shop.bus.rooms()).rooms == []


async def test_wrong_fields_are_refused_and_nothing_is_written(shop):
    wrong = [("invalid", {name: " "}) for name in NOTE]
    wrong += [
        ("invalid", {"status": "finished"}),
        ("invalid", {"risk": "none"}),
        ("invalid", {"sumary": "x"}),
    ]
    wrong += [
        ("invalid", {"task_id": "a\nb"}),
        ("invalid", {"why": "\ud800"}),
        ("invalid", {"proof": [{1: 2}]}),
    ]
    wrong += [("too_large", {"how": "x" * 40_000}), ("too_large", {"task_id": "x" * 201})]
    names = (*NOTE, "status", "next_action", "where", "why", "how", "risk", "proof", "session_id", "codename")
    wrong += [("secret_detected", {name: f"see\n{TOKEN}"}) for name in names]
    for code, fields in wrong:
        with refused(code) as caught:
            await shop.as_("a").send(**NOTE | fields)
        assert TOKEN not in str(caught.value.document())
    assert [path.name for path in shop.root.iterdir()] == [".git"]


async def test_a_packet_that_cannot_be_written_is_still_reported_as_sent(shop):
    (shop.root / "notes").write_text("a file where the folder belongs")
    sent = await shop.as_("a").send(**NOTE)
    assert "not written here" in sent.next
    (shop.root / "notes").unlink()
    assert (await shop.as_("a").sync()).packets == shop.ids() == [sent.packet.packet_id]
    assert (await shop.as_("a").audit()).ok


def cloned(machine, folder, remote):
    checkout = Checkout(machine, folder)
    subprocess.run(["git", "init", "--quiet", checkout.root], check=True)
    subprocess.run(["git", "remote", "add", "origin", remote], cwd=checkout.root, check=True)
    return checkout


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_unrelated_repositories_with_one_folder_name_keep_their_packets_apart(hub):
    sent = {}
    for owner in ("acme", "other"):
        checkout = cloned(hub, f"{owner}/api", f"git@example.com:{owner}/api.git")
        sent[owner] = (await checkout.as_("a").send(**NOTE | {"task_id": owner})).packet.packet_id
        assert checkout.ids() == [sent[owner]]
    for owner, packet_id in sent.items():
        clone = cloned(hub, f"{owner}-again/api", f"https://example.com/{owner}/api")
        assert (await clone.as_("b").sync()).packets == [packet_id]


async def test_what_was_pending_still_is_after_the_topic_is_closed(shop):
    codex = shop.as_("agent.codex")
    done, waiting = [await shop.as_("a").send(**NOTE | {"task_id": task}) for task in ("T1", "T2")]
    await codex.ack(done.packet.packet_id)
    await shop.bus.vote(done.room, "close", force=True)
    assert await pending_ids(codex) == [waiting.packet.packet_id]
    later = await shop.as_("a").send(**NOTE)
    assert later.room != done.room
    assert await pending_ids(codex) == [waiting.packet.packet_id, later.packet.packet_id]
    await codex.ack(waiting.packet.packet_id)
    assert await pending_ids(codex) == [later.packet.packet_id] and (await codex.audit()).ok


async def test_a_worktree_shares_its_repositorys_topic(shop):
    tree = shop.machine.cwd / "shop-feature"
    git(new_repository(shop.root), "worktree", "add", tree)
    sent = await shop.as_("a").send(**NOTE)
    assert (await Packets(shop.bus, repo_root=tree).sync()).packets == [sent.packet.packet_id]


@pytest.mark.slow
async def test_the_command_and_the_tool_exchange_packets(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    (shop.root / "src").mkdir()
    host = await far.machine.mcp("--as", "agent.codex", cwd=far.root)

    def cli(*arguments, **options):
        return shop.machine.cli("packet", *arguments, cwd=shop.root / "src", **options)

    flags = ["--to", "agent.codex", "--task-id", "T", "--summary", "s", "--proof", "a", "--proof", "b"]
    first = (await cli("send", "--as", "agent.claude", *flags))["packet"]
    piped = {"sender": "agent.claude", "recipient": "agent.codex", "task_id": "T", "summary": "é" * 15_000}
    large = (await cli("send", "--file", "-", stdin=json.dumps(piped).encode()))["packet"]
    assert (first["proof"], large["session_id"]) == (["a", "b"], first["session_id"])

    page = await host.call("packet", action="pending")
    assert (page["packets"], page["count"], page["more"]) == ([first], 2, True)
    text = (await host.raw("packet", action="pending", after=first["seq"]))["content"][0]["text"]
    assert len(text.encode()) <= 8192 and large["packet_id"] in text and "recap(" in text
    assert (await host.call("packet", action="ack", id=first["packet_id"]))["packet"]["status"] == "done"
    reply = await host.call("packet", action="send", to="agent.claude", task_id="T", summary="\x1b[2Jback")
    for outside in ("/usr", str(far.machine.home)):
        assert (await host.call("packet", action="audit", repo_root=outside))["error"]["code"] == "forbidden"
    assert (await host.call("packet", action="audit", repo_root=str(far.root)))["room"]
    assert (await host.call("packet", action="burn"))["error"]["code"] == "invalid"

    shown = await shop.machine.run("packet", "pending", "--as", "agent.claude", "--repo-root", shop.root)
    assert reply["packet"]["packet_id"] in shown.out and "\x1b" not in shown.out
    behind = await shop.machine.run("packet", "audit", cwd=shop.root)
    assert behind.status == 1 and behind.out.count("missing  ") == 6
    assert (await cli("sync"))["written"] == 2
    assert (await shop.machine.run("packet", "audit", cwd=shop.root)).status == 0
    assert (await host.call("packet", action="audit"))["ok"]
    assert shop.surfaces() == far.surfaces()


@pytest.mark.slow
async def test_long_lists_fit_an_mcp_page(shop):
    for _ in range(70):
        await shop.as_("a").send(**NOTE)
    host = await shop.machine.mcp("--as", "agent.codex", cwd=Checkout(shop.machine, "copy/shop").root)
    for action in ("audit", "pending", "sync"):
        text = (await host.raw("packet", action=action))["content"][0]["text"]
        assert len(text.encode()) <= 8192 and json.loads(text).get("more", False) == (action != "sync")


@pytest.mark.slow
async def test_packets_cross_a_link(machines):
    home, lab, _ = await linked_sites(machines)
    near, far = Checkout(home), Checkout(lab)
    sent = await near.as_("codex").send(**NOTE | {"to": "grok@lab"})
    await near.bus.share(sent.room, "lab")
    grok = far.as_("grok", f"{sent.room}@home")
    assert await pending_ids(grok) == [sent.packet.packet_id]
    assert (await grok.ack(sent.packet.packet_id)).packet.sender == "grok@lab"
    reply = await grok.send(**NOTE | {"to": "codex@home"})
    assert await pending_ids(near.as_("codex")) == [reply.packet.packet_id]
    await near.as_("codex").sync()
    assert near.surfaces() == far.surfaces()
