import asyncio
import json
import shutil
from datetime import timedelta

import msgspec
import psutil
import pytest

from natsbus.coordinator.search import indexing
from natsbus.protocol.ops.search import Search
from natsbus.search.query import RANKED
from tests.support.rooms import gather_in, refused
from tests.support.sites import linked_sites
from tests.support.storage import snapshot
from tests.support.waiting import until

pytestmark = pytest.mark.anyio


async def find(bus, query, **options):
    async def whole():
        found = await bus.call(Search(query, **options))
        return not found.partial and found

    return await until(whole)


async def seqs(bus, query, **options):
    return [hit.seq for hit in (await find(bus, query, **options)).results]


async def topic(hub, name, *bodies):
    room, ann, bob = await gather_in(hub, "ann", "bob", subject=name, kind="topic")
    for body in bodies:
        await ann.send(room, body)
    return room, ann, bob


def indexers():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if child.cmdline()[-1:] == ["natsbus.search"]]


def on_disk(hub):
    return b"".join(file.read_bytes() for file in (hub.home / "search").glob("*"))


async def test_text_is_literal_and_a_confirmed_message_is_found_at_once(hub):
    room, ann, _ = await topic(hub, "plan", "refresh the C compiler", "a retry loop in src/token.py")
    for query, body in {
        "src/auth/token.py": "See `src/auth/token.py`.",
        "don't": "Please don't merge.",
        "refresh()": "Call refresh() first.",
        "retry-loop": "The retry-loop spins.",
        "C++": "It is C++.",
        "!=": "a != b",
        "锁": "行锁太多",
        "数据": "这个数据库很慢",
        'body:x AND "(*': 'body:x and "(*',
        "nul\x00byte": "a nul\x00byte",
    }.items():
        sent = await ann.send(room, body)
        assert [hit.seq for hit in (await ann.call(Search(query))).results] == [sent.seq], query
    assert await seqs(ann, "compiler?") == [1]
    assert "Nothing matched" in (await find(ann, "absent")).next


async def test_ranking_and_what_a_hit_carries(hub):
    padding = " and so on" * 100
    bodies = [
        "token expired",
        "expired: one token",
        "token" + padding + " expired",
        "expired: one token",
        "token",
    ]
    room, ann, _ = await topic(hub, "plan", *bodies)
    assert await seqs(ann, "token expired") == [1, 4, 2, 3]
    await ann.say(room, "The 🔑 is Rotated.", type="answer")
    (hit,) = (await find(ann, "rotated", details=True, bodies=True)).results
    assert (hit.room, hit.subject, hit.sender, hit.person, hit.type) == (room, "plan", "user", True, "answer")
    assert (hit.body, hit.marks) == ("The 🔑 is Rotated.", ((9, 16),))
    assert hit.at == (await ann.recap(room, after=5)).entries[0].at
    found = await find(ann, "token", limit=2)
    assert len(found.results) == 2 and found.more and not found.results[0].body


async def test_filters(hub):
    room, ann, bob = await topic(hub, "plan", "deploy one")
    await bob.send(room, "deploy two", type="question")
    await bob.signal(room, "waiting_user", text="deploy three?")
    other, *_ = await topic(hub, "other", "deploy four")
    at = [entry.at for entry in (await ann.recap(room)).entries]
    day = timedelta(days=1)

    async def which(**filters):
        return {hit.snippet.split()[1] for hit in (await find(ann, "deploy", **filters)).results}

    assert await which(room=other) == await which(room="other") == {"four"}
    assert await which(sender="Bob") == {"two", "three?"}
    assert await which(sender="nobody") == set()
    assert await which(type="question") == {"two"}
    assert await which(type="message", room=room) == {"one", "two"}
    assert await which(type="signal") == {"three?"}
    assert await which(since=at[1].isoformat(), until=at[2].isoformat()) == {"two", "three?"}
    assert await which(since=str(at[0].date()), until=str(at[2].date()), room=room) == {
        "one",
        "two",
        "three?",
    }
    assert await which(until=str(at[0].date() - day)) == await which(since="9999-01-01") == set()
    with refused("room_not_found"):
        await find(ann, "deploy", room="nowhere")


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": " "},
        {"since": "last week"},
        {"until": "2026-13-01"},
        {"since": "2026-02-02", "until": "2026-02-01"},
    ],
)
def test_bad_arguments_are_refused(arguments):
    with refused("invalid"):
        Search(**{"query": "x"} | arguments)


async def test_a_common_word_is_ranked_among_its_newest_matches_and_filters_reach_the_rest(hub):
    old, ann, _ = await topic(hub, "old", "build build build")
    room, *_ = await topic(hub, "new")
    for _ in range(0, RANKED, 100):
        await asyncio.gather(*(ann.send(room, "the build is green") for _ in range(100)))
    found = await find(ann, "build")
    assert found.more and [hit.seq for hit in found.results] == list(range(RANKED, RANKED - 20, -1))
    assert await seqs(ann, "build", room=old) == [1]


async def test_results_fit_the_page(hub):
    _, ann, _ = await topic(hub, "plan", *["页面 " + '长"\x01' * 3000] * 12)
    small = hub.bus(page=2048)
    for bodies in (False, True):
        found = await find(small, "页面", bodies=bodies, details=True)
        assert found.results and found.more and len(msgspec.json.encode(found)) <= 2048
    assert found.results[0].truncated and found.results[0].body.startswith("页面 长")
    assert not any(hit.truncated for hit in (await find(ann, "页面", bodies=True)).results)


async def test_a_deleted_room_leaves_the_index_and_its_file(hub):
    _, ann, _ = await topic(hub, "kept", "shared word")
    room, *_ = await topic(hub, "gone", "shared xyzzyplugh")
    assert len(await seqs(ann, "shared")) == 2 and b"xyzzyplugh" in on_disk(hub)
    await ann.delete(room)
    await until(lambda: b"xyzzyplugh" not in on_disk(hub))  # with no query to prompt it
    assert [hit.snippet for hit in (await find(ann, "shared")).results] == ["shared word"]


async def test_the_index_is_kept_across_terms_even_if_its_newest_room_is_deleted(hub):
    kept, ann, _ = await topic(hub, "kept", "word one")
    gone, *_ = await topic(hub, "gone", "word two")
    assert len(await seqs(ann, "word")) == 2
    (file,) = (hub.home / "search").glob("*.db")
    assert file.stat().st_mode & 0o077 == 0
    (hub.home / "same").hardlink_to(file)
    await hub.restart_coordinator()
    assert not indexers()
    await ann.delete(gone)
    await ann.send(kept, "word three")
    assert [hit.snippet for hit in (await find(ann, "word")).results] == ["word three", "word one"]
    assert file.samefile(hub.home / "same")


async def test_an_index_that_missed_a_deletion_and_a_redaction_drops_them_and_is_kept(hub):
    gone, ann, _ = await topic(hub, "gone", "word xyzzyplugh")
    kept, *_ = await topic(hub, "kept", "word one", "word plughxyzzy")
    newest, *_ = await topic(hub, "newest", "word")
    assert len(await seqs(ann, "word")) == 4
    await hub.stop_coordinator()
    folder = (hub.home / "search").rename(hub.cwd / "standby")
    (file,) = folder.glob("*.db")
    (hub.cwd / "same").hardlink_to(file)
    (folder / f"{hub.identity.site}.1.db").write_text("xyzzyplugh, in the index of an earlier release")
    await hub.start_coordinator()
    await ann.redact(kept, 2)
    for room in (gone, newest):
        await ann.delete(room)
    await hub.stop_coordinator()
    folder.rename(hub.home / "search")
    await hub.start_coordinator()
    await until(lambda: not any(text.encode() in on_disk(hub) for text in ("xyzzy", gone, newest)))
    assert await seqs(ann, "word") == [1]
    assert (hub.home / "search" / file.name).samefile(hub.cwd / "same")


async def test_the_index_notices_a_deletion_that_a_restore_undid(hub):
    undone, ann, _ = await topic(hub, "undone", "word")
    await topic(hub, "later", "other")
    put_back = await snapshot(hub)
    assert await seqs(ann, "word") == [1]
    await ann.delete(undone)
    await put_back()
    assert await seqs(ann, "word") == [1]


async def test_a_lost_or_damaged_index_or_a_killed_process_mends_itself(hub):
    room, ann, _ = await topic(hub, "plan", "word")
    assert await seqs(ann, "word") == [1]
    shutil.rmtree(hub.home / "search")
    assert await seqs(ann, "word") == [1] and b"word" in on_disk(hub)
    indexers()[0].kill()
    await ann.send(room, "word")
    assert await seqs(ann, "word") == [2, 1]
    await hub.stop_coordinator()
    for file in (hub.home / "search").iterdir():
        file.write_bytes(b"damaged " * 4096)
    await hub.start_coordinator()
    assert await seqs(ann, "word") == [2, 1]


async def test_the_index_notices_a_store_that_was_replaced(hub):
    async def while_down(change):
        await hub.stop_coordinator()
        hub.server.terminate()
        await hub.server.wait()
        change()
        await hub.start_server()
        await hub.start_coordinator()

    def restore():
        shutil.rmtree(hub.hub.store)
        shutil.copytree(hub.home / "backup", hub.hub.store)

    room, ann, _ = await topic(hub, "plan", "word kept")
    await while_down(lambda: shutil.copytree(hub.hub.store, hub.home / "backup"))
    await ann.send(room, "word lost")
    assert await seqs(ann, "word") == [2, 1]
    await while_down(restore)
    await ann.send(room, "word anew")  # in the very place of the one that was lost
    assert [hit.snippet for hit in (await find(ann, "word")).results] == ["word anew", "word kept"]
    await ann.delete(room)
    assert await seqs(ann, "word") == []
    await while_down(restore)
    assert await seqs(ann, "word") == [1]


async def test_a_stalled_index_delays_no_send_or_wake(hub):
    room, ann, bob = await topic(hub, "plan")
    assert not indexers()
    await find(ann, "word")
    (indexer,) = indexers()
    indexer.suspend()
    searching = asyncio.create_task(find(ann, "word"))
    waiting = asyncio.create_task(bob.wait(room))
    await ann.send(room, "word")
    assert (await waiting).status == "message" and not searching.done()
    indexer.resume()
    await searching


async def test_a_backlog_is_indexed_unasked_once_the_bus_is_quiet(hubs, monkeypatch):
    for name, value in {"LOOK_EVERY": 0.02, "QUIET_SECONDS": 0.05, "BACKLOG": 1}.items():
        monkeypatch.setattr(indexing, name, value)
    hub = await hubs()
    await topic(hub, "plan", "xyzzyplugh")
    await until(lambda: b"xyzzyplugh" in on_disk(hub))


@pytest.mark.slow
async def test_an_index_that_cannot_be_written_fails_only_searches(hub):
    (hub.home / "search").write_text("in the way")
    room, ann, _ = await topic(hub, "plan", "word")
    with refused("unavailable", "search index"):
        await find(ann, "word")
    await ann.send(room, "word")
    (hub.home / "search").unlink()
    assert await seqs(ann, "word") == [2, 1]


@pytest.mark.slow
async def test_the_command_and_the_tool_from_another_machine(hub, machines):
    room, *_ = await topic(hub, "plan", "Don't \x1b[2J touch src/auth/token.py", *["filler 长" * 200] * 30)
    laptop = hub.admit(machines("laptop"))
    found = await laptop.cli("search", "src/auth/token.py", "--room", "plan", "--since", "2020-01-01")
    assert [(hit["room"], hit["seq"], hit["sender"]) for hit in found["results"]] == [(room, 1, "ann")]
    shown = (await laptop.run("search", "don't")).out
    assert f"{room} [1] message: ann" in shown and r"│ Don't \x1b[2J touch" in shown

    host = await laptop.mcp()
    assert (await host.call("search", query="token.py", room=room))["results"] == found["results"]
    text = (await host.raw("search", query="filler"))["content"][0]["text"]
    assert len(text.encode()) <= 8192 and json.loads(text)["more"]
    assert (await host.call("search", query="x", since="soon"))["error"]["code"] == "invalid"
    (listed,) = (t for t in (await host.request("tools/list"))["result"]["tools"] if t["name"] == "search")
    assert len(json.dumps(listed, separators=(",", ":"))) <= 550


@pytest.mark.slow
async def test_a_linked_site_finds_only_what_is_shared_with_it(machines):
    home, lab, _ = await linked_sites(machines)
    shared, ann, _ = await topic(home, "shared", "word from home")
    private, *_ = await topic(home, "private", *["word word"] * 3)
    own, cy, _ = await topic(lab, "own", "word in the lab")
    assert (await cy.call(Search("word"), "home")).results == []
    await ann.share(shared, "lab")
    await cy.join(f"{shared}@home")
    await cy.send(f"{shared}@home", "word from the lab")

    async def which(**options):
        return [(hit.room, hit.sender) for hit in (await find(cy, "word", **options)).results]

    theirs, ours = (f"{shared}@home", "ann@home"), (f"{shared}@home", "ann@lab")
    assert await which() == [(own, "ann"), ours, theirs]
    assert await which(sender="ann@home") == [theirs]
    assert await which(room=f"{shared}@home", sender="ann@lab") == [ours]
    assert not (await find(cy, "word", limit=3)).more
    with refused("room_not_found"):
        await which(room=f"{private}@home")


async def test_an_entry_is_found_by_the_name_of_its_file(hub):
    room, a = await gather_in(hub, "a")
    (file := hub.cwd / "quarterly-figures.csv").write_text("1,2")
    await a.send(room, "See this.", files=[str(file)])
    (hit,) = (await a.search("quarterly-figures.csv", bodies=True)).results
    assert (hit.seq, hit.body, hit.snippet) == (1, "See this.", "See this. quarterly-figures.csv")
